package cast

import (
	"errors"
	"fmt"
	"runtime/debug"

	"millrace/internal/mapped"
)

// A refusal is the cause of a panic that Guard returns as it stands.
type refusal struct{ error }

// Refuse abandons the work of the nearest Guard.
func Refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

// Guard runs work, which reads data of a format that nothing has checked. Such
// code leaves bounds to the language, so that a panic means damaged data.
func Guard(format string, work func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		failure, _ := cause.(error)
		if own, refused := errors.AsType[refusal](failure); refused {
			err = own.error
		} else if mapped.IsFault(cause) {
			err = mapped.ErrChanged
		} else if cause != nil {
			err = fmt.Errorf("the %s data is damaged (%.300s); fetch or write it again", format, fmt.Sprint(cause))
		}
	}()
	work()
	return nil
}

// Must abandons the work of the nearest Guard as damaged, if there is an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
