package destination

import (
	"strings"
	"testing"
)

func TestDisplay(t *testing.T) {
	for url, want := range map[string]string{
		"clickhouse://host":                           "clickhouse://host",
		"clickhouse://me:secret@a:9000,[::1]:9001/db": "clickhouse://me@a:9000,[::1]:9001/db",
		"clickhouses://:secret@host/db":               "clickhouses://host/db",
		"postgres://me@host/db?password=secret":       "postgres://me@host/db",
		"postgres:///db?host=/run&password=secret":    "postgres:///db",
		"postgres://me:sec@secret@host/db":            "postgres://me@host/db",
		"postgres://me:secret/x@host/db":              "postgres://...",
		"postgres://me:12?secret@host/db":             "postgres://...",
		"postgres://host/db?password=x@secret":        "postgres://...",
		"clickhouse://me:secret":                      "clickhouse://...",
		"host=db.example.com password=secret user=me": "...",
	} {
		if got := Display(url); got != want {
			t.Errorf("Display(%q) = %q, want %q", url, got, want)
		}
	}
}

func TestUnknownScheme(t *testing.T) {
	db, err := Open(t.Context(), "mysql://me:secret@host/db")
	if db != nil || err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), "clickhouse://") {
		t.Errorf("got %v, %v", db, err)
	}
}
