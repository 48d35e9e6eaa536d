package cast

import (
	"millrace/batch"
	"millrace/convert/internal/kernel"
)

// A decoder takes the dictionary off the vectors for a column that has none.
type decoder struct {
	flat    filler
	scratch scratch
	// entries has a dictionary's converted values.
	entries batch.Column
	remarks remarks
}

func (f *decoder) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	t := column.Type
	if v.Dictionary == nil || v.Dictionary.Len > v.Len || !t.Kind.IsFixed() || t.Kind == batch.Enum && len(v.States) > 0 {
		return f.flat.fill(f.scratch.flatten(v), column, notes)
	}
	f.entries.Reset()
	f.remarks.convert(f.flat, v.Dictionary, &f.entries)
	gatherValues(column.Extend(v.Len, t.Width), f.entries.Data, t.Width, v.Indexes, v.States)
	return f.remarks.spread(v, notes)
}

// remarks passes the notes on a dictionary's entries to the rows that use them.
type remarks struct{ notes, byEntry []kernel.Note }

func (r *remarks) convert(f filler, entries *Vector, column *batch.Column) {
	r.notes = f.fill(entries, column, r.notes[:0])
}

func (r *remarks) spread(v *Vector, notes []kernel.Note) []kernel.Note {
	if len(r.notes) == 0 {
		return notes
	}
	r.byEntry = Resize(r.byEntry, v.Dictionary.Len)
	clear(r.byEntry)
	for _, note := range r.notes {
		r.byEntry[note.Index] = note
	}
	for i, index := range v.Indexes {
		if v.given(i) && r.byEntry[index].Kind != kernel.None {
			notes = append(notes, r.byEntry[index])
			notes[len(notes)-1].Index = int32(i)
		}
	}
	return notes
}

// lowCardinality appends a vector's dictionary to the column's and shifts its
// indexes, so that no row is hashed.
type lowCardinality struct {
	entries filler
	// hashed takes text that has no dictionary.
	hashed  *text
	remarks remarks
	// places has, for an entry of a large dictionary, its place in used plus one.
	places, used, indexes []uint32
	few, compacted        Vector
}

func (c compiler) lowCardinality(from *Type, to *batch.Type) (filler, error) {
	entries, err := c.filler(from, to.Elems[0])
	f := &lowCardinality{entries: entries}
	if from.isBytes() && (from.Width == 0 || to.Elems[0].Kind == batch.String) {
		f.hashed = c.text(from, to)
	}
	return f, err
}

func (f *lowCardinality) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	if f.hashed != nil && v.Dictionary == nil {
		return f.hashed.fill(v, column, notes)
	}
	if v.Dictionary == nil || v.Dictionary.Len > v.Len {
		v = f.compact(v)
	}
	column.SeedDictionary()
	base, firstRow, known := uint32(column.Children[0].Len), column.Len, len(notes)
	f.remarks.convert(f.entries, v.Dictionary, &column.Children[0])
	appendIndexes(column, v, base)
	notes = f.remarks.spread(v, notes)
	kept := notes[:known]
	for _, note := range notes[known:] {
		if note.Kind >= kernel.IsAbsent {
			clear(column.Data[(firstRow+int(note.Index))*column.IndexWidth:][:column.IndexWidth])
		}
		if note.Kind != kernel.IsNull || !column.Type.NullIndex {
			kept = append(kept, note)
		}
	}
	return kept
}

// compact returns v with a dictionary that is no longer than itself.
func (f *lowCardinality) compact(v *Vector) *Vector {
	f.indexes, f.used = Resize(f.indexes, v.Len), f.used[:0]
	if v.Dictionary == nil {
		for i := range f.indexes {
			f.indexes[i] = uint32(i)
		}
		f.compacted = v.pick(f.indexes, v.States)
		return &f.compacted
	}
	if len(f.places) < v.Dictionary.Len {
		f.places = make([]uint32, v.Dictionary.Len)
	}
	for i, index := range v.Indexes {
		if !v.given(i) {
			continue
		}
		if f.places[index] == 0 {
			f.used = append(f.used, index)
			f.places[index] = uint32(len(f.used))
		}
		f.indexes[i] = f.places[index] - 1
	}
	for _, index := range f.used {
		f.places[index] = 0
	}
	f.few = v.Dictionary.pick(f.used, nil)
	f.compacted = f.few.pick(f.indexes, v.States)
	return &f.compacted
}

func appendIndexes(column *batch.Column, v *Vector, base uint32) {
	// Adding the highest index, and taking it back, makes the column's wide enough.
	column.AppendIndex(uint32(column.Children[0].Len - 1))
	column.Len, column.Data = column.Len-1, column.Data[:len(column.Data)-column.IndexWidth]
	switch dst := column.Extend(v.Len, column.IndexWidth); column.IndexWidth {
	case 1:
		shiftIndexes(dst, v, base)
	case 2:
		shiftIndexes(View[uint16](dst), v, base)
	default:
		shiftIndexes(View[uint32](dst), v, base)
	}
}

func shiftIndexes[T uint8 | uint16 | uint32](dst []T, v *Vector, base uint32) {
	dst = dst[:len(v.Indexes)]
	for i, index := range v.Indexes {
		dst[i] = T(index + base)
	}
	for i, state := range v.States {
		if state != Given {
			dst[i] = 0
		}
	}
}
