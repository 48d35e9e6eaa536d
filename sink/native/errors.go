package native

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"millrace/internal/mapped"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

// Server error codes that we act on by name.
const (
	codeTooManyQueries     = 202
	codeTooManyParts       = 252
	codeViolatedConstraint = 469
	codeLoginFailed        = 516
	codeTooManySessions    = 700
)

// causes has the server's error codes that are not sink.Invalid.
var causes = map[int]sink.Cause{
	60: sink.Missing, 81: sink.Missing, 218: sink.Missing, 390: sink.Missing, // table, database, dropped, its definition

	16: sink.Changed, // no such column in table

	192: sink.Denied, 193: sink.Denied, 194: sink.Denied, 195: sink.Denied, // user, password, none given, address
	291: sink.Denied, 497: sink.Denied, codeLoginFailed: sink.Denied, // database, privilege

	3: sink.Unavailable, 32: sink.Unavailable, 33: sink.Unavailable, // input cut short
	40: sink.Unavailable, 271: sink.Unavailable, // corrupted on the way
	74: sink.Unavailable, 75: sink.Unavailable, 76: sink.Unavailable, // file input and output
	243: sink.Unavailable, 425: sink.Unavailable, // disk space, system call
	499: sink.Unavailable, 500: sink.Unavailable, 1000: sink.Unavailable, 1001: sink.Unavailable, // object store, library
	95: sink.Unavailable, 96: sink.Unavailable, 198: sink.Unavailable, // sockets, DNS
	209: sink.Unavailable, 210: sink.Unavailable, 279: sink.Unavailable, // network, a shard's replicas
	159: sink.Unavailable, 473: sink.Unavailable, // time-out, lock
	164: sink.Unavailable, 242: sink.Unavailable, 774: sink.Unavailable, // read-only user, replica, table
	173: sink.Unavailable, 241: sink.Unavailable, 439: sink.Unavailable, // memory, threads
	201: sink.Unavailable, 203: sink.Unavailable, // quota, connections
	codeTooManyQueries: sink.Unavailable, codeTooManySessions: sink.Unavailable,
	745: sink.Unavailable, codeTooManyParts: sink.Unavailable, // overload
	236: sink.Unavailable, 394: sink.Unavailable, 735: sink.Unavailable, // aborted, cancelled
	225: sink.Unavailable, 244: sink.Unavailable, 999: sink.Unavailable, // Keeper
	254: sink.Unavailable, 285: sink.Unavailable, 286: sink.Unavailable, 289: sink.Unavailable, // replicas, quorum
	319: sink.Unavailable, 667: sink.Unavailable, // unknown status of insert, table not ready
}

// lacksClusterDDL reports whether the server has no queue for ON CLUSTER, as when there is no Keeper.
func lacksClusterDDL(err error) bool { return errorCode(err) == 139 || errorCode(err) == 392 }

// cutShort reports whether a code means that input ended early: ours, or a string that a function parses.
func cutShort(code int) bool { return code == 32 || code == 33 }

// errorCode returns the server's error code in err, or 0 if it has none.
func errorCode(err error) int {
	if e, ok := errors.AsType[*wire.Exception](err); ok {
		return e.Code
	}
	return 0
}

// failure describes an error from the server at addr, or from the way there.
func failure(addr string, err error) *sink.Error {
	if e, ok := errors.AsType[*wire.Exception](err); ok {
		e.Message = oneLine(e)
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the server closed the connection")
	} else if is[tls.RecordHeaderError](err) {
		err = fmt.Errorf("%w; name the TLS port, usually 9440, or start the URL with clickhouse://", err)
	}
	return &sink.Error{Cause: causeOf(err), Err: fmt.Errorf("ClickHouse at %s: %w", addr, err)}
}

func causeOf(err error) sink.Cause {
	if e, ok := errors.AsType[*sink.Error](err); ok {
		return e.Cause
	}
	switch {
	case is[*wire.Exception](err):
		return causes[errorCode(err)]
	case is[*wire.SchemaError](err):
		return sink.Changed
	case is[wire.ProtocolError](err), is[tls.RecordHeaderError](err), errors.Is(err, mapped.ErrChanged), errors.Is(err, syscall.EFAULT):
		return sink.Invalid
	case is[*tls.CertificateVerificationError](err), strings.Contains(err.Error(), "remote error: tls:"):
		// crypto/tls has no exported type for a peer's refusal of our certificate.
		return sink.Denied
	}
	return sink.Unavailable
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func oneLine(e *wire.Exception) string {
	message := e.Message
	if e.Code == codeLoginFailed {
		message, _, _ = strings.Cut(message, "\n") // a page of advice follows
	}
	return fmt.Sprintf("%.1000s", strings.Join(strings.Fields(message), " "))
}

func errorf(cause sink.Cause, format string, args ...any) error {
	return &sink.Error{Cause: cause, Err: fmt.Errorf(format, args...)}
}
