package pgcopy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/sink"
)

// readOnly is the code with which a standby refuses to write.
const readOnly = "25006"

// sqlState returns the server's code for an error, or "" if it gave none.
func sqlState(err error) string {
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok {
		return reply.Code
	}
	return ""
}

func failure(cause sink.Cause, format string, args ...any) *sink.Error {
	return &sink.Error{Cause: cause, Err: fmt.Errorf(format, args...)}
}

// classify turns an error of a call made under ctx into the sink's form.
func classify(ctx context.Context, err error) *sink.Error {
	if ctx.Err() != nil {
		return &sink.Error{Cause: sink.Unavailable, Err: ctx.Err()}
	}
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok {
		return &sink.Error{Cause: replyCause(reply), Err: &wordedError{"PostgreSQL: " + replyText(reply), err}}
	}
	cause := sink.Unavailable
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting && !mayConnectLater(err) {
		cause = sink.Invalid
	}
	// There is a line for each attempt, and sslmode=prefer makes two at each host.
	attempts := slices.Compact(strings.Split(err.Error(), "\n\t"))
	return &sink.Error{Cause: cause, Err: &wordedError{"PostgreSQL: " + oneLine(strings.Join(attempts, " ")), err}}
}

// mayConnectLater tells an outage from a fault such as a certificate that does
// not verify.
func mayConnectLater(err error) bool {
	_, network := errors.AsType[net.Error](err)
	// In a failover, no host suits target_session_attrs for a while.
	unsuitable := strings.Contains(err.Error(), "ValidateConnect failed")
	return network || unsuitable || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// A wordedError gives an error a text of one line.
type wordedError struct {
	text string
	err  error
}

func (e *wordedError) Error() string { return e.text }
func (e *wordedError) Unwrap() error { return e.err }

func replyText(reply *pgconn.PgError) string {
	text := fmt.Sprintf("%.400s", reply.Message)
	for _, more := range []string{reply.Detail, reply.Hint} {
		if more != "" {
			// Capped, because a detail can quote the whole row.
			text += fmt.Sprintf("; %.300s", strings.TrimSuffix(more, "."))
		}
	}
	return oneLine(text) + " (SQLSTATE " + reply.Code + ")"
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func class(reply *pgconn.PgError) string { return reply.Code[:min(2, len(reply.Code))] }

func replyCause(reply *pgconn.PgError) sink.Cause {
	switch reply.Code {
	case readOnly, "25P03", "25P04", "55P03", "55006": // or timed out, or locked
		return sink.Unavailable
	case "3D000", "3F000", "42P01":
		if reply.Where == "" { // else a trigger misses it, and our table is there
			return sink.Missing
		}
	case "42501":
		if reply.Routine == "ExecWithCheckOptions" { // a row-level security policy
			return sink.Refused
		}
		return sink.Denied
	case "2200H": // a sequence has run out, which is no fault of the row
		return sink.Invalid
	case "54000": // a value too large for its index
		return sink.Refused
	case "08P01":
		return poolerCause(reply.Message)
	}
	switch class(reply) {
	case "08", "40", "53", "57", "58":
		return sink.Unavailable
	case "28":
		return sink.Denied
	case "22", "23", "27", "44", "P0":
		if reply.SeverityUnlocalized == "ERROR" { // else it is a bad setting in the URL
			return sink.Refused
		}
	}
	// Triggers raise codes of their own, and so do the parsers of extension types.
	if reply.Routine == "exec_stmt_raise" || parameterInContext.MatchString(reply.Where) {
		return sink.Refused
	}
	return sink.Invalid
}

// poolerCause sorts the errors of PgBouncer, which gives them all one code.
func poolerCause(message string) sink.Cause {
	switch {
	case strings.Contains(message, "authentication failed"), strings.Contains(message, "no such user"):
		return sink.Denied
	case strings.Contains(message, "no such database"), strings.HasSuffix(message, "does not exist"):
		return sink.Missing
	case strings.Contains(message, "unsupported startup parameter"):
		return sink.Invalid
	}
	return sink.Unavailable
}
