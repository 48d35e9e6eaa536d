package kernel

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"

	"millrace/batch"
)

// dictionary fills a LowCardinality column. It converts each distinct spelling
// once a column, with the kernel of the values, and looks the rest up.
type dictionary struct {
	values Kernel
	table  []spelling // open addressing; a power of two long, at most half full
	count  int
	long   []byte // the spellings that do not fit in an entry
	// dialect is the one in which the spellings were read, and serial names the dictionary that they index.
	dialect Dialect
	serial  uint64
}

// A spelling is the bytes and flags of a cell.
type spelling struct {
	// For up to 16 bytes, words has them. For more, their hash and place in long.
	words [2]uint64
	size  uint32
	index uint32 // in the dictionary; 0 marks a free entry
}

const (
	shortSpelling = 16
	initialTable  = 256
	// manyEntries are enough to tell that few values repeat.
	manyEntries = 1024
)

var hashSeed = maphash.MakeSeed()

func (k *dictionary) Run(in Input, cells []Cell, column *batch.Column, notes []Note) []Note {
	if serial := column.SeedDictionary(); serial != k.serial || in.Dialect != k.dialect || k.table == nil {
		k.forget(in.Dialect)
		k.serial = serial
	}
	if entries := column.Children[0].Len; entries >= manyEntries && entries > column.Len/16*15 {
		return k.addAll(in, cells, column, notes)
	}
	for i := 0; i < len(cells); i++ {
		if i += k.sprint(in.Data, cells[i:], column); i == len(cells) {
			break
		}
		notes = k.careful(in, cells, i, column, notes)
	}
	return notes
}

// addAll gives each cell an entry of its own, which is cheaper than lookups that fail.
func (k *dictionary) addAll(in Input, cells []Cell, column *batch.Column, notes []Note) []Note {
	first, known := column.Children[0].Len, len(notes)
	notes = k.values.Run(in, cells, &column.Children[0], notes)
	column.WidenFor(uint32(first + len(cells)))
	width := column.IndexWidth
	indexes := column.Extend(len(cells), width)
	for i := range cells {
		batch.PutIndex(indexes[i*width:], uint32(first+i), width)
	}
	found := notes[known:]
	notes = notes[:known]
	for _, note := range found {
		if note.Kind >= IsAbsent {
			batch.PutIndex(indexes[int(note.Index)*width:], 0, width)
		}
		notes = appendUnlessNull(notes, note, column)
	}
	return notes
}

func (k *dictionary) forget(dialect Dialect) {
	if len(k.table) > initialTable && k.count < len(k.table)/8 || k.table == nil {
		k.table = make([]spelling, initialTable)
	}
	clear(k.table)
	k.count, k.long, k.dialect = 0, k.long[:0], dialect
}

func (s *spelling) home(tableSize int) int {
	hash := s.words[0]
	if s.size&MaxSize <= shortSpelling {
		high, low := bits.Mul64(hash^0x9e3779b97f4a7c15, s.words[1]^0xd6e8feb86659fd93)
		hash = (high ^ low) * 0x9e3779b97f4a7c15 >> 32
	}
	return int(hash) & (tableSize - 1)
}

// sprint appends indexes until a cell is long or new.
func (k *dictionary) sprint(data []byte, cells []Cell, column *batch.Column) int {
	src, last, table := memoryOf(data), lastStart(data), k.table
	width := column.IndexWidth // which holds every index in the table, since a row has had each
	column.Data = slices.Grow(column.Data, len(cells)*width+8)
	indexes, done := memoryOf(column.Data).from(len(column.Data)), 0
	for ; done < len(cells); done++ {
		c := cells[done]
		size := c.plainSize()
		if int(c.Start) > last || size > shortSpelling {
			break
		}
		mask := &firstBytes[size]
		want := spelling{words: [2]uint64{src.wordAt(c.Start) & mask[0], src.wordAt(c.Start+8) & mask[1]}}
		at := want.home(len(table))
		for table[at].index != 0 && (table[at].words[0]^want.words[0])|(table[at].words[1]^want.words[1])|uint64(table[at].size^c.Size) != 0 {
			at = (at + 1) & (len(table) - 1)
		}
		if table[at].index == 0 {
			break
		}
		indexes.putWord(done*width, uint64(table[at].index))
	}
	column.Extend(done, width)
	return done
}

func (k *dictionary) careful(in Input, cells []Cell, i int, column *batch.Column, notes []Note) []Note {
	if flags := cells[i].Size; flags&(Null|Absent) != 0 {
		column.AppendIndex(0)
		if flags&Absent != 0 {
			return append(notes, Note{Index: int32(i), Kind: IsAbsent})
		}
		return appendUnlessNull(notes, Note{Index: int32(i), Kind: IsNull}, column)
	}
	raw := cells[i].Raw(in.Data)
	entry, want := k.find(raw, cells[i].Size)
	if entry.index != 0 {
		column.AppendIndex(entry.index)
		return notes
	}
	values, known := &column.Children[0], len(notes)
	before := *values
	notes = k.values.Run(in, cells[i:i+1], values, notes)
	want.index = uint32(values.Len - 1)
	if len(notes) == known {
		column.AppendIndex(want.index)
		k.remember(entry, want, raw)
		return notes
	}
	// A spelling with a note is not remembered, so each use of it is noted.
	note := notes[len(notes)-1]
	if note.Index = int32(i); note.Kind >= IsAbsent {
		values.Len, values.Data, values.Ends = before.Len, values.Data[:len(before.Data)], values.Ends[:len(before.Ends)]
		want.index = 0
	}
	column.AppendIndex(want.index)
	return appendUnlessNull(notes[:known], note, column)
}

func appendUnlessNull(notes []Note, note Note, column *batch.Column) []Note {
	if note.Kind.isNull() && column.Type.NullIndex {
		return notes
	}
	return append(notes, note)
}

// find returns the entry that has the spelling or is free for it.
func (k *dictionary) find(raw []byte, size uint32) (*spelling, spelling) {
	want := spelling{size: size}
	if len(raw) <= shortSpelling {
		var padded [shortSpelling]byte
		copy(padded[:], raw)
		want.words = [2]uint64{binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:])}
	} else {
		want.words = [2]uint64{maphash.Bytes(hashSeed, raw), uint64(len(k.long))}
	}
	for at := want.home(len(k.table)); ; at = (at + 1) & (len(k.table) - 1) {
		entry := &k.table[at]
		switch {
		case entry.index == 0:
			return entry, want
		case entry.size != size || entry.words[0] != want.words[0]:
		case len(raw) <= shortSpelling && entry.words[1] == want.words[1],
			len(raw) > shortSpelling && bytes.HasPrefix(k.long[entry.words[1]:], raw):
			return entry, want
		}
	}
}

func (k *dictionary) remember(entry *spelling, s spelling, raw []byte) {
	*entry = s
	if len(raw) > shortSpelling {
		k.long = append(k.long, raw...)
	}
	if k.count++; 2*k.count <= len(k.table) {
		return
	}
	old := k.table
	k.table = make([]spelling, 2*len(old))
	for _, s := range old {
		if s.index != 0 {
			at := s.home(len(k.table))
			for k.table[at].index != 0 {
				at = (at + 1) & (len(k.table) - 1)
			}
			k.table[at] = s
		}
	}
}
