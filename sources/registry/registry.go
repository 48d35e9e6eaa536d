// Package registry reads schemas from a registry that has Confluent's REST API.
// It knows nothing of what is in them.
//
// A Client is safe for concurrent use. The schemas that it returns are shared,
// and must not be changed.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// An ID names a schema for good, by Number or else by GUID.
type ID struct {
	Number int32
	GUID   [16]byte
}

func (id ID) String() string {
	if g := id.GUID; id.Number == 0 {
		return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
	}
	return strconv.Itoa(int(id.Number))
}

func (id ID) path() string {
	if id.Number == 0 {
		return "/schemas/guids/" + id.String()
	}
	return "/schemas/ids/" + id.String()
}

// A Schema is the text of a schema and of all that it refers to.
type Schema struct {
	// Type is AVRO, PROTOBUF or JSON.
	Type string
	Text string
	// References has each one after those that it refers to itself.
	References []Reference
}

// A Reference is a schema that another needs, under the name that the other uses.
type Reference struct{ Name, Text string }

// ErrUnknown is the registry's word that it has no schema of some ID. It is
// returned only if Config.TrustUnknown is set.
var ErrUnknown = errors.New("the registry has no such schema")

const (
	// fetchTimeout bounds the requests for one schema and its references.
	fetchTimeout = time.Minute
	// unknownFor is how long an ID is taken to stay unknown.
	unknownFor    = time.Minute
	maxCached     = 4096
	maxReferences = 1000
)

// A Client asks for each schema once.
type Client struct {
	transport
	fetches singleflight.Group
	mu      sync.Mutex
	cache   map[ID]cached
}

type cached struct {
	schema *Schema // nil if the ID was unknown
	asked  time.Time
}

// New checks the config, and asks the registry nothing.
func New(config Config) (*Client, error) {
	t, err := newTransport(config)
	return &Client{transport: t}, err
}

// Schema returns the schema of an ID. Any error but ErrUnknown is the fault of
// the registry or of the way to it, and may pass.
func (c *Client) Schema(id ID) (*Schema, error) {
	c.mu.Lock()
	entry := c.cache[id]
	c.mu.Unlock()
	switch {
	case entry.schema != nil:
		return entry.schema, nil
	case time.Since(entry.asked) < unknownFor:
		return nil, ErrUnknown
	}
	found, err, _ := c.fetches.Do(id.String(), func() (any, error) {
		schema, err := c.fetch(id)
		if err == nil || errors.Is(err, ErrUnknown) {
			c.remember(id, schema)
		}
		return schema, err
	})
	if err != nil {
		return nil, fmt.Errorf("schema registry: schema %v: %w", id, err)
	}
	return found.(*Schema), nil
}

func (c *Client) remember(id ID, schema *Schema) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cache == nil || len(c.cache) == maxCached {
		c.cache = map[ID]cached{}
	}
	c.cache[id] = cached{schema, time.Now()}
}

// A document is the registry's description of a schema.
type document struct {
	Type       string `json:"schemaType"`
	Text       string `json:"schema"`
	References []link `json:"references"`
}

type link struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

func (c *Client) fetch(id ID) (*Schema, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	found, err := c.get(ctx, id.path())
	const schemaNotFound = 40403
	if refusal, ok := errors.AsType[*refusal](err); ok && refusal.Code == schemaNotFound {
		if c.TrustUnknown {
			return nil, ErrUnknown
		}
		// It may be the wrong registry, or one that is still catching up.
		return nil, fmt.Errorf(`%w; check that the producers use this registry or, to reject such messages, set on_unknown_id = "reject"`, err)
	}
	if err != nil {
		return nil, err
	}
	schema := &Schema{Type: cmp.Or(found.Type, "AVRO"), Text: found.Text}
	return schema, c.addReferences(ctx, schema, found.References, map[link]bool{})
}

func (c *Client) addReferences(ctx context.Context, schema *Schema, links []link, seen map[link]bool) error {
	for _, to := range links {
		if seen[to] {
			continue
		}
		if seen[to] = true; len(seen) > maxReferences {
			return fmt.Errorf("it has more than %d references", maxReferences)
		}
		// Messages outlive the soft deletion of what their schema refers to.
		found, err := c.get(ctx, fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(to.Subject), to.Version))
		if err != nil {
			return fmt.Errorf("its reference %q: %w", to.Name, err)
		}
		if err := c.addReferences(ctx, schema, found.References, seen); err != nil {
			return err
		}
		schema.References = append(schema.References, Reference{to.Name, found.Text})
	}
	return nil
}
