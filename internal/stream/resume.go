package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"millrace/internal/clock"
	"millrace/sources/kafka"
)

// resume replays the intents anchored in the partitions, and then waits for
// those anchored elsewhere. In that order, two members cannot wait for each other.
func (d *intents) resume(ctx context.Context, partitions []kafka.TopicPartition) (offsets, error) {
	if err := d.backup.open(ctx, partitions); err != nil {
		return nil, err
	}
	notes, err := d.backup.readNotes(ctx, partitions)
	if err == nil && !disabled("replay") {
		notes, err = d.finishPending(ctx, partitions, notes)
	}
	if err != nil {
		return nil, err
	}
	// This gives Kafka back what it had forgotten. It also proves that the member was
	// still the owner when it chose the versions with which it outranks earlier owners.
	next := offsetsOf(notes)
	d.backup.takeOver(partitions)
	if err := d.move(ctx, known(next)); err != nil {
		return nil, err
	}
	return next, d.backup.recorder.flush(ctx)
}

// finishPending returns the partitions' notes once no intent holds any of them.
func (d *intents) finishPending(ctx context.Context, partitions []kafka.TopicPartition, notes notes) (notes, error) {
	for _, p := range partitions {
		if in := notes[p].intent; in != nil {
			if err := d.replay(ctx, in, unsettled); err != nil {
				return nil, err
			}
		}
	}
	waiting, cancel := until(ctx, d.stopping)
	defer cancel()
	for began := time.Now(); ; _ = clock.Sleep(waiting, pollInterval) {
		pending, err := d.pendingAmong(waiting, notes)
		if err != nil {
			return nil, err
		}
		// Read after the anchors, a sibling shows the outcome of an intent that they lacked.
		if notes, err = d.backup.readNotes(waiting, partitions); err != nil || pending == nil {
			return notes, err
		}
		if time.Since(began) > finishTimeout {
			return nil, fmt.Errorf("batch %s must first be finished by the member that reads %v", pending.ID, pending.Ranges[0].TopicPartition)
		}
		if waiting.Err() != nil {
			return nil, errors.New("stopped while waiting for another member")
		}
	}
}

// pendingAmong returns an intent that one of the notes names and whose anchor
// still carries it, or nil.
func (d *intents) pendingAmong(ctx context.Context, notes notes) (*intent, error) {
	named, seen := map[string]bool{}, map[kafka.TopicPartition]bool{}
	var anchors []kafka.TopicPartition
	for _, n := range notes {
		if n.id == "" {
			continue
		}
		if named[n.id] = true; !seen[n.anchor] {
			anchors, seen[n.anchor] = append(anchors, n.anchor), true
		}
	}
	current, err := d.backup.readNotes(ctx, anchors)
	for _, n := range current {
		if n.intent != nil && named[n.id] {
			return n.intent, nil
		}
	}
	return nil, err
}
