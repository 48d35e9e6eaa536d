package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"

	kafkago "github.com/segmentio/kafka-go"
)

var (
	// ErrFenced means that a commit was refused because its generation is over.
	// Another member may own the partitions now. Join again.
	ErrFenced = errors.New("this member's generation of the consumer group is over")

	// ErrCommitUnknown means that a commit may have been stored, or may be yet.
	// Join again, which fences it, and read the offsets back.
	ErrCommitUnknown = errors.New("the outcome of the offset commit is unknown")

	// ErrCorrupt marks bytes from a broker that fail their checksum or do not parse.
	ErrCorrupt = errors.New("corrupt data from Kafka")

	// ErrUnsupported marks well-formed data that this package cannot read.
	ErrUnsupported = errors.New("unsupported data in Kafka")

	errNoAnswer = errors.New("no answer")
)

// A BrokerError is a failure to reach a broker, to log in, or to hear its reply.
type BrokerError struct {
	Address string
	Err     error
	sent    bool // the request may have reached the broker
}

func (e *BrokerError) Error() string {
	hint := ""
	if errors.Is(e.Err, io.EOF) || errors.Is(e.Err, io.ErrUnexpectedEOF) {
		hint = "; if it always hangs up, check whether this listener needs TLS or SASL"
	}
	return fmt.Sprintf("Kafka broker %s: %v%s", e.Address, e.Err, hint)
}

func (e *BrokerError) Unwrap() error { return e.Err }

// A MissingTopicError names a topic that does not exist, or a pattern that
// matches none. Topics are never created.
type MissingTopicError struct{ Topic, Pattern string }

func (e *MissingTopicError) Error() string {
	if e.Pattern != "" {
		return fmt.Sprintf("no Kafka topic matches the pattern %q", e.Pattern)
	}
	return fmt.Sprintf("Kafka topic %q does not exist; create it or correct the name", e.Topic)
}

// An ExpiredError reports that the offsets [Offset, Earliest) were deleted
// before they were read.
type ExpiredError struct {
	TopicPartition
	Offset, Earliest int64
}

func (e *ExpiredError) Error() string {
	return fmt.Sprintf("%v: offsets %d to %d (%d in all) were deleted from Kafka before they were read",
		e.TopicPartition, e.Offset, e.Earliest-1, e.Earliest-e.Offset)
}

// A BeyondEndError reports an offset that its partition has not reached.
type BeyondEndError struct {
	TopicPartition
	Offset, High int64
}

func (e *BeyondEndError) Error() string {
	return fmt.Sprintf("%v: offset %d is past the end, %d; the topic was recreated or lost data, so reset the group's offsets",
		e.TopicPartition, e.Offset, e.High)
}

// codeError turns a reply's error code into an error, or nil.
func codeError(code int16) error {
	if code == 0 {
		return nil
	}
	return kafkago.Error(code)
}

// passing reports whether asking again in a moment is likely to work.
func passing(err error) bool {
	if broker, ok := errors.AsType[*BrokerError](err); ok {
		return broker.sent
	}
	code, ok := errors.AsType[kafkago.Error](err)
	return ok && (code.Temporary() || code == kafkago.ReplicaNotAvailable)
}

// Temporary reports whether err is a broker that cannot be reached or a cluster
// that is rearranging itself: trouble that ends without a change on our side.
// Refused credentials, missing rights and missing topics are not temporary.
func Temporary(err error) bool {
	if errors.Is(err, ErrFenced) || errors.Is(err, ErrCommitUnknown) {
		return true
	}
	if _, ok := errors.AsType[*BrokerError](err); ok {
		_, refused := errors.AsType[kafkago.Error](err)
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return !refused && !untrusted && !errors.Is(err, ErrUnsupported)
	}
	return passing(err)
}
