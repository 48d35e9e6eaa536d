package sink

import "errors"

// A Cause says what can be done about an error.
type Cause uint8

const (
	// Invalid is a request that cannot work as it stands, such as an unknown
	// setting or a column of a type that cannot be written.
	Invalid Cause = iota
	// Unavailable passes with time: the server is down, full, read-only, short of
	// merges or memory, or chose this transaction to end a deadlock.
	Unavailable
	// Denied is a wrong password or a missing privilege.
	Denied
	// Missing is a table or database that does not exist.
	Missing
	// Changed means that the table no longer has the batch's schema.
	Changed
	// Refused means that the server will not take some row. Table.Sift finds it.
	Refused
)

// ErrDefinition means that a row makes a part of the table's definition fail, such as a
// view, too late for the row to be set aside. Only a change to the definition helps.
var ErrDefinition = errors.New("the table's definition fails on a row")

// An Error is a failure of a database call. Its text is one line, with no password.
type Error struct {
	Cause Cause
	// InDoubt says that some or all of the rows may have been stored. A retry is
	// then safe only with the same token, on a table that drops repeats.
	InDoubt bool
	Err     error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// CauseOf returns the cause of err, or Invalid if it is not an *Error.
func CauseOf(err error) Cause {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Cause
	}
	return Invalid
}

// InDoubt reports whether the call that failed with err may have stored rows.
func InDoubt(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.InDoubt
}
