package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"
	"github.com/segmentio/kafka-go/protocol/offsetcommit"
	"github.com/segmentio/kafka-go/protocol/offsetfetch"
)

const (
	// NoOffset is the committed offset of a partition that has none.
	NoOffset = -1
	// MaxMetadataBytes is what a broker allows in a Commit's Metadata by default.
	MaxMetadataBytes = 4096
)

// A Commit is what a group stores for one partition.
type Commit struct {
	// Offset is the next one to read.
	Offset int64
	// Metadata must be UTF-8.
	Metadata string
}

// askCoordinator sends a request to the broker that runs a group. check
// extracts the reply's error. After any error the broker is looked up again.
func askCoordinator[R protocol.Message](ctx context.Context, c *Client, group string, request protocol.Message, timeout time.Duration, check func(R) error) (reply R, err error) {
	address, err := c.coordinator(ctx, group)
	if err != nil {
		return reply, err
	}
	if reply, err = ask[R](ctx, c, address, request, timeout); err == nil {
		err = check(reply)
	}
	if err != nil {
		c.mu.Lock()
		delete(c.coordinators, group)
		c.mu.Unlock()
	}
	return reply, err
}

func (c *Client) coordinator(ctx context.Context, group string) (string, error) {
	c.mu.Lock()
	address := c.coordinators[group]
	c.mu.Unlock()
	if address != "" {
		return address, nil
	}
	reply, err := askAny[*findcoordinator.Response](ctx, c, &findcoordinator.Request{Key: group})
	if err == nil {
		err = codeError(reply.ErrorCode)
	}
	if err != nil {
		return "", err
	}
	address = hostPort(reply.Host, reply.Port)
	c.mu.Lock()
	c.coordinators[group] = address
	c.mu.Unlock()
	return address, nil
}

// Committed returns what a group has stored for each partition, with NoOffset
// where there is nothing. The caller need not be a member.
func (c *Client) Committed(ctx context.Context, group string, partitions []TopicPartition) (map[TopicPartition]Commit, error) {
	commits := make(map[TopicPartition]Commit, len(partitions))
	if len(partitions) == 0 {
		return commits, nil
	}
	request := &offsetfetch.Request{GroupID: group}
	for topic, numbers := range byTopic(partitions) {
		request.Topics = append(request.Topics, offsetfetch.RequestTopic{Name: topic, PartitionIndexes: numbers})
	}
	collect := func(reply *offsetfetch.Response) error {
		if code := kafkago.Error(reply.ErrorCode); code == kafkago.GroupIdNotFound {
			for _, p := range partitions {
				commits[p] = Commit{Offset: NoOffset}
			}
			return nil
		} else if code != 0 {
			return code
		}
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				partition := TopicPartition{t.Name, p.PartitionIndex}
				if err := codeError(p.ErrorCode); err != nil {
					return fmt.Errorf("%v: %w", partition, err)
				}
				commits[partition] = Commit{Offset: p.CommittedOffset, Metadata: p.Metadata}
			}
		}
		return allAnswered(partitions, commits)
	}
	if _, err := persist(ctx, func() (*offsetfetch.Response, error) {
		return askCoordinator(ctx, c, group, request, requestTimeout, collect)
	}); err != nil {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", group, err)
	}
	return commits, nil
}

// Commit stores offsets and their metadata, unless the group has moved on to a
// later generation. It still works after Done, until the rebalance completes,
// and for partitions of other members. Calls are sent one at a time.
//
// An error is ErrFenced, ErrCommitUnknown or a plain refusal. In each case some
// partitions may have been stored and not others, so any error ends the
// generation and every later Commit on it is ErrFenced.
func (g *Generation) Commit(ctx context.Context, commits map[TopicPartition]Commit) error {
	g.committing.Lock()
	defer g.committing.Unlock()
	if g.fenced.Load() {
		return ErrFenced
	}
	if len(commits) == 0 {
		return nil
	}
	err := g.group.client.commit(ctx, g.group.config.Name, g.ID, g.memberID, commits)
	if err != nil {
		err = fmt.Errorf("committing to group %q: %w", g.group.config.Name, classifyCommitError(err))
		g.fence(err)
	}
	return err
}

// Commit stores offsets from outside a group, which must have no members.
func (c *Client) Commit(ctx context.Context, group string, commits map[TopicPartition]Commit) error {
	const noGeneration = -1
	_, err := persist(ctx, func() (struct{}, error) { return struct{}{}, c.commit(ctx, group, noGeneration, "", commits) })
	if errors.Is(classifyCommitError(err), ErrFenced) {
		return fmt.Errorf("group %q has running members; stop them and wait for their sessions to end", group)
	} else if err != nil {
		return fmt.Errorf("committing to group %q: %w", group, err)
	}
	return nil
}

func (c *Client) commit(ctx context.Context, group string, generation int32, member string, commits map[TopicPartition]Commit) error {
	partitions := slices.Collect(maps.Keys(commits))
	request := &offsetcommit.Request{
		GroupID: group, GenerationID: generation, MemberID: member,
		RetentionTimeMs: -1, // the broker's own setting
	}
	for topic, numbers := range byTopic(partitions) {
		t := offsetcommit.RequestTopic{Name: topic}
		for _, n := range numbers {
			commit := commits[TopicPartition{topic, n}]
			t.Partitions = append(t.Partitions, offsetcommit.RequestPartition{
				PartitionIndex: n, CommittedOffset: commit.Offset,
				CommittedLeaderEpoch: noLeaderEpoch, CommittedMetadata: commit.Metadata,
			})
		}
		request.Topics = append(request.Topics, t)
	}
	_, err := askCoordinator(ctx, c, group, request, requestTimeout, func(reply *offsetcommit.Response) error {
		stored := make(map[TopicPartition]bool, len(commits))
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				partition := TopicPartition{t.Name, p.PartitionIndex}
				if err := codeError(p.ErrorCode); err != nil {
					return fmt.Errorf("%v: %w", partition, err)
				}
				stored[partition] = true
			}
		}
		return allAnswered(partitions, stored)
	})
	return err
}

func classifyCommitError(err error) error {
	code, answered := errors.AsType[kafkago.Error](err)
	switch {
	case evicted(err) || code == kafkago.RebalanceInProgress:
		return fmt.Errorf("%w: %w", ErrFenced, err)
	case !answered || code.Temporary() || code == kafkago.Unknown:
		// A coordinator that times out or steps down may have written the commit first.
		return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
	}
	return err
}

// evicted reports whether the group has gone on without this member's generation.
func evicted(err error) bool {
	return errors.Is(err, kafkago.UnknownMemberId) || errors.Is(err, kafkago.IllegalGeneration) ||
		errors.Is(err, kafkago.GroupIdNotFound)
}
