package native

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"
	"strings"

	"millrace/sink"
)

// A repeat is dropped only by a server that remembers the token, so all attempts at a
// batch must reach the same memory of tokens, even attempts by another process. The
// token itself says which: it starts with a mark of the host first chosen for it, and
// a mark of that host's memory, by which replicas are known while that host is down.
const hostMarkSize, memoryMarkSize = 4, 5

func mark(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:size])
}

// Route returns the prefix that ties a token to a host that can take rows now. See sink.NewToken.
func (t *Table) Route(ctx context.Context) string {
	chosen := t.db.hosts[0]
	t.learned.Lock()
	if slices.Contains(t.db.hosts, t.learned.home) {
		chosen = t.learned.home
	}
	t.learned.Unlock()
	if len(t.db.hosts) > 1 {
		// If none can, the insert says why.
		_ = tryEach(ctx, t.db.hosts, func(h *host) error {
			err := t.checkWritable(ctx, h)
			if err == nil {
				chosen = h
			}
			return err
		})
	}
	stamp := t.stamp(ctx, chosen)
	t.learned.Lock()
	defer t.learned.Unlock()
	return mark(chosen.addr, hostMarkSize) + mark(cmp.Or(t.learned.memories[chosen], chosen.addr), memoryMarkSize) + "@" + stamp
}

func (t *Table) checkWritable(ctx context.Context, h *host) error {
	definitions, err := site{host: h}.define(ctx, t.name)
	if err != nil {
		return err
	}
	d := definitions[0]
	writable := d.engine != "" && !strings.Contains(d.engineFull, " table_readonly = 1")
	if d.replicated() {
		// A user who may not ask finds out by inserting.
		readOnly, _ := d.site.number(ctx, "SELECT is_readonly FROM system.replicas"+t.name.where("table"))
		writable = readOnly == 0
	}
	if !writable {
		h.markFailed()
		return errorf(sink.Unavailable, "ClickHouse at %s: table %s is missing or read-only", h.addr, t.name)
	}
	memory, err := t.memoryOf(ctx, h)
	t.learned.Lock()
	home := t.learned.home
	t.learned.Unlock()
	if err != nil || home == nil || t.distribution != nil {
		return err
	}
	// Bookkeeping is checked against the table at its home, so the rows must be there.
	if atHome, err := t.memoryOf(ctx, home); err != nil || atHome != memory {
		return errorf(sink.Unavailable, "ClickHouse at %s is no replica of %s", h.addr, home.addr)
	}
	return nil
}

// onHostsFor calls try with the hosts that remember the token, until one is available.
func (t *Table) onHostsFor(ctx context.Context, token string, try func(*host) error) error {
	hosts := t.db.hosts
	if len(hosts) == 1 {
		return try(hosts[0])
	}
	origin, memoryMark := hosts[0], ""
	if prefix, _, ok := strings.Cut(token, "@"); ok && len(prefix) == hostMarkSize+memoryMarkSize {
		origin, memoryMark = nil, prefix[hostMarkSize:]
		if i := slices.IndexFunc(hosts, func(h *host) bool { return strings.HasPrefix(prefix, mark(h.addr, hostMarkSize)) }); i >= 0 {
			origin, hosts = hosts[i], slices.Concat(hosts[i:], hosts[:i])
		}
	}
	return tryEach(ctx, hosts, func(h *host) error {
		if h == origin {
			return try(h)
		}
		memory, err := t.memoryOf(ctx, h)
		if err != nil {
			return &sink.Error{Cause: sink.Unavailable, Err: err}
		}
		if mark(memory, memoryMarkSize) == memoryMark {
			return try(h)
		}
		if origin == nil {
			return errorf(sink.Unavailable, "the batch was first sent to a host that is not in the URL, and %s would not know a repeat of it: add that host again", h.addr)
		}
		if first, err := t.memoryOf(ctx, origin); err != nil || first != memory {
			return errorf(sink.Unavailable, "the batch waits for %s, because %s may not know a repeat of it", origin.addr, h.addr)
		}
		return try(h)
	})
}

// memoryOf names the memory of tokens that the table's rows meet through a host.
func (t *Table) memoryOf(ctx context.Context, h *host) (string, error) {
	t.learned.Lock()
	memory, known := t.learned.memories[h]
	t.learned.Unlock()
	if known || len(t.db.hosts) == 1 {
		return memory, nil
	}
	reached, err := site{host: h}.reach(ctx, t.name)
	if err != nil {
		return "", err
	}
	var names []string
	for _, d := range reached {
		name, err := d.memory(ctx)
		if err != nil && sink.CauseOf(err) != sink.Denied {
			return "", err
		} else if err != nil {
			name = h.addr // what we may not see, we take not to be shared
		}
		names = append(names, name)
	}
	slices.Sort(names)
	memory = strings.Join(slices.Compact(names), "\n")
	t.learned.Lock()
	defer t.learned.Unlock()
	t.learned.memories[h] = memory
	return memory, nil
}

// memory names where one table keeps its tokens, in the same words from every host that shares it.
func (d definition) memory(ctx context.Context) (string, error) {
	var sql string
	switch target, distributed := d.distributed(); {
	case d.site.cluster != "":
		return "", nil // named by the Distributed table that leads here
	case distributed:
		shards, err := d.site.host.shards(ctx, target.cluster)
		return fmt.Sprint(target.local, target.key, layoutOf(shards, d.site.host)), err
	case d.passesOn():
		return "", nil
	case !d.replicated():
		return d.site.host.addr, nil
	case strings.HasPrefix(d.engine, "Shared"):
		sql = "SELECT uuid FROM system.tables" + d.name.where("name")
	default:
		sql = "SELECT zookeeper_path FROM system.replicas" + d.name.where("table")
	}
	rows, err := d.site.host.query(ctx, sql)
	if err != nil || len(rows) == 0 {
		return d.site.host.addr, err
	}
	return rows[0][0], nil
}
