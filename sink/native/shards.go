package native

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	"millrace/batch"
	"millrace/internal/mapped"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

// insertSharded stores the rows of a Distributed table on its shards.
func (t *Table) insertSharded(ctx context.Context, whole *shape, token string) error {
	d := t.distribution
	if d.checked {
		// One shard would store its rows while another refused.
		early, _, err := t.sieves(ctx)
		if err == nil {
			err = early.refusal(ctx, whole)
		}
		if err != nil {
			return err
		}
	}
	var owners [][]int
	if d.direct != nil || d.keys != nil && isRandom(d.key) {
		owners = d.assign(whole.blocks, token)
	}
	if owners == nil {
		return t.onHostsFor(ctx, token, func(h *host) error { return h.insert(ctx, t.name, whole, token) })
	}
	errs := make([]error, len(d.shards))
	var running sync.WaitGroup
	for i := range d.shards {
		running.Go(func() {
			errs[i] = mapped.Guard(func() error { return t.insertShard(ctx, whole, owners, i, token) })
		})
	}
	running.Wait()
	return joinShardErrors(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, errNoRows) }))
}

// assign returns the shard of each row of each block, or nil if only the server can tell.
func (d *distribution) assign(blocks []*batch.Block, token string) (owners [][]int) {
	var ends []uint64 // of each shard's slots
	var slots uint64
	for _, s := range d.shards {
		slots += uint64(s.weight)
		ends = append(ends, slots)
	}
	var keys []uint64
	for _, block := range blocks {
		keys = slices.Grow(keys[:0], block.Rows())[:block.Rows()]
		if slots == 0 || !d.keys(block, token, keys) {
			return nil
		}
		owner := make([]int, len(keys))
		for row, key := range keys {
			owner[row], _ = slices.BinarySearch(ends, key%slots+1)
		}
		owners = append(owners, owner)
	}
	return owners
}

var errNoRows = errors.New("no rows for this shard")

func (t *Table) insertShard(ctx context.Context, whole *shape, owners [][]int, number int, token string) error {
	var blocks []*batch.Block
	var keep []bool
	for i, block := range whole.blocks {
		keep = keep[:0]
		for _, owner := range owners[i] {
			keep = append(keep, owner == number)
		}
		if slices.Contains(keep, false) {
			block = block.Select(keep)
			defer block.Release()
		}
		blocks = append(blocks, block)
	}
	// The batch decides the form of the statement, as it does through the Distributed table.
	part := whole.withBlocks(blocks)
	if part.rows == 0 {
		return errNoRows
	}
	d := t.distribution
	if isRandom(d.key) {
		token += "-shard" + strconv.Itoa(number+1) // the table's own views get each shard's rows in turn
	}
	if d.direct != nil {
		return tryEach(ctx, d.direct[number], func(h *host) error { return h.insert(ctx, d.local, part, token) })
	}
	return t.onHostsFor(ctx, token, func(h *host) error {
		return h.insert(ctx, t.name, part, token, wire.Setting{Name: "insert_shard_id", Value: strconv.Itoa(number + 1), Important: true})
	})
}

// joinShardErrors returns the first failure, in doubt if any shard may have stored rows.
func joinShardErrors(errs []error) error {
	first := cmp.Or(errs...)
	if first == nil {
		return nil
	}
	stored := slices.ContainsFunc(errs, func(err error) bool { return err == nil || sink.InDoubt(err) })
	return &sink.Error{Cause: sink.CauseOf(first), InDoubt: stored, Err: first}
}
