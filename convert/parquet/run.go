package parquet

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"millrace/convert"
	"millrace/convert/internal/cast"
)

// A decoder is what one goroutine needs to convert runs.
type decoder struct {
	records assembler
	record  *cast.Record
	builder *convert.Builder
}

func (f *File) newDecoder() (*decoder, error) {
	record, err := cast.NewFileRecord(f.mapping, f.root.typ)
	return &decoder{newAssembler(f.root), record, f.mapping.NewBuilder()}, err
}

func (f *File) decoder() *decoder {
	if d, ok := f.decoders.Get().(*decoder); ok {
		return d
	}
	return cast.Must(f.newDecoder())
}

type run struct {
	file     *File
	group    uint64 // the digest of the row group
	firstRow int64  // in the group
	rows     int
	leaves   []slice

	// shown has the run's records, once one has been asked for as JSON.
	shown   *decoder
	records *cast.Vector
}

func (r *run) Rows() int { return r.rows }

func (r *run) pages(visit func(*page)) {
	for _, s := range r.leaves {
		if s.dictionary != nil {
			visit(s.dictionary)
		}
		for _, segment := range s.segments {
			visit(segment.page)
		}
	}
}

// work applies a step to every page. Neighbouring runs share most of theirs, so
// each first takes those that no other is at, and only then waits.
func (r *run) work(step func(*page)) {
	r.pages(func(p *page) { p.do(step, false) })
	r.pages(func(p *page) { p.do(step, true) })
}

// Only the needed fields are read, and a table can gain a column between two
// loads. So a hash has three parts: which fields were read, what the footer
// says of all fields, and the pages that were read.
const (
	choiceBits = 0xfff << 52
	footerBits = 0xfffff << 32
	pagesBits  = 0xffffffff
)

func (r *run) Hash() (uint64, error) {
	digest := binary.LittleEndian.AppendUint64(nil, r.file.identity+uint64(r.firstRow))
	err := cast.Guard(formatName, func() {
		r.work((*page).fetch)
		r.pages(func(p *page) { digest = binary.LittleEndian.AppendUint64(digest, p.hash+uint64(p.entries)) })
	})
	return r.file.identity&choiceBits | r.group&footerBits | xxh3.Hash(digest)&pagesBits, err
}

func (r *run) Matches(hash uint64) (bool, error) {
	if (hash^r.file.identity)&choiceBits != 0 {
		return (hash^r.group)&footerBits == 0, nil
	}
	own, err := r.Hash()
	return own == hash, err
}

func (r *run) assemble(records *assembler) *cast.Vector {
	r.work((*page).load)
	for i, needed := range r.file.needed {
		if field := &records.children[i]; needed {
			if field.assemble(r.leaves); field.vector.Len != r.rows {
				panic("the fields differ in length")
			}
			records.vectors[i] = field.vector
		}
	}
	records.vector = cast.Vector{Type: records.typ, Len: r.rows, Children: records.vectors}
	return &records.vector
}

func (r *run) Decode(keep bool) (result convert.Result, err error) {
	err = cast.Guard(formatName, func() {
		d := r.file.decoder()
		result = d.record.Convert(d.builder, r.assemble(&d.records))
		r.file.decoders.Put(d)
	})
	if !keep {
		r.Release()
	}
	return result, err
}

func (r *run) AppendJSON(dst []byte, row int) []byte {
	if r.shown == nil {
		r.shown = r.file.decoder()
		r.records = r.assemble(&r.shown.records) // which Decode has shown to work
	}
	return r.shown.record.AppendJSON(dst, r.records, row)
}

// Held counts the run's share of its pages.
func (r *run) Held() (bytes int) {
	for _, s := range r.leaves {
		for _, segment := range s.segments {
			bytes += (segment.plainSize + segment.entries) * (segment.end - segment.start) / segment.entries
		}
	}
	return bytes
}

func (r *run) Release() {
	r.pages((*page).release)
	if r.shown != nil {
		r.file.decoders.Put(r.shown)
	}
	r.leaves, r.shown = nil, nil
}
