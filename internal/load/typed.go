package load

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/arrow"
	"millrace/convert/avro"
	"millrace/convert/parquet"
	"millrace/internal/mapped"
	"millrace/sink"
	"millrace/sources/file"
)

// A typedInput is Arrow, Parquet or Avro. Its positions count rows.
type typedInput struct {
	file    convert.TypedFile
	content *file.Content
	remote  bool
	readAs  string
	// lend lets blocks borrow from a mapping. Only the ClickHouse sink sends columns as they are.
	lend, keepRows bool
	maxRows        int
	position       int64

	mapping *mapped.File
	spool   *os.File
}

func (l *loader) openTyped(source *file.Source, content *file.Content, recorded string, open func(*typedInput) error) (input, error) {
	m, err := l.readAs(recorded, l.Convert, 0)
	if err != nil {
		return nil, err
	}
	t := &typedInput{content: content, remote: source.Remote, lend: l.transactor == nil, keepRows: l.RejectsFile != ""}
	t.readAs = l.readingOf(m, 0)
	err = open(t)
	if err == nil && l.schema != nil {
		t.maxRows = min(l.schema.BlockRows(), l.Tuning.BatchRows)
		err = t.bind(l.schema, l.mapColumns(m, source.Partitions(), t.file.Names))
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *typedInput) bind(schema *batch.Schema, options convert.Options) error {
	options.Values.Exact = false // a new table's types were stated by the file, not guessed
	mapping, err := convert.NewMapping(schema, options)
	if err != nil {
		return err
	}
	return t.file.Bind(mapping)
}

func (t *typedInput) openParquet() error {
	at, size := t.content.At, t.content.Size
	if !parquet.Is(t.content.Head) {
		return errors.New("it does not start as a Parquet file does; check the file, or leave out --format")
	}
	if at == nil {
		var err error
		if size, err = t.copyToSpool(); err != nil {
			return err
		}
		at = t.spool
	}
	f, err := parquet.Open(at, size)
	if err == nil {
		t.file, f.Distant = f, t.remote && t.spool == nil
	}
	return err
}

func (t *typedInput) openAvro() error {
	f, err := avro.OpenFile(t.content.Stream)
	if err == nil {
		t.file = f
	}
	return err
}

func (t *typedInput) openArrow() (err error) {
	var f *arrow.File
	switch c, isFile := t.content, arrow.IsFile(t.content.Head); {
	case !isFile && !arrow.IsStream(c.Head):
		return errors.New("it does not start as an Arrow file or stream does; check the file, or leave out --format")
	case c.File != nil:
		f, err = t.mapArrow(c.File)
	case !isFile:
		f, err = arrow.OpenStream(c.Stream)
	case c.At != nil:
		f, err = arrow.OpenFile(c.At, c.Size)
	default:
		if _, err = t.copyToSpool(); err == nil {
			f, err = t.mapArrow(t.spool)
		}
	}
	if err == nil {
		t.file, f.Lend = f, t.lend
	}
	return err
}

func (t *typedInput) mapArrow(local *os.File) (_ *arrow.File, err error) {
	if t.mapping, err = mapped.Map(local); err != nil {
		return nil, err
	}
	f, err := arrow.OpenBytes(t.mapping.Data)
	if err == nil {
		f.OnRead = t.content.Consume
	}
	return f, err
}

// copyToSpool saves input that can only be read in order, for a format that is read from its end.
func (t *typedInput) copyToSpool() (size int64, err error) {
	if t.spool, err = mapped.Temporary(); err != nil {
		return 0, err
	}
	return io.Copy(t.spool, t.content.Stream)
}

func (t *typedInput) columns() (columns []sink.ColumnSpec, err error) {
	fields, err := t.file.Columns()
	for _, field := range fields {
		if indexOfColumn(columns, field.Name) >= 0 {
			return nil, fmt.Errorf("two fields have the name %q; rename one", field.Name)
		}
		columns = append(columns, sink.ColumnSpec{Name: field.Name, Type: field.Type})
	}
	return columns, err
}

func (t *typedInput) next(_ *worker, b bound) (piece, error) {
	rows := t.maxRows
	if left := int(b.end - t.position); b.exact || b.end > 0 && left < rows {
		rows = left
	}
	run, err := t.file.Next(rows, b.exact)
	if err != nil {
		return nil, cmp.Or(t.check(), err)
	}
	t.position += int64(run.Rows())
	return &typedPiece{Run: run, input: t, position: t.position}, nil
}

// check fails if a mapped file is no longer the one that was opened.
func (t *typedInput) check() error {
	if t.mapping == nil {
		return nil
	}
	return t.mapping.Check()
}

func (t *typedInput) place(record int64) string { return ": row " + strconv.FormatInt(record+1, 10) }

func (t *typedInput) reading() string { return t.readAs }

func (t *typedInput) close() {
	if t.file != nil {
		t.file.Close()
	}
	if t.mapping != nil {
		t.mapping.Close()
	}
	if t.spool != nil {
		_ = t.spool.Close() // it has no name, and nothing more is wanted of it
	}
}

type typedPiece struct {
	convert.Run
	input    *typedInput
	position int64
	// err is the hash's, which decode reports.
	err error
}

func (p *typedPiece) end() int64 { return p.position }
func (p *typedPiece) held() int  { return p.Held() }
func (p *typedPiece) release()   { p.Release() }

func (p *typedPiece) hash() (hash uint64) {
	hash, p.err = p.Hash()
	return hash
}

func (p *typedPiece) decode(*worker) (result convert.Result, err error) {
	if p.err == nil {
		result, err = p.Decode(p.input.keepRows)
	}
	return result, cmp.Or(p.input.check(), p.err, err)
}

func (p *typedPiece) record(origin batch.Origin) ([]byte, *layout) {
	return p.AppendJSON(nil, int(origin.Record)), nil
}

// writeBorrowed runs write for a batch whose blocks may be the memory of mapped files.
func writeBorrowed(jobs []*job, write func() error) error {
	err := mapped.Guard(write)
	for i, j := range jobs {
		piece, ok := j.piece.(*typedPiece)
		if !ok || !piece.input.lend || i > 0 && j.file == jobs[i-1].file {
			continue
		}
		if changed := piece.input.check(); changed != nil && err != nil {
			return fmt.Errorf("%s: %w", j.file.source.Name, changed)
		} else if changed != nil {
			return fmt.Errorf("%s: this row and those after it were stored as the file changed, and may be wrong: %w", j.place(0), changed)
		}
	}
	return err
}
