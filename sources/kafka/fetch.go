package kafka

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

const (
	// A broker answers as soon as it has anything, so this only paces idle readers.
	fetchWait = 500 * time.Millisecond
	// The first version with transactions, from Kafka 0.11.
	oldestFetchVersion = 4
)

// A fetched is one partition's part of a reply.
type fetched struct {
	TopicPartition
	code    int16
	stable  int64
	aborted []abortedTransaction
	records []byte
}

type abortedTransaction struct{ producer, firstOffset int64 }

// fetch asks one broker for what follows the cursors. The parts point into the
// buffer, which the caller releases.
func (r *Reader) fetch(ctx context.Context, address string, cursors []*cursor) (*buffer, []fetched, error) {
	var (
		reply   *buffer
		version int16
	)
	err := r.client.exchange(ctx, address, protocol.Fetch, func(conn net.Conn, v int16) (err error) {
		if version = v; version < oldestFetchVersion {
			return fmt.Errorf("%w: the broker is older than Kafka 0.11", ErrUnsupported)
		}
		if err := conn.SetDeadline(time.Now().Add(fetchWait + requestTimeout)); err != nil {
			return err
		}
		if err := protocol.WriteRequest(conn, version, 0, clientID, fetchRequest(cursors, r.fetchBytes)); err != nil {
			return err
		}
		reply, err = r.readReply(ctx, conn)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	parts, err := parseFetchReply(reply.data, version)
	if err != nil {
		reply.release()
		return nil, nil, fmt.Errorf("fetching from %s: %w", address, err)
	}
	return reply, parts, nil
}

// fetchRequest keeps the cursors' order, in which the broker fills the reply.
func fetchRequest(cursors []*cursor, maxBytes int32) *fetch.Request {
	request := &fetch.Request{
		ReplicaID: consumerReplicaID, IsolationLevel: readCommitted,
		MaxWaitTime: int32(fetchWait.Milliseconds()), MinBytes: 1, MaxBytes: maxBytes,
		SessionEpoch: -1, // no fetch session
	}
	for _, c := range cursors {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != c.Topic {
			request.Topics = append(request.Topics, fetch.RequestTopic{Topic: c.Topic})
		}
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(t.Partitions, fetch.RequestPartition{
			Partition: c.Partition, FetchOffset: c.From, PartitionMaxBytes: maxBytes,
			CurrentLeaderEpoch: noLeaderEpoch, LogStartOffset: -1,
		})
	}
	return request
}

// readReply takes memory only once the reply's size is known, so that a broker
// with nothing to say holds none. Until there is room the reply waits in the socket.
func (r *Reader) readReply(ctx context.Context, conn net.Conn) (*buffer, error) {
	size, err := readReplySize(conn)
	if err != nil {
		return nil, err
	}
	reply, err := r.memory.take(ctx, size)
	if err != nil {
		return nil, err
	}
	if err = conn.SetDeadline(time.Now().Add(2 * requestTimeout)); err == nil {
		_, err = io.ReadFull(conn, reply.data)
	}
	if err != nil {
		reply.release()
		return nil, err
	}
	return reply, nil
}

// parseFetchReply reads versions 4 to 11, from the correlation id on.
func parseFetchReply(data []byte, version int16) ([]fetched, error) {
	in := wire{rest: data}
	in.take(4 + 4) // correlation id, throttle time
	if version >= 7 {
		if err := codeError(in.int16()); err != nil {
			return nil, err
		}
		in.take(4) // session id
	}
	var parts []fetched
	for topics := in.int32(); topics > 0 && !in.short; topics-- {
		topic := string(in.take(int(in.int16())))
		for partitions := in.int32(); partitions > 0 && !in.short; partitions-- {
			p := fetched{TopicPartition: TopicPartition{topic, in.int32()}, code: in.int16()}
			in.take(8) // high-water mark
			p.stable = in.int64()
			if version >= 5 {
				in.take(8) // log start offset
			}
			for n := in.int32(); n > 0 && !in.short; n-- {
				p.aborted = append(p.aborted, abortedTransaction{producer: in.int64(), firstOffset: in.int64()})
			}
			if version >= 11 {
				in.take(4) // preferred read replica
			}
			p.records = in.take(max(0, int(in.int32())))
			parts = append(parts, p)
		}
	}
	if in.short {
		return nil, errShortReply
	}
	return parts, nil
}
