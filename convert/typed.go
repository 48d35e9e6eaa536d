package convert

import "millrace/batch"

// A TypedFile is a file that states the types of its fields. One goroutine
// uses it at a time, and the runs that it hands out are independent.
type TypedFile interface {
	// Names returns the names of the fields.
	Names() []string
	// Columns describes a table for the fields. It may read the file's first rows,
	// which Next then does not return.
	Columns() ([]batch.Field, error)
	// Bind chooses the table to convert to, before the first Next.
	Bind(m *Mapping) error
	// Next returns up to that many rows, or io.EOF. It returns fewer where the file
	// has a boundary and, unless exact, where they would be large. It returns more
	// only to finish a block that cannot be divided, which no earlier run can have done.
	Next(rows int, exact bool) (Run, error)
	// Close is called once every run is released.
	Close()
}

// A Run is some consecutive rows of a TypedFile.
type Run interface {
	Rows() int
	// Hash digests what decides the rows.
	Hash() (uint64, error)
	// Matches reports whether the rows are those that once had a hash, even if
	// they were then bound to other columns.
	Matches(hash uint64) (bool, error)
	// Decode converts the rows, which Origin.Record and Result.Lines count. The block
	// may borrow from the run. If keep is set, AppendJSON can be called until Release.
	Decode(keep bool) (Result, error)
	// AppendJSON appends one row as an object.
	AppendJSON(dst []byte, row int) []byte
	// Held returns the memory that a decoded run keeps.
	Held() int
	Release()
}
