package avro

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/shred"
)

// A File is an object container file. It implements convert.TypedFile.
type File struct {
	*container
	schema *Type
	// rows counts those that Next has returned, and err is what it has yet to return.
	rows     int64
	err      error
	decoders sync.Pool
	// large is the block that is being cut into runs, if any, and layouts read it.
	large   *largeBlock
	layouts shred.Layouts
	// blockBytes is about the size of the latest blocks once expanded, or 0 before any has been.
	blockBytes atomic.Int64
}

// OpenFile reads a file's header.
func OpenFile(r io.Reader) (*File, error) {
	c, err := openContainer(r)
	if err != nil {
		return nil, err
	}
	schema, err := Parse(c.schemaText)
	return &File{container: c, schema: schema}, err
}

// Names returns the names of the fields of the file's first type of record.
func (f *File) Names() []string { return f.recordTypes()[0].Names }

func (f *File) recordTypes() (types []*Type) {
	for _, branch := range f.schema.Elems {
		if f.schema.Kind == "union" && branch.Kind != "null" {
			types = append(types, branch)
		}
	}
	if types == nil {
		return []*Type{f.schema}
	}
	return types
}

// Columns describes a table for the fields.
func (f *File) Columns() ([]batch.Field, error) {
	types := f.recordTypes()
	if len(types) > 1 {
		return nil, errors.New("the Avro schema has several types of record; create the table yourself")
	}
	return shred.Fields(NewReader(types[0], shred.ValueName, nil)), nil
}

type fileDecoder struct {
	*shred.Decoder
	layouts shred.Layouts
}

// Bind chooses the table to convert to.
func (f *File) Bind(m *convert.Mapping) error {
	m.Options.Evolving = len(f.recordTypes()) > 1
	layouts := shred.Layouts{Schema: f.schema, Mapping: m, Name: shred.ValueName}
	f.layouts = layouts
	f.decoders.New = func() any { return &fileDecoder{shred.NewDecoder(m), layouts} }
	return layouts.Check()
}

// Close leaves the reader, which belongs to the caller.
func (f *File) Close() {
	if f.large != nil {
		f.large.free()
	}
	f.large = nil
}

// A run of more than one block has about runBytes as stored, or runExpanded once
// expanded, at most. That is only foreseen, so runBlocks bounds the surprise.
const runBytes, runExpanded, runBlocks = 1 << 20, 4 << 20, 128

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Next divides only large blocks, so it may return more rows than it is asked for.
func (f *File) Next(rows int, exact bool) (convert.Run, error) {
	r := &run{file: f, first: f.rows, codec: f.codec, buffer: buffers.Get().(*[]byte)}
	r.data = (*r.buffer)[:0]
	for more := true; more && f.err == nil; {
		more, f.err = f.extend(r, rows, exact)
	}
	if f.rows += int64(r.records); r.records == 0 {
		r.Release()
		return nil, f.err
	}
	return r, nil
}

// extend takes one step in filling a run, and reports whether it has room for another.
func (f *File) extend(r *run, rows int, exact bool) (more bool, err error) {
	if f.large != nil {
		if err = f.large.cut(r, &f.layouts, rows, exact); f.large.records == 0 {
			f.Close()
		}
		return r.records == 0, err
	}
	switch h, err := f.peekBlock(); {
	case err != nil:
		return false, err
	case h.isLarge() && r.records > 0:
		return false, nil
	case h.isLarge():
		if f.large, err = f.readLarge(h); err != nil {
			return false, fmt.Errorf("from row %d: %w", r.first+1, err)
		}
		return true, nil
	default:
		err = f.readBlock(h, &r.blocks)
		return r.records < rows && (exact || r.records == 0 || !r.isFull()), err
	}
}

// A run is some consecutive blocks. Once it is decoded they are no longer compressed.
type run struct {
	blocks
	file   *File
	first  int64
	codec  string
	buffer *[]byte
	// starts has where each record starts, if they are kept.
	starts []uint32
}

func (r *run) isFull() bool {
	if r.codec == nullCodec || len(r.data) >= runBytes {
		return len(r.data) >= runBytes
	}
	each := r.file.blockBytes.Load()
	return each == 0 || each*int64(len(r.list)) >= runExpanded || len(r.list) >= runBlocks
}

func (r *run) Rows() int { return r.records }
func (r *run) Held() int { return cap(r.data) + 4*cap(r.starts) }

// Hash leaves out the markers, which a writer draws afresh for the same rows.
func (r *run) Hash() (uint64, error) {
	return xxh3.HashSeed(r.data, xxh3.HashString(r.file.codec+r.file.schemaText)), nil
}

func (r *run) Matches(hash uint64) (bool, error) {
	own, err := r.Hash()
	return own == hash, err
}

func (r *run) Release() {
	if r.buffer != nil && cap(r.data) <= 16*runBytes {
		*r.buffer = r.data
		buffers.Put(r.buffer)
	}
	r.buffer, r.data = nil, nil
}

// Decode fails at a record that cannot be read, because nothing shows where the next begins.
func (r *run) Decode(keep bool) (result convert.Result, err error) {
	if !keep {
		defer r.Release()
	}
	if err := r.decompress(); err != nil {
		return result, fmt.Errorf("from row %d: %w", r.first+1, err)
	}
	records := r.data
	d := r.file.decoders.Get().(*fileDecoder)
	defer r.file.decoders.Put(d)
	d.Start(records, r.records)
	for i, start := 0, 0; i < len(r.list) && err == nil; i++ {
		err = d.decodeBlock(records[:r.list[i].end], start, r.list[i].records)
		start = r.list[i].end
	}
	block := d.Result.Block
	if d.Flush(); err != nil {
		defer block.Release()
		return result, fmt.Errorf("row %d: %w", r.first+int64(block.Rows())+1, err)
	}
	for i := 0; i < block.Rows() && keep; i++ {
		r.starts = append(r.starts, block.Origins[i].Start)
	}
	d.Result.Lines = block.Rows()
	return d.Finish(records), nil
}

func (r *run) decompress() error {
	if r.codec == nullCodec {
		return nil
	}
	spare := buffers.Get().(*[]byte)
	records, err := r.expand((*spare)[:0], r.codec)
	if err == nil {
		r.Release()
		r.buffer, r.data, r.codec = spare, records, nullCodec
		r.file.blockBytes.Store(int64(1 + len(records)/len(r.list)))
	}
	return err
}

func (d *fileDecoder) decodeBlock(data []byte, at, count int) error {
	for range count {
		l, size, err := d.layouts.Find(data[at:])
		if err != nil {
			return err
		}
		d.Use(l)
		end, row, fault := l.Reader.(*Reader).ReadNext(data, at+size)
		if fault != nil {
			return fault
		}
		d.Add(batch.Origin{Record: uint32(d.Result.Block.Rows()), Start: uint32(at), End: uint32(end)}, row)
		at = end
	}
	if at != len(data) {
		return errGoesOn
	}
	return nil
}

func (r *run) AppendJSON(dst []byte, row int) []byte {
	// The record has been read once, so neither of these fails.
	data := r.data[r.starts[row]:]
	choice, size, _ := r.file.schema.Choose(data)
	reader := NewReader(r.file.schema.Chosen(choice), shred.ValueName, nil)
	_, _, _ = reader.ReadNext(data, size)
	return cast.AppendJSON(dst, reader.Records(data), 0)
}
