package native

import (
	"context"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"millrace/batch"
	"millrace/internal/clock"
	"millrace/sink"
)

const (
	// maxFilterBytes bounds the file names in a query, whose text the server limits to 256 KiB.
	maxFilterBytes = 64 << 10
	settledPoll    = 200 * time.Millisecond
)

// sharedEngine matches tables that stand for the same rows on hosts that may each give them another UUID.
var sharedEngine = regexp.MustCompile(`^(Replicated|Shared|Distributed)`)

// A ledger is only ever appended to. An entry has a row for each state that it
// has been in, and a row with no path starts an epoch, which voids those before it.
type ledger struct {
	table *Table

	// Read sets the rest.
	name   tableName
	home   *DB
	rows   sink.Table
	target string // tells the table from an earlier one of its name
	epoch  int64
	// withdrawn has the tokens that this process withdrew, or found so at the start. One that
	// is withdrawn later is still a rival, as a third process may be repeating its batch.
	withdrawn sync.Map
}

// Ledger implements sink.Bookkeeper. The result is a sink.IntentLedger.
func (t *Table) Ledger() sink.Ledger {
	return &ledger{table: t}
}

func (l *ledger) open(ctx context.Context) (err error) {
	if l.home, err = l.table.Home(ctx); err != nil {
		return err
	}
	l.name = tableName{database: l.home.database, table: sink.LedgerTable}
	switch l.rows, err = l.home.Table(ctx, l.name.sql(), sink.TableOptions{}); {
	case err == nil:
		return l.checkWritable(ctx)
	case sink.CauseOf(err) != sink.Missing:
		return err
	}
	if err = l.create(ctx); err == nil {
		l.rows, err = l.home.Table(ctx, l.name.sql(), sink.TableOptions{})
	} else if sink.CauseOf(err) == sink.Invalid {
		err = &sink.Error{Cause: sink.Denied, Err: err} // the server is too old, or the database takes no such table
	}
	return err
}

func (l *ledger) checkWritable(ctx context.Context) error {
	// A server that is too old for this statement says so at the first claim instead.
	if rows, err := l.home.Query(ctx, "CHECK GRANT INSERT ON "+l.name.sql()); err == nil && len(rows) == 1 && rows[0][0] == "0" {
		return errorf(sink.Denied, "this user needs SELECT and INSERT on %s", l.name)
	}
	return nil
}

func (l *ledger) create(ctx context.Context) error {
	spec := sink.TableSpec{Name: l.name.sql(), Key: []string{"target", "path", "generation", "range_start"}}
	add := func(sql string, names ...string) {
		for _, name := range names {
			spec.Columns = append(spec.Columns, sink.ColumnSpec{Name: name, Type: &batch.Type{Name: sql}})
		}
	}
	add("String", "target")
	add("String", sink.EntryColumns[:sink.EntryTexts]...)
	add("Int64", sink.EntryColumns[sink.EntryTexts:]...)
	add("Int64", "epoch", "state", "parts_written")
	add("DateTime DEFAULT now()", "recorded_at")
	return l.home.Create(ctx, spec)
}

// identity returns a table's engine, its name in the ledger, and whether views read its inserts.
func (db *DB) identity(ctx context.Context, name tableName) (engine, target string, hasViews bool, err error) {
	rows, err := db.Query(ctx, "SELECT engine, toString(uuid), notEmpty(dependencies_table) FROM system.tables WHERE database = "+
		Quote(name.database)+" AND name = "+Quote(name.table))

	if err != nil {
		return "", "", false, err
	}
	if len(rows) == 0 {
		return "", "", false, errorf(sink.Missing, "table %s does not exist", name)
	}
	engine, target = rows[0][0], rows[0][1]
	if sharedEngine.MatchString(engine) || strings.Trim(target, "0-") == "" {
		target = name.table
	}
	if engine == "Distributed" {
		target = name.String() // its ledger is in the shards' database
	}
	return engine, target, rows[0][2] == "1", nil
}

func (l *ledger) Read(ctx context.Context, files []string) ([]sink.Entry, error) {
	if err := l.open(ctx); err != nil {
		return nil, err
	}
	engine, target, _, err := l.table.seenFrom(l.home).identity(ctx, l.table.name)
	if err != nil {
		return nil, err
	}
	l.target = target
	// The order matters. Rows that were recorded before the table is seen to be empty are gone. And
	// if another worker's rows are seen, so is any epoch that it started, when the entries are read.
	latest, err := l.home.Query(ctx, fmt.Sprintf("SELECT epoch, state = %d AND row_count > 0 AS has_rows FROM %s WHERE target = %s "+
		"ORDER BY epoch DESC, has_rows DESC LIMIT 1", sink.Stored, l.name.sql(), Quote(target)))

	if err != nil || len(latest) == 0 {
		return nil, err
	}
	l.epoch, _ = strconv.ParseInt(latest[0][0], 10, 64)
	if latest[0][1] == "1" {
		empty, err := l.table.seenFrom(l.home).isEmpty(ctx, l.table.name, engine)
		if empty {
			err = l.startEpoch(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	return l.readSettled(ctx, files, engine)
}

// startEpoch voids the entries so far. Workers that do so together start the same epoch.
func (l *ledger) startEpoch(ctx context.Context) error {
	l.epoch++
	return l.Write(ctx, []sink.Entry{{State: sink.Withdrawn}})
}

// readSettled waits for inserts that a killed process left running. If the table is
// then empty, claims that are no longer fresh cannot have been stored.
func (l *ledger) readSettled(ctx context.Context, files []string, engine string) ([]sink.Entry, error) {
	for {
		entries, err := l.entries(ctx, files)
		claims := slices.DeleteFunc(slices.Clone(entries), func(e sink.Entry) bool { return e.State != sink.Claimed })
		if err != nil || len(claims) == 0 {
			return entries, err
		}
		if err := l.awaitInserts(ctx, claims); err != nil {
			return nil, err
		}
		empty, err := l.table.seenFrom(l.home).isEmpty(ctx, l.table.name, engine)
		if err != nil || !empty {
			return entries, err
		}
		if slices.ContainsFunc(claims, func(e sink.Entry) bool { return e.Age < sink.ClaimGrace }) {
			err = clock.Sleep(ctx, settledPoll)
		} else {
			err = l.Write(ctx, sink.InState(sink.Withdrawn, claims))
		}
		if err != nil {
			return nil, err
		}
	}
}

func (l *ledger) awaitInserts(ctx context.Context, claims []sink.Entry) error {
	var tokens []string
	for _, claim := range claims {
		tokens = append(tokens, Quote(claim.Token))
	}
	slices.Sort(tokens)
	for {
		running, err := l.home.Query(ctx, "SELECT 1 FROM system.processes WHERE Settings['insert_deduplication_token'] IN ("+
			strings.Join(slices.Compact(tokens), ", ")+") LIMIT 1")

		if sink.CauseOf(err) == sink.Denied {
			return clock.Sleep(ctx, sink.ClaimGrace*time.Second)
		}
		if err != nil || len(running) == 0 {
			return err
		}
		if err := clock.Sleep(ctx, settledPoll); err != nil {
			return err
		}
	}
}

// entries reads the latest epoch's entries for the files, each in its highest state.
func (l *ledger) entries(ctx context.Context, files []string) ([]sink.Entry, error) {
	wanted, quoted := map[string]bool{}, make([]string, len(files))
	for i, file := range files {
		wanted[file], quoted[i] = true, Quote(file)
	}
	filter := ""
	if list := strings.Join(quoted, ", "); len(list) <= maxFilterBytes {
		filter = " AND (path IN ('', " + list + ") OR name IN (" + list + "))"
	}
	rows, err := l.home.Query(ctx, fmt.Sprintf("SELECT %s, epoch, state, parts_written, toInt64(now() - recorded_at) FROM %s "+
		"WHERE target = %s AND epoch >= %d%s ORDER BY epoch DESC, state DESC, recorded_at LIMIT 1 BY token, part",
		strings.Join(sink.EntryColumns, ", "), l.name.sql(), Quote(l.target), l.epoch, filter))

	if err != nil {
		return nil, err
	}
	var entries []sink.Entry
	for _, row := range rows {
		entry, err := sink.ParseEntry(row)
		if err != nil {
			return nil, err
		}
		var own [4]int64
		for i, text := range row[len(sink.EntryColumns):] {
			own[i], _ = strconv.ParseInt(text, 10, 64)
		}
		l.epoch = max(l.epoch, own[0])
		entry.State, entry.Written, entry.Age = sink.EntryState(own[1]), own[2], own[3]
		if entry.State == sink.Withdrawn {
			l.withdrawn.Store(entry.Token, nil)
		} else if own[0] == l.epoch && (wanted[entry.Path] || wanted[entry.Name]) {
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

func (l *ledger) CheckClaim(ctx context.Context, entries []sink.Entry) error {
	own, lowest, highest := map[[3]string]bool{}, entries[0].Path, entries[0].Path
	for _, entry := range entries {
		own[[3]string{entry.Path, strconv.FormatInt(entry.Generation, 10), strconv.FormatInt(entry.Start, 10)}] = entry.Start < entry.End
		lowest, highest = min(lowest, entry.Path), max(highest, entry.Path)
	}
	// Grouping on the server would cost several times as much as this plain read.
	rows, err := l.home.Query(ctx, fmt.Sprintf("SELECT path, generation, range_start, token FROM %s WHERE target = %s "+
		"AND path BETWEEN %s AND %s AND epoch = %d AND range_start < range_end", l.name.sql(), Quote(l.target), Quote(lowest), Quote(highest), l.epoch))

	for _, row := range rows {
		if _, gone := l.withdrawn.Load(row[3]); !gone && row[3] != entries[0].Token && own[[3]string(row)] {
			return sink.ErrContested
		}
	}
	return err
}

func (l *ledger) Write(ctx context.Context, entries []sink.Entry) error {
	block := l.rows.Schema().NewBlock()
	defer block.Release()
	for row, entry := range entries {
		if entry.State == sink.Withdrawn {
			l.withdrawn.Store(entry.Token, nil)
		}
		texts, numbers := entry.Values()
		texts, numbers = append([]string{l.target}, texts...), append(numbers, l.epoch, int64(entry.State), entry.Written)
		for i := range block.Columns {
			switch column := &block.Columns[i]; {
			case i < len(texts):
				column.AppendString([]byte(texts[i]))
			case i < len(texts)+len(numbers):
				binary.LittleEndian.PutUint64(column.Extend(1, 8), uint64(numbers[i-len(texts)]))
			default:
				column.AppendZero()
				block.Absences[i].Set(row, batch.Omitted)
			}
		}
		block.Origins = append(block.Origins, batch.Origin{})
	}
	return l.rows.Insert(ctx, &batch.Batch{Blocks: []*batch.Block{block}})
}
