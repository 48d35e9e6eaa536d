// Package destination opens the database that a URL names. It is the one place
// that knows every sink. The caller closes what it opens.
package destination

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"millrace/sink"
	"millrace/sink/native"
	"millrace/sink/pgcopy"
)

// Open connects to the database that the URL's scheme chooses.
func Open(ctx context.Context, url string) (sink.Database, error) {
	switch scheme, rest, _ := strings.Cut(url, "://"); strings.ToLower(scheme) {
	case "clickhouse", "clickhouses":
		return opened(native.Open(ctx, url))
	case "postgres", "postgresql":
		return opened(pgcopy.Open(ctx, "postgres://"+rest))
	}
	return nil, &sink.Error{Cause: sink.Invalid, Err: errors.New(
		"the destination must be a URL that starts with clickhouse://, clickhouses:// or postgres://")}
}

// opened keeps a nil pointer from becoming a Database that is not nil.
func opened(db sink.Database, err error) (sink.Database, error) {
	if err != nil {
		return nil, err
	}
	return db, nil
}

// wellFormed matches a URL whose parts cannot be mistaken for each other: scheme,
// user, password, hosts with database, options.
var wellFormed = regexp.MustCompile(`^(\w+://)(?:([^:/?#@]*)(?::[^/?#]*)?@)?` +
	`((?:(?:\[[^]@/?]*\]|[^:/?#@,]*)(?::\d+)?,?)*(?:/[^?#@]*)?)(?:\?[^@]*)?$`)

// Display returns the URL for showing to people, without its password or options.
// Of a URL so odd that any part might be the password, it shows only the scheme.
func Display(url string) string {
	parts := wellFormed.FindStringSubmatch(url)
	switch {
	case parts == nil:
		return regexp.MustCompile(`^\w+://`).FindString(url) + "..."
	case parts[2] == "":
		return parts[1] + parts[3]
	}
	return parts[1] + parts[2] + "@" + parts[3]
}
