package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/convert"
	"millrace/convert/sniff"
	"millrace/internal/load"
	"millrace/sink"
	"millrace/sources/file"
)

// flags has the command line as typed. Those that need no checking go straight into load.
type flags struct {
	load load.Options

	to, shard, replace                string
	delimiter, encoding, timezone     string
	header, escapes                   string
	dateOrder, epochUnit, decimalMark string
	renames, constants, paths, types  []string
	rawColumn, restColumn             string
	json, quiet                       bool
}

var (
	replacements = map[string]sink.Replacement{"rows": sink.ReplaceRows, "partitions": sink.ReplacePartitions}
	dateOrders   = map[string]convert.DateOrder{"dmy": convert.DayFirst, "mdy": convert.MonthFirst}
	headers      = map[string]sniff.Header{"yes": sniff.HasHeader, "no": sniff.NoHeader}
	escapes      = map[string]sniff.Escapes{"backslash": sniff.Backslashes, "quotes": sniff.Quotes, "none": sniff.NoEscapes}
	decimalMarks = map[string]bool{"point": false, "comma": true}
	epochUnits   = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}
)

func (f *flags) register(command *cobra.Command) {
	set, o := command.Flags(), &f.load
	set.SortFlags = false
	set.StringVar(&f.to, "to", "", "destination `URL`: clickhouse://, clickhouses:// or postgres://")
	set.StringVar(&o.Table, "table", "", "the table's `NAME`, as in SQL")
	set.BoolVar(&o.Create, "create", false, "create the table from the data if it is missing")
	set.StringArrayVar(&f.types, "type", nil, "with --create, choose a type in SQL, as `COLUMN=TYPE` (repeatable)")
	set.BoolVar(&o.DryRun, "dry-run", false, "check every row and write nothing")
	set.BoolVar(&o.Write.Upsert, "upsert", false, "update rows that have the same key; the last one wins (PostgreSQL)")
	set.StringSliceVar(&o.Write.Key, "key", nil, "the key's `COLUMNS`, for --create and --upsert")
	set.BoolVar(&o.Atomic, "atomic", false, "store all rows or none")
	set.StringVar(&f.replace, "replace", "", "with --atomic, `WHAT` to replace: rows, or partitions that the input covers (ClickHouse)")
	set.BoolVar(&o.Force, "force", false, "load files again although they are recorded as loaded")
	set.StringVar(&f.shard, "shard", "", "load only share `I/N` of the files, I from 0")
	set.Int64Var(&o.MaxErrors, "max-errors", 0, "allow `N` bad rows; -1 allows any number")
	set.StringVar(&o.RejectsFile, "rejects", "", "keep the bad rows in `FILE`, which can be fixed and loaded")

	set.StringVar(&o.Format, "format", "", "the input's `FORMAT`: "+strings.Join(load.Formats, ", "))
	set.StringVar(&f.delimiter, "delimiter", "", "the `CHARACTER` between fields, or tab")
	set.StringVar(&f.escapes, "escapes", "", "`HOW` a field holds a separator or line end: quotes, backslash or none")
	set.IntVar(&o.SkipLines, "skip-lines", 0, "pass over the first `N` lines of each CSV or TSV file")
	set.StringVar(&f.header, "header", "", "`WHETHER` the first row names the fields: yes or no")
	set.StringSliceVar(&o.Convert.Header, "fields", nil, "the `NAMES` of the fields, for input with no header or, with --header yes, in its place")
	set.StringVar(&f.encoding, "encoding", "utf-8", "the text's encoding `NAME`, unless it has a byte order mark")
	set.StringArrayVar(&o.Convert.Values.Nulls, "null", nil, "`TEXT` that means NULL, in place of NULL, NA and N/A (repeatable)")
	set.StringVar(&f.timezone, "timezone", "", "the `ZONE` of times with no offset, such as Europe/Berlin")
	set.StringVar(&f.dateOrder, "date-order", "", "the `ORDER` of 03/04/2026: dmy or mdy")
	set.IntVar(&o.Convert.Values.FirstYear, "first-year", 0, "read two-digit years as the hundred from `YEAR` on, such as 1950")
	set.StringVar(&f.epochUnit, "epoch-unit", "", "the `UNIT` of numbers in time columns: s, ms, us or ns")
	set.StringVar(&f.decimalMark, "decimal-mark", "", "the `MARK` in numbers: point (1,234.5) or comma (1.234,5)")

	set.BoolVar(&o.Convert.IgnoreExtra, "ignore-extra", false, "leave out fields that the table lacks")
	set.StringSliceVar(&o.Only, "columns", nil, "fill only these `COLUMNS` from the input")
	set.StringArrayVar(&f.renames, "rename", nil, "load a field into a column of another name, as `FIELD=COLUMN` (repeatable)")
	set.StringArrayVar(&f.paths, "path", nil, "fill a column from nested JSON, as `COLUMN=a.b.c` (repeatable)")
	set.StringArrayVar(&f.constants, "set", nil, "give a column one value, as `COLUMN=VALUE` (repeatable)")
	set.StringVar(&f.rawColumn, "raw-column", "", "put each whole record in `COLUMN`")
	set.StringVar(&f.restColumn, "rest-column", "", "put the fields that no column takes in `COLUMN`, as JSON")

	set.StringSliceVar(&o.AssumeStored, "assume-stored", nil, "take a `BATCH` that is in doubt as stored")
	set.StringSliceVar(&o.AssumeMissing, "assume-missing", nil, "take a `BATCH` that is in doubt as not stored")
	set.IntVar(&o.Tuning.Writers, "writers", 0, "write over `N` connections")
	set.IntVar(&o.Tuning.BatchRows, "batch-rows", 0, "end a batch once it has `N` rows")
	set.IntVar(&o.Tuning.ChunkBytes, "chunk-bytes", 0, "read text `N` bytes at a time; a batch is at least one chunk")
	set.BoolVar(&f.json, "json", false, "print the summary as JSON on standard output")
	set.BoolVarP(&f.quiet, "quiet", "q", false, "print no progress or summary")

	for name, choices := range map[string][]string{
		"format": load.Formats, "replace": names(replacements), "date-order": names(dateOrders), "epoch-unit": names(epochUnits),
		"decimal-mark": names(decimalMarks), "header": names(headers), "escapes": names(escapes),
	} {
		cobra.CheckErr(command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	}
}

func names[T any](choices map[string]T) []string { return slices.Sorted(maps.Keys(choices)) }

// choose sets target from a flag that was given.
func choose[T any](target *T, flag, value string, choices map[string]T) error {
	chosen, ok := choices[value]
	if !ok && value != "" {
		return fmt.Errorf("--%s must be one of %s", flag, strings.Join(names(choices), ", "))
	}
	*target = chosen
	return nil
}

// options checks the flags. Any error is one of usage.
func (f *flags) options() (load.Options, error) {
	o := &f.load
	o.Convert.Values.Grouped = f.decimalMark != ""
	err := errors.Join(
		choose(&o.Replace, "replace", f.replace, replacements),
		choose(&o.Header, "header", f.header, headers),
		choose(&o.Escapes, "escapes", f.escapes, escapes),
		choose(&o.Convert.Values.DateOrder, "date-order", f.dateOrder, dateOrders),
		choose(&o.Convert.Values.EpochUnit, "epoch-unit", f.epochUnit, epochUnits),
		choose(&o.Convert.Values.DecimalComma, "decimal-mark", f.decimalMark, decimalMarks),
		f.checkCombinations(), f.parseText(), f.parseColumns(), f.parseShard(),
	)
	return *o, err
}

func (f *flags) checkCombinations() error {
	switch o := &f.load; {
	case f.to == "" || o.Table == "":
		return errors.New("--to and --table are required")
	case o.Format != "" && !slices.Contains(load.Formats, o.Format):
		return fmt.Errorf("--format must be one of %s", strings.Join(load.Formats, ", "))
	case f.types != nil && !o.Create:
		return errors.New("--type needs --create")
	case o.Write.Key != nil && !o.Create && !o.Write.Upsert:
		return errors.New("--key needs --create or --upsert")
	case o.Create && o.Write.Upsert && o.Write.Key == nil:
		return errors.New("--create with --upsert needs --key")
	case f.replace != "" && !o.Atomic:
		return errors.New("--replace needs --atomic")
	case o.Atomic && f.shard != "":
		return errors.New("--atomic cannot hold across workers; leave out --shard")
	case o.Write.Upsert && f.shard != "":
		return errors.New("--upsert needs its rows in order, which --shard cannot keep")
	case o.Convert.Values.FirstYear != 0 && (o.Convert.Values.FirstYear < 1000 || o.Convert.Values.FirstYear > 9900):
		return errors.New("--first-year must be a year of four digits, such as 1950")
	case o.SkipLines < 0:
		return errors.New("--skip-lines cannot be negative")
	case o.Tuning.Writers < 0 || o.Tuning.Writers > 64:
		return errors.New("--writers must be from 1 to 64")
	case o.Tuning.BatchRows < 0 || o.Tuning.ChunkBytes < 0 || o.Tuning.ChunkBytes > convert.MaxRecord:
		return fmt.Errorf("--batch-rows and --chunk-bytes must be positive, and a chunk at most %d bytes", convert.MaxRecord)
	}
	return nil
}

func (f *flags) parseText() (err error) {
	switch o := &f.load.Convert; {
	case f.delimiter == "tab" || f.delimiter == `\t`:
		o.Delimiter = '\t'
	case len(f.delimiter) == 1 && f.delimiter[0] < 0x80 && !strings.ContainsAny(f.delimiter, "\"\r\n"):
		o.Delimiter = f.delimiter[0]
	case f.delimiter != "":
		return errors.New("--delimiter must be tab or one ASCII character, other than a quote or a line end")
	}
	if f.timezone != "" {
		if f.load.Convert.Values.Zone, err = time.LoadLocation(f.timezone); err != nil {
			return fmt.Errorf("--timezone: %w; use a name such as UTC or Europe/Berlin", err)
		}
	}
	f.load.Encoding, err = file.Encoding(f.encoding)
	return err
}

func (f *flags) parseColumns() error {
	columns := map[string]convert.Source{}
	var errs []error
	fill := func(column string, source convert.Source) {
		if _, taken := columns[column]; taken {
			errs = append(errs, fmt.Errorf("two flags fill column %q", column))
		}
		columns[column] = source
	}
	pairs := func(usage string, list []string, use func(left, right string)) {
		for _, pair := range list {
			if left, right, ok := strings.Cut(pair, "="); ok {
				use(left, right)
			} else {
				errs = append(errs, fmt.Errorf("write %s, not %q", usage, pair))
			}
		}
	}
	pairs("--rename FIELD=COLUMN", f.renames, func(field, column string) { fill(column, convert.Source{Path: []string{field}}) })
	pairs("--path COLUMN=a.b.c", f.paths, func(column, path string) { fill(column, convert.Source{Path: strings.Split(path, ".")}) })
	pairs("--set COLUMN=VALUE", f.constants, func(column, text string) {
		fill(column, convert.Source{Kind: convert.FromConstant, Text: text})
	})
	f.load.Types = map[string]string{}
	pairs("--type COLUMN=TYPE", f.types, func(column, sql string) {
		if f.load.Types[column] = sql; sql == "" {
			errs = append(errs, fmt.Errorf("--type gives column %q no type", column))
		}
	})
	if f.rawColumn != "" {
		fill(f.rawColumn, convert.Source{Kind: convert.FromRaw})
	}
	if f.restColumn != "" {
		fill(f.restColumn, convert.Source{Kind: convert.FromRest})
	}
	f.load.Convert.Columns = columns
	return errors.Join(errs...)
}

func (f *flags) parseShard() error {
	if f.shard == "" {
		return nil
	}
	indexText, countText, _ := strings.Cut(f.shard, "/")
	index, indexErr := strconv.ParseUint(indexText, 10, 32)
	count, countErr := strconv.ParseUint(countText, 10, 32)
	if indexErr != nil || countErr != nil || index >= count {
		return errors.New("--shard must be I/N with I from 0 to N-1, such as 0/4")
	}
	f.load.Shard = load.Shard{Index: index, Count: count}
	return nil
}
