package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/consumer"
	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/leavegroup"
	"github.com/segmentio/kafka-go/protocol/syncgroup"
)

const (
	// DefaultSessionTimeout is used when GroupConfig gives none.
	DefaultSessionTimeout = 30 * time.Second

	protocolType = "consumer"
	assignorName = "roundrobin"
)

// GroupConfig describes a member of a consumer group.
type GroupConfig struct {
	Name string
	Subscription
	// SessionTimeout is how long the group waits for a silent member before it
	// gives its partitions to others. A member has twice as long to finish its
	// work and join again once a rebalance begins.
	SessionTimeout time.Duration
}

// A Group is one membership of a consumer group. One goroutine calls Join and Leave.
//
// It stands in for kafka-go's ConsumerGroup, which stops heartbeats as soon as
// a rebalance begins, drops commit metadata and can create a mistyped topic.
type Group struct {
	client   *Client
	config   GroupConfig
	memberID string
	current  *Generation
}

// NewGroup returns a member that has not joined yet.
func (c *Client) NewGroup(config GroupConfig) *Group {
	config.SessionTimeout = cmp.Or(config.SessionTimeout, DefaultSessionTimeout)
	return &Group{client: c, config: config}
}

// Join ends the previous generation, if any, and waits for the next. Once it
// returns, no commit sent in an earlier generation can be accepted. After an
// error it can be called again.
func (g *Group) Join(ctx context.Context) (*Generation, error) {
	g.stopGeneration()
	for {
		subscribed, err := g.client.Partitions(ctx, g.config.Subscription)
		if err != nil {
			return nil, err
		}
		next, err := persist(ctx, func() (*Generation, error) { return g.joinAndSync(ctx, topicsOf(subscribed)) })
		switch {
		case err == nil:
			g.current = next
			next.start(context.WithoutCancel(ctx), subscribed)
			return next, nil
		case errors.Is(err, kafkago.UnknownMemberId):
			g.memberID = ""
		case errors.Is(err, kafkago.MemberIDRequired), errors.Is(err, kafkago.RebalanceInProgress),
			errors.Is(err, kafkago.IllegalGeneration):
		case errors.Is(err, kafkago.InvalidSessionTimeout):
			return nil, fmt.Errorf("joining group %q: the broker does not allow a session timeout of %v (by default, 6s to 30m)",
				g.config.Name, g.config.SessionTimeout)
		default:
			return nil, fmt.Errorf("joining group %q: %w", g.config.Name, err)
		}
	}
}

// Leave ends the generation and hands the partitions to the other members at
// once, rather than after the session timeout.
func (g *Group) Leave(ctx context.Context) error {
	g.stopGeneration()
	if g.memberID == "" {
		return nil
	}
	request := &leavegroup.Request{GroupID: g.config.Name, MemberID: g.memberID}
	g.memberID = ""
	_, err := askCoordinator(ctx, g.client, request.GroupID, request, requestTimeout,
		func(r *leavegroup.Response) error { return codeError(r.ErrorCode) })
	if err != nil && !evicted(err) {
		return fmt.Errorf("leaving group %q: %w", g.config.Name, err)
	}
	return nil
}

func (g *Group) stopGeneration() {
	if g.current != nil {
		g.current.stop()
	}
}

func (g *Group) rebalanceTimeout() time.Duration { return 2 * g.config.SessionTimeout }

func (g *Group) joinAndSync(ctx context.Context, topics []string) (*Generation, error) {
	joined, err := g.join(ctx, topics)
	if err != nil {
		return nil, err
	}
	request := &syncgroup.Request{
		GroupID: g.config.Name, GenerationID: joined.GenerationID, MemberID: g.memberID,
		ProtocolType: protocolType, ProtocolName: assignorName,
	}
	if joined.LeaderID == g.memberID {
		if request.Assignments, err = g.assign(ctx, joined.Members); err != nil {
			return nil, err
		}
	}
	synced, err := askCoordinator(ctx, g.client, request.GroupID, request, g.rebalanceTimeout()+requestTimeout,
		func(r *syncgroup.Response) error { return codeError(r.ErrorCode) })
	if err != nil {
		return nil, err
	}
	var assignment consumer.Assignment
	if len(synced.Assignments) > 0 {
		if err := protocol.Unmarshal(synced.Assignments, 0, &assignment); err != nil {
			return nil, fmt.Errorf("reading the assignment: %w", err)
		}
	}
	next := &Generation{ID: joined.GenerationID, memberID: g.memberID, group: g}
	for _, t := range assignment.AssignedPartitions {
		for _, n := range t.Partitions {
			next.Partitions = append(next.Partitions, TopicPartition{t.Topic, n})
		}
	}
	slices.SortFunc(next.Partitions, TopicPartition.Compare)
	return next, nil
}

func (g *Group) join(ctx context.Context, topics []string) (*joingroup.Response, error) {
	subscription := consumer.Subscription{Topics: topics}
	if g.current != nil {
		// A member that joins again with an unchanged subscription is given the
		// same generation back, which would not fence a commit still on its way.
		subscription.UserData = strconv.AppendInt(nil, int64(g.current.ID), 10)
	}
	encoded, err := protocol.Marshal(0, subscription)
	if err != nil {
		return nil, err
	}
	request := &joingroup.Request{
		GroupID: g.config.Name, MemberID: g.memberID, ProtocolType: protocolType,
		SessionTimeoutMS:   int32(g.config.SessionTimeout.Milliseconds()),
		RebalanceTimeoutMS: int32(g.rebalanceTimeout().Milliseconds()),
		Protocols:          []joingroup.RequestProtocol{{Name: assignorName, Metadata: encoded}},
	}
	return askCoordinator(ctx, g.client, request.GroupID, request, g.rebalanceTimeout()+requestTimeout, func(r *joingroup.Response) error {
		g.memberID = cmp.Or(r.MemberID, g.memberID)
		return codeError(r.ErrorCode)
	})
}

// assign is the leader's job: it deals the partitions out in turn to the
// members that subscribe to them.
func (g *Group) assign(ctx context.Context, members []joingroup.ResponseMember) ([]syncgroup.RequestAssignment, error) {
	slices.SortFunc(members, func(a, b joingroup.ResponseMember) int { return cmp.Compare(a.MemberID, b.MemberID) })
	subscriptions := make([]consumer.Subscription, len(members))
	var topics []string
	for i, m := range members {
		if err := protocol.Unmarshal(m.Metadata, 0, &subscriptions[i]); err != nil {
			return nil, fmt.Errorf("reading the subscription of member %q: %w", m.MemberID, err)
		}
		topics = append(topics, subscriptions[i].Topics...)
	}
	leaders, err := g.client.leaders(ctx, topics)
	if _, missing := errors.AsType[*MissingTopicError](err); err != nil && !missing {
		return nil, err
	}
	shares := make([][]TopicPartition, len(members))
	turn := 0
	for _, p := range slices.SortedFunc(maps.Keys(leaders), TopicPartition.Compare) {
		for range members {
			i := turn % len(members)
			turn++
			if slices.Contains(subscriptions[i].Topics, p.Topic) {
				shares[i] = append(shares[i], p)
				break
			}
		}
	}
	assignments := make([]syncgroup.RequestAssignment, len(members))
	for i, share := range shares {
		var assignment consumer.Assignment
		for topic, numbers := range byTopic(share) {
			assignment.AssignedPartitions = append(assignment.AssignedPartitions, consumer.TopicPartition{Topic: topic, Partitions: numbers})
		}
		assignments[i].MemberID = members[i].MemberID
		if assignments[i].Assignment, err = protocol.Marshal(0, assignment); err != nil {
			return nil, err
		}
	}
	return assignments, nil
}
