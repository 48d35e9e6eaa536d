package load

import (
	"bytes"
	"encoding/csv"
	"path"
	"strings"

	"millrace/convert"
)

type detected struct {
	Options      convert.Options
	Start, Lines int
}

// detect takes the format from the name, and the first line of CSV or TSV as the header.
func (l *loader) detect(name string, sample []byte) (detected, error) {
	found := detected{Options: l.Convert}
	if bytes.HasPrefix(sample, []byte("\xef\xbb\xbf")) {
		found.Start = 3
	}
	format := l.Format
	if format == "" {
		format = strings.TrimPrefix(strings.ToLower(path.Ext(name)), ".")
	}
	header := csv.NewReader(bytes.NewReader(sample[found.Start:]))
	switch format {
	case "json", "jsonl", "ndjson":
		found.Options.Format = convert.JSON
		found.Options.Array = bytes.HasPrefix(bytes.TrimSpace(sample[found.Start:]), []byte("["))
		return found, nil
	case "tsv":
		found.Options.Format, header.Comma = convert.TSV, '\t'
	default:
		found.Options.Format = convert.CSV
	}
	if l.Convert.Delimiter != 0 {
		header.Comma = rune(l.Convert.Delimiter)
	}
	if l.Convert.Header != nil {
		return found, nil
	}
	names, err := header.Read()
	found.Options.Header = names
	found.Start += int(header.InputOffset())
	found.Lines = bytes.Count(sample[:found.Start], []byte("\n"))
	return found, err
}
