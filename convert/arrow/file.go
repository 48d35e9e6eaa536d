package arrow

import (
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/arrowvec"
	"millrace/convert/internal/cast"
)

// A File is Arrow IPC data, in the file or the stream format. It implements convert.TypedFile.
type File struct {
	// Lend lets blocks borrow the file's memory. If that is mapped, then whoever
	// reads them must be ready for a fault.
	Lend bool
	// OnRead, if set, is told roughly how many bytes each run has.
	OnRead func(bytes int64)

	batches   batches
	allocator allocator
	typ       *cast.Type
	// identity digests the types, which decide what the bytes mean.
	identity uint64
	mapping  *convert.Mapping
	decoders sync.Pool

	current arrow.RecordBatch
	row     int  // in current
	owned   bool // current has memory of its own
}

// OpenBytes reads either format from memory, such as a mapped file, which it never changes.
func OpenBytes(data []byte) (*File, error) {
	return open(func(a *allocator) batches { return openBytes(data, a) })
}

// OpenFile reads the file format.
func OpenFile(at io.ReaderAt, size int64) (*File, error) {
	return open(func(a *allocator) batches { return openAt(at, size, a) })
}

// OpenStream reads the stream format.
func OpenStream(r io.Reader) (*File, error) {
	return open(func(a *allocator) batches { return openStream(r, a) })
}

func open(source func(*allocator) batches) (*File, error) {
	f := &File{}
	err := cast.Guard(formatName, func() {
		f.batches = source(&f.allocator)
		f.typ = arrowvec.TypeOf(f.batches.schema)
	})
	if err != nil {
		f.allocator.close()
		return nil, err
	}
	f.identity = xxh3.Hash(f.typ.AppendIdentity(nil))
	return f, nil
}

// Names returns the names of the fields.
func (f *File) Names() []string { return f.typ.Names }

// Columns describes a table for the fields.
func (f *File) Columns() ([]batch.Field, error) {
	t := arrowvec.TypeOf(f.batches.schema)
	loader := arrowvec.NewLoader(t)
	err := cast.Guard(formatName, func() {
		for rows := 0; t.HasNested() && rows < cast.SampleRows && f.advance(); {
			start, end, _ := f.cut(cast.SampleRows, false)
			t.NoteNulls(loader.Load(f.current, start, end, false, func(int) bool { return true }), 0, end-start)
			rows += end - start
		}
	})
	return t.Fields(), err
}

// Bind chooses the table to convert to.
func (f *File) Bind(m *convert.Mapping) error {
	d, err := newDecoder(m, f.batches.schema)
	if f.mapping = m; err == nil {
		f.decoders.Put(d)
	}
	return err
}

// advance makes current a batch with rows left, and reports whether there is one.
func (f *File) advance() bool {
	for f.current == nil || f.row == int(f.current.NumRows()) {
		f.dropCurrent()
		f.allocator.startBatch()
		if f.current = f.batches.next(); f.current == nil {
			return false
		}
		f.owned = f.allocator.taken > 0
	}
	return true
}

func (f *File) dropCurrent() {
	if f.current != nil {
		f.current.Release()
	}
	f.current, f.row = nil, 0
}

// cut passes over the next rows of the current batch.
func (f *File) cut(rows int, exact bool) (start, end int, weight float64) {
	start, rows = f.row, min(rows, int(f.current.NumRows())-f.row)
	for {
		weight = arrowvec.Weight(f.current, start, start+rows)
		if exact || rows == 1 || weight <= cast.RunBytes*3/2 {
			break
		}
		// Bitmaps are quickest from a whole byte.
		if rows = max(int(float64(rows)*cast.RunBytes/weight), 1); rows > 64 {
			rows &^= 7
		}
	}
	if weight > cast.MaxValue {
		cast.Refuse("a row is larger than %d MiB; split it", (cast.MaxValue+1)>>20)
	}
	f.row += rows
	return start, f.row, weight
}

// Next returns rows of one record batch.
func (f *File) Next(rows int, exact bool) (convert.Run, error) {
	var r *run
	err := cast.Guard(formatName, func() {
		if !f.advance() {
			cast.Refuse("%w", io.EOF)
		}
		start, end, weight := f.cut(rows, exact)
		if r = (&run{file: f, batch: f.current, start: start, end: end}); f.owned {
			r.held = int(weight)
		}
		if r.batch.Retain(); f.OnRead != nil {
			f.OnRead(int64(weight))
		}
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Close frees the file's memory.
func (f *File) Close() {
	f.dropCurrent()
	f.batches.close()
	f.allocator.close()
}

type run struct {
	file       *File
	batch      arrow.RecordBatch // nil once nothing needs it
	start, end int
	held       int

	// Hashing and decoding share one load.
	decoder *Decoder
	rows    *cast.Vector
	hash    uint64
}

func (r *run) load() {
	if r.decoder != nil {
		return
	}
	f := r.file
	d, pooled := f.decoders.Get().(*Decoder)
	if !pooled {
		d = cast.Must(newDecoder(f.mapping, f.batches.schema))
	}
	r.rows, r.hash = d.loader.LoadHashed(r.batch, r.start, r.end, f.Lend)
	r.decoder = d
}

func (r *run) unload() {
	if r.decoder != nil {
		r.file.decoders.Put(r.decoder)
	}
	r.decoder, r.rows = nil, nil
}

func (r *run) Rows() int { return r.end - r.start }
func (r *run) Held() int { return r.held }

func (r *run) Hash() (uint64, error) {
	err := cast.Guard(formatName, r.load)
	return r.hash ^ r.file.identity, err
}

func (r *run) Matches(hash uint64) (bool, error) {
	own, err := r.Hash()
	return own == hash, err
}

func (r *run) Decode(keep bool) (result convert.Result, err error) {
	err = cast.Guard(formatName, func() {
		r.load()
		result = r.decoder.record.Convert(r.decoder.builder, r.rows)
	})
	if r.unload(); !keep && !r.file.Lend {
		r.Release()
	}
	return result, err
}

func (r *run) AppendJSON(dst []byte, row int) []byte {
	// It can fail only if a mapped file has changed, which its owner finds out.
	_ = cast.Guard(formatName, func() {
		one := run{file: r.file, batch: r.batch, start: r.start + row, end: r.start + row + 1}
		one.load()
		dst = one.decoder.record.AppendJSON(dst, one.rows, 0)
		one.unload()
	})
	return dst
}

func (r *run) Release() {
	if r.unload(); r.batch != nil {
		r.batch.Release()
	}
	r.batch, r.held = nil, 0
}
