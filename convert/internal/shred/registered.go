package shred

import (
	"errors"
	"fmt"
	"sync"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/kernel"
	"millrace/sources"
	"millrace/sources/registry"
)

// MaxSchemas bounds the schemas that are kept compiled. Those past it start the count again.
const MaxSchemas = 256

// Registered is the format of messages that name their schema in a registry.
type Registered struct {
	Client *registry.Client
	// Type is the registry's word for the format, and Parse reads its schemas.
	Type  string
	Parse func(*registry.Schema) (Schema, error)
	// Indexed says that the choice of a record's type follows the ID even in a header.
	Indexed bool

	mu     sync.Mutex
	parsed map[registry.ID]func() (Schema, error)
}

// Compile implements convert.TypedFormat.
func (r *Registered) Compile(schema *batch.Schema, options convert.Options) (func() convert.MessageDecoder, error) {
	options.Evolving = true
	return Format(r.NewFinder).Compile(schema, options)
}

// Fields implements convert.TypedFormat.
func (r *Registered) Fields(messages *sources.Messages) ([]batch.Field, error) {
	return Format(r.NewFinder).Fields(messages)
}

// NewFinder is the Format of these messages.
func (r *Registered) NewFinder(m *convert.Mapping) (Finder, error) {
	return &registryFinder{Registered: r, mapping: m}, nil
}

// schema fails with a reject only for a reason that will be the same next time.
func (r *Registered) schema(id registry.ID) (Schema, error) {
	found, err := r.Client.Schema(id)
	if errors.Is(err, registry.ErrUnknown) {
		problem := fmt.Sprintf("the registry has no schema %v", id)
		return nil, &convert.Reject{Reason: kernel.Syntax, Problem: problem, Fix: "check which registry the producer uses"}
	}
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	parse := r.parsed[id]
	if parse == nil {
		if r.parsed == nil || len(r.parsed) == MaxSchemas {
			r.parsed = map[registry.ID]func() (Schema, error){}
		}
		parse = sync.OnceValues(func() (Schema, error) { return r.parse(id, found) })
		r.parsed[id] = parse
	}
	r.mu.Unlock()
	return parse()
}

func (r *Registered) parse(id registry.ID, found *registry.Schema) (Schema, error) {
	if found.Type != r.Type {
		problem := fmt.Sprintf("schema %v is of the type %.20s, not %s", id, found.Type, r.Type)
		return nil, &convert.Reject{Reason: kernel.Syntax, Problem: problem, Fix: "check the pipeline's format"}
	}
	schema, err := r.Parse(found)
	if err != nil {
		return nil, &convert.Reject{Reason: kernel.Syntax, Problem: fmt.Sprintf("schema %v cannot be used: %.500v", id, err), Fix: "correct the schema"}
	}
	return schema, nil
}

type registryFinder struct {
	*Registered
	mapping *convert.Mapping
	known   map[use]*Layouts
	lastUse use
	last    *Layouts
}

type use struct {
	id    registry.ID
	isKey bool
}

var notFramed = &convert.Reject{
	Reason: kernel.Syntax, Problem: "the message does not start with a registry's schema ID", Fix: "write it with a registry's serializer, or name a schema file",
}

func (f *registryFinder) Find(messages *sources.Messages, message *sources.Message) (*Layout, int, error) {
	span, headerName := message.Value, registry.ValueHeader
	if message.NullValue {
		span, headerName = message.Key, registry.KeyHeader
	}
	framing, inHeader := span.Of(messages.Data), false
	for _, header := range messages.Headers[message.FirstHeader:message.EndHeader] {
		if string(header.Name.Of(messages.Data)) == headerName {
			framing, inHeader = header.Value.Of(messages.Data), true
		}
	}
	id, rest, ok := registry.CutID(framing)
	switch {
	case !ok && message.NullValue:
		return nil, 0, nil
	case !ok:
		return nil, 0, notFramed
	}
	layouts, err := f.layoutsOf(use{id, message.NullValue})
	if err != nil {
		return nil, 0, err
	}
	if inHeader && f.Indexed {
		l, _, err := layouts.Find(rest)
		return l, int(span.Start), err
	}
	if inHeader {
		rest = span.Of(messages.Data)
	}
	l, size, err := layouts.Find(rest)
	return l, int(span.End) - len(rest) + size, err
}

func (f *registryFinder) layoutsOf(u use) (*Layouts, error) {
	if u == f.lastUse && f.last != nil {
		return f.last, nil
	}
	layouts := f.known[u]
	if layouts == nil {
		schema, err := f.schema(u.id)
		if err != nil {
			return nil, err
		}
		if layouts = (&Layouts{Schema: schema, Mapping: f.mapping, Name: ValueName}); u.isKey {
			layouts.Name = keyName(f.mapping)
		}
		if f.known == nil || len(f.known) == MaxSchemas {
			f.known = map[use]*Layouts{}
		}
		f.known[u] = layouts
	}
	f.lastUse, f.last = u, layouts
	return layouts, nil
}
