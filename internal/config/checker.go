package config

import (
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A checker converts the values of one section and gathers their problems.
// A key that was left out converts to the zero value.
type checker struct {
	where    string
	problems *[]error
}

func (c checker) within(section string) checker {
	c.where += ": " + section
	return c
}

func (c checker) fail(key, format string, args ...any) {
	*c.problems = append(*c.problems, fmt.Errorf("%s: %s: %s", c.where, key, fmt.Sprintf(format, args...)))
}

func (c checker) require(key, value string) string {
	if value == "" {
		c.fail(key, "is required")
	}
	return value
}

// onlyWith refuses a key that would have no effect.
func (c checker) onlyWith(key string, given bool, condition string, holds bool) {
	if given && !holds {
		c.fail(key, "applies only with %s", condition)
	}
}

func (c checker) count(key string, n int) int {
	if n < 0 {
		c.fail(key, "must not be negative")
	}
	return n
}

func (c checker) duration(key, text string) time.Duration {
	d, err := time.ParseDuration(text)
	if text != "" && (err != nil || d <= 0 || d > 24*time.Hour) {
		c.fail(key, `%q is not a duration of up to a day, such as "500ms" or "30s"`, text)
	}
	return d
}

func (c checker) size(key, text string) int64 {
	n, err := humanize.ParseBytes(text)
	if text != "" && (err != nil || n == 0 || n > math.MaxInt64) {
		c.fail(key, `%q is not a size such as "64MiB"`, text)
		return 0
	}
	return int64(n)
}

func (c checker) address(key, text string) {
	_, port, _ := net.SplitHostPort(text)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(text, "/@") {
		c.fail(key, "must be host:port, with no scheme or user")
	}
}

func (c checker) oneOf(key, text string, allowed ...string) string {
	if text != "" && !slices.Contains(allowed, text) {
		c.fail(key, "%q is not one of %s", text, strings.Join(allowed, ", "))
	}
	return text
}

func choose[T any](c checker, key, text string, choices map[string]T) T {
	return choices[c.oneOf(key, text, slices.Sorted(maps.Keys(choices))...)]
}
