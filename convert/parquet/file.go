// Package parquet converts Parquet files to columns. It reads only the fields
// that the table takes, a page at a time, so memory does not grow with a row group.
//
// Next cuts the file into runs by the headers of its pages alone. The runs then
// read, check and decode the pages on any number of goroutines, sharing those
// that they have in common. Blocks copy what they keep.
//
// The pages are decoded here because arrow-go's readers neither verify checksums
// nor hand out a dictionary's indexes. What is malformed causes a panic, so all
// of it runs under cast.Guard.
package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/cast"
)

const (
	formatName = "Parquet"
	mark       = "PAR1"
	// encryptedMark takes its place when the footer is encrypted.
	encryptedMark = "PARE"
	maxFooter     = 1 << 30

	// A near file is read little further than each header. A distant one is read in
	// long stretches, several columns at once, which together stay within a budget.
	nearReadAhead            = 4 << 10
	farReadAhead, farBudget  = 8 << 20, 64 << 20
	leastFarRead, farReaders = 64 << 10, 8
)

// Is reports whether data that starts with head is Parquet.
func Is(head []byte) bool {
	// The next byte starts a Thrift structure, which tells the mark from a word of text.
	return len(head) > len(mark) && (bytes.HasPrefix(head, []byte(mark)) || bytes.HasPrefix(head, []byte(encryptedMark))) &&
		bytes.ContainsFunc(head, func(r rune) bool { return r < '\t' || r > '\r' && r < ' ' })
}

// A File is an open Parquet file. It implements convert.TypedFile.
type File struct {
	// Distant says that each read waits for a network.
	Distant bool

	at     io.ReaderAt
	size   int64
	footer footer
	root   *node
	leaves []leaf
	memory pageMemory

	mapping  *convert.Mapping
	decoders sync.Pool
	// needed marks the fields that are read, and identity digests their names and types.
	needed    []bool
	identity  uint64
	readAhead int64

	groups []rowGroup // the current one and those after it
	row    int64      // in the current group
	chunks []*chunk   // of the needed leaves, or nil between groups
}

// Open reads a file's footer.
func Open(at io.ReaderAt, size int64) (*File, error) {
	f := &File{at: at, size: size}
	err := cast.Guard(formatName, func() {
		f.footer = newThriftReader(f.readFooter()).footer()
		f.root, f.leaves = readSchema(&f.footer)
	})
	if err != nil {
		return nil, err
	}
	var rows int64
	for _, group := range f.footer.groups {
		if rows += group.rows; group.rows < 0 || len(group.chunks) != len(f.leaves) {
			return nil, errors.New("the Parquet data is damaged (a row group does not match the schema); fetch or write it again")
		}
	}
	if rows != f.footer.rows && f.footer.rows != 0 { // some writers leave the total out
		return nil, fmt.Errorf("the Parquet footer counts %d rows, but its row groups have %d; fetch or write the file again", f.footer.rows, rows)
	}
	f.groups = f.footer.groups
	return f, nil
}

func (f *File) readFooter() []byte {
	const endSize = 8
	if f.size < int64(len(mark)+endSize) {
		cutShort()
	}
	end := readAt(f.at, make([]byte, endSize), f.size-endSize)
	size := int64(binary.LittleEndian.Uint32(end))
	if string(end[4:]) == encryptedMark {
		cast.Refuse("encrypted Parquet is not supported; decrypt the file first")
	}
	if string(end[4:]) != mark || size > min(f.size-endSize, maxFooter) {
		cutShort()
	}
	return readAt(f.at, make([]byte, size), f.size-endSize-size)
}

// Names returns the names of the fields.
func (f *File) Names() []string { return f.root.typ.Names }

// Columns describes a table for the fields.
func (f *File) Columns() ([]batch.Field, error) {
	root, _ := readSchema(&f.footer)
	f.choose(func(field int) bool { return root.children[field].children != nil })
	records := newAssembler(f.root)
	for rows := 0; root.typ.HasNested() && rows < cast.SampleRows; {
		r, err := f.next(cast.SampleRows, false)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = cast.Guard(formatName, func() { root.typ.NoteNulls(r.assemble(&records), 0, r.rows) })
			r.Release()
		}
		if err != nil {
			return nil, err
		}
		rows += r.rows
	}
	return root.typ.Fields(), nil
}

// Bind chooses the table to convert to.
func (f *File) Bind(m *convert.Mapping) error {
	f.mapping = m
	d, err := f.newDecoder()
	if err == nil {
		f.choose(d.record.Needs)
		f.decoders.Put(d)
	}
	return err
}

func (f *File) choose(needed func(field int) bool) {
	var identity []byte
	leaves := 0
	for i, field := range f.root.children {
		if f.needed = append(f.needed, needed(i)); needed(i) {
			identity = field.typ.AppendIdentity(append(identity, f.root.typ.Names[i]...))
			leaves += field.endLeaf - field.leaf
		}
	}
	f.identity, f.readAhead = xxh3.Hash(identity), nearReadAhead
	if f.Distant {
		f.readAhead = int64(max(min(farReadAhead, farBudget/max(leaves, 1)), leastFarRead))
	}
}

// Next returns rows of one row group.
func (f *File) Next(rows int, exact bool) (convert.Run, error) {
	r, err := f.next(rows, exact)
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (f *File) next(rows int, exact bool) (r *run, err error) {
	for len(f.groups) > 0 && f.groups[0].rows == 0 {
		f.groups = f.groups[1:]
	}
	if len(f.groups) == 0 {
		return nil, io.EOF
	}
	err = cast.Guard(formatName, func() {
		if f.row == 0 {
			f.openGroup()
		}
		r = f.cut(int(min(int64(rows), f.groups[0].rows-f.row)), exact)
		if f.row += int64(r.rows); f.row == f.groups[0].rows {
			f.closeGroup()
		}
	})
	return r, err
}

func (f *File) openGroup() {
	for i, field := range f.root.children {
		for number := field.leaf; number < field.endLeaf && f.needed[i]; number++ {
			c := &chunk{chunkInfo: f.groups[0].chunks[number], leaf: &f.leaves[number], file: f}
			if c.next = c.start; c.obstacle != "" {
				cast.Refuse("the field %q is %s, which is not supported; write the file again without that", c.leaf.path, c.obstacle)
			}
			if c.start < 0 || c.start >= f.size {
				cutShort()
			}
			f.chunks = append(f.chunks, c)
		}
	}
}

func (f *File) closeGroup() {
	for _, c := range f.chunks {
		if len(c.pages) > 0 || c.found != c.entries {
			panic("the field " + c.leaf.path + " has more rows than its row group")
		}
	}
	f.Close()
	f.groups, f.row = f.groups[1:], 0
}

// cut passes over the next rows of the current group.
func (f *File) cut(rows int, exact bool) *run {
	const unbounded = math.MaxInt / 4
	if !exact {
		rows = f.shorten(rows)
	}
	r := &run{file: f, group: f.groups[0].digest, firstRow: f.row, rows: rows, leaves: make([]slice, len(f.leaves))}
	for _, c := range f.chunks {
		fit, entries := c.measure(rows, unbounded)
		if fit < rows {
			panic("the field " + c.leaf.path + " has fewer rows than its row group")
		}
		r.leaves[c.leaf.leaf] = c.take(entries)
	}
	return r
}

// shorten returns how many of the next rows make a run of a good size.
func (f *File) shorten(rows int) int {
	// The group's sizes give the usual row, and the pages show where rows are much larger.
	perRow := 1.0
	for _, c := range f.chunks {
		perRow += max(float64(c.plainSize), float64(c.entries)*float64(c.leaf.typ.Width), 0) / float64(f.groups[0].rows)
	}
	rows = max(min(rows, int(cast.RunBytes/perRow)), 1)
	if f.Distant {
		var readers errgroup.Group
		readers.SetLimit(farReaders)
		for _, c := range f.chunks {
			readers.Go(func() error { return cast.Guard(formatName, func() { c.measure(rows, 2*cast.RunBytes) }) })
		}
		if err := readers.Wait(); err != nil {
			cast.Refuse("%w", err)
		}
	}
	for _, c := range f.chunks {
		fit, _ := c.measure(rows, 2*cast.RunBytes)
		rows = max(fit, 1)
	}
	return rows
}

// Close frees the file's memory.
func (f *File) Close() {
	for _, c := range f.chunks {
		c.close()
	}
	f.chunks = nil
}
