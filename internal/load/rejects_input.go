package load

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"millrace/batch"
	"millrace/convert"
	"millrace/sources/file"
)

// A layout is what was worked out about a text file, kept with each of its rejects so that one can be read alone.
type layout struct {
	Format        string   `json:"format"`
	Delimiter     string   `json:"delimiter,omitempty"`
	Verbatim      bool     `json:"verbatim,omitempty"`
	Trailing      bool     `json:"trailing_delimiter,omitempty"`
	Header        []string `json:"header,omitempty"`
	DecimalComma  bool     `json:"decimal_comma,omitempty"`
	Grouped       bool     `json:"grouped_digits,omitempty"`
	UnsureMark    bool     `json:"unsure_mark,omitempty"`
	UnsureEscapes bool     `json:"unsure_escapes,omitempty"`
	DateOrder     string   `json:"date_order,omitempty"`
	// From names the file that a reject first came from, whose folders may fill columns.
	From string `json:"from,omitempty"`
}

var (
	formatNames    = []string{convert.CSV: "csv", convert.TSV: "tsv", convert.JSON: "json"}
	dateOrderNames = []string{convert.DayFirst: "dmy", convert.MonthFirst: "mdy"}

	errLayout = errors.New(`its "layout" is not one that bulkload wrote`)
)

func layoutOf(options convert.Options) *layout {
	found := &layout{
		Format: formatNames[options.Format], Header: options.Header, DecimalComma: options.Values.DecimalComma,
		Grouped: options.Values.Grouped, DateOrder: dateOrderNames[options.Values.DateOrder],
		Verbatim: options.Verbatim, Trailing: options.Trailing,
		UnsureMark: options.Values.UnsureMark, UnsureEscapes: options.Values.UnsureEscapes,
	}
	if options.Delimiter != 0 {
		found.Delimiter = string(rune(options.Delimiter))
	}
	return found
}

func (y *layout) apply(options convert.Options) (convert.Options, error) {
	format, order := slices.Index(formatNames, y.Format), slices.Index(dateOrderNames, y.DateOrder)
	if format < 0 || order < 0 || len(y.Delimiter) > 1 {
		return options, errLayout
	}
	options.Format, options.Header = convert.Format(format), y.Header
	if y.Delimiter != "" {
		options.Delimiter = y.Delimiter[0]
	}
	options.Verbatim, options.Trailing, options.Values.UnsureEscapes = y.Verbatim, y.Trailing, y.UnsureEscapes
	if values := &options.Values; !values.Grouped { // unless --decimal-mark says otherwise
		values.DecimalComma, values.Grouped, values.UnsureMark = y.DecimalComma, y.Grouped, y.UnsureMark
	}
	if options.Values.DateOrder == 0 {
		options.Values.DateOrder = convert.DateOrder(order)
	}
	return options, nil
}

func isRejects(head []byte) bool { return bytes.HasPrefix(head, []byte(rejectsMark)) }

// A rejectsInput loads a rejects file whose records have been fixed. Each line
// is a piece, since each can have its own layout. Positions count lines.
type rejectsInput struct {
	*loader
	method   method
	lines    *bufio.Scanner
	position int64
}

func (l *loader) openRejects(content *file.Content, recorded string) (input, error) {
	m, err := l.readAs(recorded, l.Convert, 0)
	lines := bufio.NewScanner(content.Stream)
	lines.Buffer(nil, 8*convert.MaxRecord) // escapes make a record longer
	return &rejectsInput{loader: l, method: m, lines: lines}, err
}

func (r *rejectsInput) next(*worker, bound) (piece, error) {
	if !r.lines.Scan() {
		if err := r.lines.Err(); err != nil {
			return nil, err
		}
		return nil, io.EOF
	}
	r.position++
	p := &rejectPiece{position: r.position, digest: xxh3.Hash(r.lines.Bytes())}
	if len(bytes.TrimSpace(r.lines.Bytes())) > 0 {
		if err := r.parse(p); err != nil {
			return nil, recordError{fmt.Errorf("cannot load this reject: %w", err)}
		}
	}
	return p, nil
}

func (r *rejectsInput) parse(p *rejectPiece) error {
	kept, err := parseReject(r.lines.Bytes())
	if err != nil {
		return err
	}
	p.data, p.layout = kept.record(), kept.Layout
	if len(p.data) == 0 {
		return errors.New(`it has no "raw" record`)
	}
	if p.layout == nil {
		p.layout = &layout{Format: formatNames[convert.JSON]}
	}
	if p.layout.Format == "" {
		return errLayout
	}
	if p.layout.From == "" {
		p.layout.From = kept.File
	}
	options, err := p.layout.apply(r.method.Options)
	if err != nil {
		return err
	}
	origin := file.Source{Name: p.layout.From}
	p.plan, err = r.plan(method{options, r.method.only}, origin.Partitions(), func() []string { return fieldNames(options, p.data) })
	return err
}

func (r *rejectsInput) place(record int64) string { return ":" + strconv.FormatInt(record+1, 10) }
func (r *rejectsInput) reading() string           { return r.readingOf(r.method, 0) }
func (r *rejectsInput) close()                    {}

type rejectPiece struct {
	position int64
	digest   uint64
	data     []byte
	layout   *layout
	plan     *convert.Plan // nil for a blank line
}

func (p *rejectPiece) end() int64   { return p.position }
func (p *rejectPiece) hash() uint64 { return p.digest }
func (p *rejectPiece) held() int    { return len(p.data) }
func (p *rejectPiece) release()     {}

func (p *rejectPiece) decode(w *worker) (result convert.Result, err error) {
	if p.plan != nil {
		result = w.decoder(p.plan).Decode(p.data)
		for i := range result.Block.Origins {
			result.Block.Origins[i].Record = 0
		}
		for i := range result.Rejects {
			result.Rejects[i].Origin.Record = 0
		}
	}
	result.Lines = 1
	return result, nil
}

func (p *rejectPiece) record(origin batch.Origin) ([]byte, *layout) {
	return p.data[origin.Start:origin.End], p.layout
}
