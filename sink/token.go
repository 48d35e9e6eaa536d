package sink

import (
	"context"
	"crypto/rand"
)

// A Router is a table on several servers that may not remember each other's tokens.
type Router interface {
	// Route returns a prefix that ties a token to a server that can take rows now, and
	// to whatever else must be the same in every attempt.
	Route(ctx context.Context) string
}

// NewToken returns a random token for a batch of the table, of at most 48 letters,
// digits and @. Whoever later inserts under it, or under it with a suffix, reaches
// a server that remembers the earlier attempts.
func NewToken(ctx context.Context, table Table) string {
	if router, ok := table.(Router); ok {
		return router.Route(ctx) + rand.Text()
	}
	return rand.Text()
}
