package kafka

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testserver/kafkatest"
)

func member(c *Client, topic *kafkatest.Topic) *Group {
	return c.NewGroup(GroupConfig{Name: topic.Name, Subscription: Subscription{Topics: []string{topic.Name}}, SessionTimeout: 10 * time.Second})
}

func join(t *testing.T, g *Group) *Generation {
	t.Helper()
	generation, err := g.Join(patient(t))
	check(t, err)
	t.Cleanup(generation.stop)
	return generation
}

// joinInBackground is for a join that must wait for the other members.
func joinInBackground(t *testing.T, g *Group) (wait func() *Generation) {
	var (
		joining    sync.WaitGroup
		generation *Generation
		err        error
	)
	ctx := patient(t)
	joining.Go(func() { generation, err = g.Join(ctx) })
	return func() *Generation {
		joining.Wait()
		check(t, err)
		t.Cleanup(generation.stop)
		return generation
	}
}

func awaitEnd(t *testing.T, g *Generation, want error) {
	t.Helper()
	eventually(t, "the generation ends", func() bool { return g.Err() != nil })
	if <-g.Done(); !errors.Is(g.Err(), want) {
		t.Fatalf("the generation ended with %v, not %v", g.Err(), want)
	}
}

// replay sends a commit of an old generation, as a delayed packet would.
func replay(t *testing.T, old *Generation, p TopicPartition) error {
	return classifyCommitError(old.group.client.commit(patient(t), old.group.config.Name, old.ID, old.memberID, map[TopicPartition]Commit{p: {Offset: 99}}))
}

func TestCommitsKeepTheirMetadata(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic, ctx := b.NewTopic(t, 2), patient(t)
		both := []TopicPartition{first(topic), {topic.Name, 1}}
		want := map[TopicPartition]Commit{both[0]: {Offset: NoOffset}, both[1]: {Offset: NoOffset}}
		expect := func() {
			t.Helper()
			if got, err := connect(t, b.Addr).Committed(ctx, topic.Name, both); err != nil || !maps.Equal(got, want) {
				t.Fatalf("got %v, %v", got, err)
			}
		}
		expect()
		generation := join(t, member(c, topic))
		for _, commit := range []Commit{{3, strings.Repeat("i", MaxMetadataBytes)}, {7, ""}} {
			want[both[1]] = commit
			check(t, generation.Commit(ctx, map[TopicPartition]Commit{both[1]: commit}))
			expect()
			stored, err := kadm.NewClient(b.Client(t)).FetchOffsets(ctx, topic.Name)
			check(t, err)
			if got, _ := stored.Lookup(topic.Name, 1); got.At != commit.Offset || got.Metadata != commit.Metadata {
				t.Errorf("franz-go reads %+v", got)
			}
		}
	})
}

func TestCommitFromOutsideNeedsAnEmptyGroup(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic, ctx := b.NewTopic(t, 1), patient(t)
		g, want := member(c, topic), map[TopicPartition]Commit{first(topic): {5, "settled"}}
		join(t, g)
		if err := c.Commit(ctx, topic.Name, want); err == nil || !strings.Contains(err.Error(), "running members") {
			t.Errorf("with a member: %v", err)
		}
		check(t, g.Leave(ctx))
		check(t, c.Commit(ctx, topic.Name, want))
		if got, err := c.Committed(ctx, topic.Name, []TopicPartition{first(topic)}); err != nil || !maps.Equal(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestOnePartitionsRefusalFailsTheCommit(t *testing.T) {
	t.Parallel()
	b := kafkatest.Shared(t)
	topic := b.NewTopic(t, 2)
	generation := join(t, member(connect(t, b.Addr), topic))
	err := generation.Commit(patient(t), map[TopicPartition]Commit{
		first(topic): {1, ""}, {topic.Name, 1}: {1, strings.Repeat("i", MaxMetadataBytes+1)},
	})
	if err == nil || Temporary(err) || !generation.Fenced() {
		t.Errorf("got %v", err)
	}
}

func TestMembersShareAndHandOverPartitions(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic, ctx := b.NewTopic(t, 5), patient(t)
		leader, follower := member(c, topic), member(connect(t, b.Addr), topic)
		alone := join(t, leader)
		joined := joinInBackground(t, follower)
		awaitEnd(t, alone, errRebalance)
		check(t, alone.Commit(ctx, map[TopicPartition]Commit{first(topic): {Offset: 1}})) // there is time to finish

		mine, theirs := join(t, leader), joined()
		all := slices.SortedFunc(slices.Values(slices.Concat(mine.Partitions, theirs.Partitions)), TopicPartition.Compare)
		if len(all) != 5 || !slices.Equal(all, alone.Partitions) || min(len(mine.Partitions), len(theirs.Partitions)) != 2 {
			t.Errorf("shared as %v and %v", mine.Partitions, theirs.Partitions)
		}
		check(t, mine.Commit(ctx, map[TopicPartition]Commit{theirs.Partitions[0]: {Offset: 1}}))
		if err := replay(t, alone, first(topic)); !errors.Is(err, ErrFenced) {
			t.Errorf("a commit from before the rebalance: %v", err)
		}

		// A follower that merely joins again must also fence its earlier commits.
		joined = joinInBackground(t, follower)
		awaitEnd(t, mine, errRebalance)
		mine = join(t, leader)
		joined()
		if err := replay(t, theirs, first(topic)); !errors.Is(err, ErrFenced) {
			t.Errorf("a commit from before joining again: %v", err)
		}

		check(t, follower.Leave(ctx))
		described, err := kadm.NewClient(b.Client(t)).DescribeGroups(ctx, topic.Name)
		if err != nil || len(described[topic.Name].Members) != 1 {
			t.Errorf("after leaving: %+v, %v", described, err)
		}
		awaitEnd(t, mine, errRebalance)
		if got := join(t, leader).Partitions; !slices.Equal(got, all) {
			t.Errorf("the last member has %v", got)
		}
	})
}

func TestEvictedMemberIsFencedAndJoinsAgain(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic := b.NewTopic(t, 1)
		g := member(c, topic)
		old := join(t, g)
		evict := kmsg.LeaveGroupRequest{Group: topic.Name, Members: []kmsg.LeaveGroupRequestMember{{MemberID: old.memberID}}}
		_, err := evict.RequestWith(patient(t), b.Client(t))
		check(t, err)
		awaitEnd(t, old, ErrFenced)
		if err := replay(t, old, first(topic)); !errors.Is(err, ErrFenced) || !old.Fenced() {
			t.Errorf("got %v", err)
		}
		check(t, join(t, g).Commit(patient(t), map[TopicPartition]Commit{first(topic): {Offset: 1}}))
	})
}

func TestNewPartitionsAndMatchingTopicsAreTakenUp(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic := b.NewTopic(t, 1)
		g := member(c, topic)
		g.config.Subscription = Subscription{Pattern: regexp.MustCompile("^" + topic.Name + "(-more)?$")}
		generation := join(t, g)
		grown, err := kadm.NewClient(b.Client(t)).CreatePartitions(patient(t), 1, topic.Name)
		check(t, errors.Join(err, grown.Error(), b.CreateTopic(topic.Name+"-more", 1), b.CreateTopic(topic.Name+"-other", 1)))
		for want := []TopicPartition{first(topic), {topic.Name, 1}, {topic.Name + "-more", 0}}; !slices.Equal(generation.Partitions, want); {
			awaitEnd(t, generation, errTopicsChanged)
			generation = join(t, g)
		}
	})
}

func TestCommitWithoutAClearAnswerEndsTheGeneration(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"connection cut", "caller gave up", "partition left out", "coordinator timed out"} {
		t.Run(fault, func(t *testing.T) {
			fake := kafkatest.NewFake(t)
			topic := fake.NewTopic(t, 1)
			g := member(connect(t, fake.Addr), topic)
			generation, commits := join(t, g), map[TopicPartition]Commit{first(topic): {Offset: 1}}
			ctx, cancel := context.WithCancel(patient(t))
			defer cancel()
			fake.Cluster.ControlKey(kmsg.OffsetCommit.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				reply := r.ResponseKind().(*kmsg.OffsetCommitResponse)
				switch fault {
				case "connection cut":
					return nil, errors.New(fault), true
				case "caller gave up":
					cancel()
					return nil, nil, true
				case "coordinator timed out":
					reply.Topics = []kmsg.OffsetCommitResponseTopic{{
						Topic: topic.Name, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.RequestTimedOut.Code}},
					}}
				}
				return reply, nil, true
			})
			if err := generation.Commit(ctx, commits); !errors.Is(err, ErrCommitUnknown) {
				t.Fatalf("got %v", err)
			}
			if err := generation.Commit(patient(t), commits); !errors.Is(err, ErrFenced) {
				t.Fatalf("the next commit: %v", err)
			}
			check(t, join(t, g).Commit(patient(t), commits))
		})
	}
}
