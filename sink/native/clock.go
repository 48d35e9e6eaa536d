package native

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Where a default such as now() decides a row's partition or shard, a repeat could land
// where its token is not known. So the token carries the time at which it was made, and
// every attempt computes the table's defaults with the clock stopped at that time.

// clocks has, for each way to read the clock, how to get the same from a given instant.
// The call's own arguments and closing bracket follow.
var clocks = map[string]string{
	"now(": "toDateTime(%s", "now64(": "toDateTime64(%s", "UTCTimestamp(": "toDateTime(%s, 'UTC'",
	"today(": "toDate(%s", "yesterday(": "subtractDays(toDate(%s), 1",
	"CURRENT_TIMESTAMP": "toDateTime(%s)", "current_timestamp": "toDateTime(%s)",
	"CURRENT_DATE": "toDate(%s)", "current_date": "toDate(%s)",
}

// stamp returns the part of a new token that holds the server's time.
func (t *Table) stamp(ctx context.Context, h *host) string {
	if !t.stopsClock {
		return ""
	}
	micros, err := site{host: h}.number(ctx, "SELECT toUnixTimestamp64Micro(now64(6))")
	if err != nil {
		micros = time.Now().UnixMicro()
	}
	return strconv.FormatInt(micros, 36) + "@"
}

// stopClock makes the shape's defaults read the token's time, if it has one and a row needs it.
func (s *shape) stopClock(token string) {
	parts := strings.Split(token, "@")
	if len(parts) != 3 {
		return
	}
	micros, err := strconv.ParseInt(parts[1], 36, 64)
	needsClock := func(c column) bool {
		if !slices.ContainsFunc(sqlWord.FindAllString(c.expression, -1), func(word string) bool { return clocks[word] != "" }) {
			return false
		}
		return c.computed() || s.given[slices.IndexFunc(s.table.fields, func(f field) bool { return f.Name == c.Name })] != inAllRows
	}
	if err == nil && slices.ContainsFunc(s.table.columns, needsClock) {
		s.now = fmt.Sprintf("fromUnixTimestamp64Micro(toInt64(%d))", micros)
	}
}

var sqlCall = regexp.MustCompile(quotedSQL + `|\w+(?:\(\)?)?`)

// stopped returns a default's expression with the shape's time in place of the clock.
func (s *shape) stopped(expression string) string {
	if s.now == "" {
		return expression
	}
	return sqlCall.ReplaceAllStringFunc(expression, func(call string) string {
		word, bare := strings.CutSuffix(call, ")")
		if clocks[word] == "" {
			return call
		}
		switch start := fmt.Sprintf(clocks[word], s.now); {
		case call == "now64()":
			return start + ", 3)"
		case bare:
			return start + ")"
		case strings.HasSuffix(word, "("):
			return start + ", "
		default:
			return start
		}
	})
}
