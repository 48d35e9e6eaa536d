package native

import (
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"regexp"
	"strconv"

	"millrace/sink/native/internal/wire"
)

// query returns a statement with the URL's trace context, which reports to the log.
func (c *config) query(ctx context.Context, sql string, settings []wire.Setting) wire.Query {
	// A statement for a very wide table can pass the server's limits.
	if size := strconv.Itoa(2 * len(sql)); len(sql) > 64<<10 {
		settings = append(settings, wire.Setting{Name: "max_query_size", Value: size}, wire.Setting{Name: "max_ast_elements", Value: size})
	}
	return wire.Query{SQL: sql, Settings: settings, Trace: c.trace, Observer: logger{ctx}}
}

// A logger passes what the server says while it works to the default slog logger.
// The URL's send_logs_level and send_profile_events say how much that is.
type logger struct{ ctx context.Context }

func (l logger) Log(priority int, source, text string) {
	const serverError, serverWarning = 3, 4
	level := slog.LevelInfo // the user asked for it
	if priority <= serverError {
		level = slog.LevelError
	} else if priority == serverWarning {
		level = slog.LevelWarn
	}
	slog.Log(l.ctx, level, "ClickHouse log", "source", source, "text", text)
}

func (l logger) Progress(rows, bytes uint64) {
	if rows > 0 {
		slog.DebugContext(l.ctx, "ClickHouse progress", "rows_written", rows, "bytes_written", bytes)
	}
}

func (l logger) Event(name string, count int64) {
	slog.InfoContext(l.ctx, "ClickHouse profile event", "name", name, "count", count)
}

var traceparent = regexp.MustCompile(`^00-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})$`)

func parseTrace(parent, state string) (*wire.Trace, error) {
	parts := traceparent.FindStringSubmatch(parent)
	if parts == nil {
		return nil, errors.New("must be a W3C traceparent such as 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
	}
	raw, err := hex.DecodeString(parts[1] + parts[2] + parts[3])
	return &wire.Trace{TraceID: [16]byte(raw), SpanID: [8]byte(raw[16:]), Flags: raw[24], State: state}, err
}
