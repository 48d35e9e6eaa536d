package stream

import (
	"errors"
	"fmt"

	"millrace/convert/debezium"
	"millrace/sink"
	"millrace/sources/kafka"
)

// errTableChanged starts a route again with the table as it is now.
var errTableChanged = errors.New("the table has changed")

// A fatalError stops the pipeline, because waiting would not help and going on
// could lose or repeat messages.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func fatalf(format string, args ...any) error { return fatalError{fmt.Errorf(format, args...)} }

// asFatal returns the error that err should stop the pipeline with, or nil if it
// is one to wait out.
func (s *stream) asFatal(err error) error {
	if _, ok := errors.AsType[fatalError](err); ok {
		return err
	}
	for _, incurable := range []error{kafka.ErrUnsupported, sink.ErrNewerFormat, sink.ErrDefinition, debezium.ErrWiderKey} {
		if errors.Is(err, incurable) {
			return err
		}
	}
	if _, ok := errors.AsType[*kafka.ExpiredError](err); ok && !s.SkipExpired {
		return fmt.Errorf(`%w; to go on without them, set on_expired = "skip"`, err)
	}
	if _, ok := errors.AsType[*kafka.BeyondEndError](err); ok {
		return err
	}
	return nil
}

// causeLabel sorts a failure for Observer.Retried.
func causeLabel(err error) string {
	if e, ok := errors.AsType[*sink.Error](err); ok {
		return [...]string{
			sink.Invalid: "invalid", sink.Unavailable: "unavailable", sink.Denied: "denied",
			sink.Missing: "missing", sink.Changed: "changed", sink.Refused: "refused",
		}[e.Cause]
	}
	if kafka.Temporary(err) || errors.Is(err, kafka.ErrFenced) || errors.Is(err, kafka.ErrCommitUnknown) {
		return "kafka"
	}
	return "other"
}
