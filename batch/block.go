package batch

import "sync"

// A Field is one column of a table.
type Field struct {
	Name string
	Type *Type
	// HasDefault says that the table computes a value for a row that gives none.
	HasDefault bool
	// Required says that the table refuses a row that gives no value.
	Required bool
	// ByNameOnly keeps the column out of the order in which input without names
	// fills the table, as for an EPHEMERAL column.
	ByNameOnly bool
	// Key marks the columns that identify a row for upserts and deletes.
	Key bool
}

// A Schema lists the columns that an insert can fill, and pools blocks of them.
// It never changes once built, and is safe for concurrent use.
type Schema struct {
	Fields []Field
	// Computed names the table's other columns, which no insert may fill.
	Computed []string

	blocks sync.Pool
}

// NewBlock returns an empty block.
func (s *Schema) NewBlock() *Block {
	if b, ok := s.blocks.Get().(*Block); ok {
		return b
	}
	b := &Block{Schema: s, Columns: make([]Column, len(s.Fields)), Absences: make([]Absences, len(s.Fields))}
	for i, field := range s.Fields {
		b.Columns[i] = NewColumn(field.Type)
	}
	return b
}

// BlockRows returns how many rows a chunk should be limited to. Even a row with
// no values takes room in every column, so short records for a wide table would
// otherwise make a block hundreds of times the size of its chunk.
func (s *Schema) BlockRows() int {
	const blockBytes = 4 << 20
	size := originSize
	for _, field := range s.Fields {
		column := NewColumn(field.Type)
		column.AppendZero()
		size += column.Size() + 1
	}
	return max(blockBytes/size, 1)
}

// A Block holds the rows made from one chunk of input. Every column has a value
// for every row, if only a placeholder.
type Block struct {
	Schema *Schema
	// Columns and Absences are in the order of Schema.Fields.
	Columns  []Column
	Absences []Absences
	// Origins has one entry a row.
	Origins []Origin
	// Deletes is empty, or says for each row whether it asks to delete its key.
	Deletes []bool
	// OnRelease, if set, is called once the columns no longer use borrowed memory.
	OnRelease func()
}

// An Origin leads from a row back to its place in the chunk that it came from.
type Origin struct {
	// Record counts from 0: lines in text, else messages or rows.
	Record uint32
	// Start and End bound the record's bytes, where it has any of its own.
	Start, End uint32
}

const originSize = 12

// Rows returns the number of rows.
func (b *Block) Rows() int { return len(b.Origins) }

// Footprint returns the memory that the block keeps in use.
func (b *Block) Footprint() int {
	size := originSize*cap(b.Origins) + cap(b.Deletes)
	for i := range b.Columns {
		size += b.Columns[i].Footprint() + cap(b.Absences[i].marks)
	}
	return size
}

// Reserve makes room for the block to grow to factor times its size, which
// wastes less memory than growing step by step.
func (b *Block) Reserve(factor float64) {
	b.Origins = reserve(b.Origins, factor)
	for i := range b.Columns {
		b.Columns[i].reserve(factor)
	}
}

// Release returns the block to its schema's pool. The caller must not use it again.
func (b *Block) Release() {
	for i := range b.Columns {
		b.Columns[i].Reset()
		b.Absences[i] = Absences{marks: b.Absences[i].marks[:0]}
	}
	b.Origins, b.Deletes = b.Origins[:0], b.Deletes[:0]
	if b.OnRelease != nil {
		b.OnRelease()
		b.OnRelease = nil
	}
	if b.Footprint() <= largestPooled {
		b.Schema.blocks.Put(b)
	}
}

// largestPooled keeps the room of a huge record from outliving it.
const largestPooled = 32 << 20

// An Absence says why a row has only a placeholder in a column.
type Absence uint8

const (
	// Given means that the row has a value, which may be NULL.
	Given Absence = iota
	// Omitted means that the input lacks the field. An insert stores the column's
	// default, and an update leaves the column alone.
	Omitted
	// Defaulted means that the input has a null that the column cannot hold.
	// Inserts and updates both store the column's default.
	Defaulted
)

// Absences records the rows of one column that have no value.
type Absences struct {
	// Count is the number of such rows.
	Count int
	marks []Absence // may end before the last row
}

// At returns a row's absence.
func (a *Absences) At(row int) Absence {
	if row >= len(a.marks) {
		return Given
	}
	return a.marks[row]
}

// Cover makes room for marks on so many rows, which is cheaper than a row at a
// time. A caller that sets the marks returned must add to Count.
func (a *Absences) Cover(rows int) []Absence {
	a.marks = append(a.marks, make([]Absence, max(rows-len(a.marks), 0))...)
	return a.marks
}

// Set marks a row that had a value as absent.
func (a *Absences) Set(row int, why Absence) {
	if row >= len(a.marks) {
		a.Cover(row + 1)
	}
	a.marks[row] = why
	a.Count++
}

// A Batch is the rows of one insert: blocks of one schema, in a fixed order.
type Batch struct {
	Blocks []*Block
	// Token names the batch to a database that drops repeats. A token must never
	// be used for other rows. Left empty, the sink makes a random one.
	Token string
}

// Rows returns the number of rows.
func (b *Batch) Rows() int {
	rows := 0
	for _, block := range b.Blocks {
		rows += block.Rows()
	}
	return rows
}
