package kafka

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
)

// idVersion is the first version of Metadata with topic IDs, from Kafka 2.8.
// kafka-go stops short of it, so this file encodes it.
const idVersion = 10

// TopicIDs returns the ID of each of the topics that exists and may be seen, as Kafka's
// tools print it. A topic that is created again gets another. Older brokers give "".
func (c *Client) TopicIDs(ctx context.Context, topics []string) (map[string]string, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	return persist(ctx, func() (ids map[string]string, err error) {
		offered, err := askAny[*apiversions.Response](ctx, c, &apiversions.Request{})
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(offered.ApiKeys, func(k apiversions.ApiKeyResponse) bool {
			return k.ApiKey == int16(protocol.Metadata) && k.MinVersion <= idVersion && idVersion <= k.MaxVersion
		}) {
			return c.blankIDs(ctx, topics)
		}
		var reply []byte
		err = c.withAnyBroker(func(address string) error {
			return c.exchange(ctx, address, protocol.Metadata, func(conn net.Conn, _ int16) (err error) {
				reply, err = roundTrip(conn, appendIDRequest(nil, topics))
				return err
			})
		})
		if err != nil {
			return nil, err
		}
		return parseIDReply(reply)
	})
}

func (c *Client) blankIDs(ctx context.Context, topics []string) (map[string]string, error) {
	reply, err := c.metadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	ids := map[string]string{}
	for _, t := range reply.Topics {
		if !absent(t.ErrorCode) {
			ids[t.Name] = ""
		}
	}
	return ids, nil
}

func absent(code int16) bool {
	return kafkago.Error(code) == kafkago.UnknownTopicOrPartition || kafkago.Error(code) == kafkago.TopicAuthorizationFailed
}

// roundTrip sends a request and returns its reply, both from after the size on.
func roundTrip(conn net.Conn, request []byte) ([]byte, error) {
	if err := conn.SetDeadline(time.Now().Add(requestTimeout)); err != nil {
		return nil, err
	}
	if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)); err != nil {
		return nil, err
	}
	size, err := readReplySize(conn)
	if err != nil {
		return nil, err
	}
	reply := make([]byte, size)
	_, err = io.ReadFull(conn, reply)
	return reply, err
}

func appendIDRequest(data []byte, topics []string) []byte {
	const noTags = 0
	data = append(data, 0, byte(protocol.Metadata), 0, idVersion, 0, 0, 0, 0) // the last four are the correlation id
	data = append(append(append(data, 0, byte(len(clientID))), clientID...), noTags)
	data = binary.AppendUvarint(data, uint64(len(topics)+1))
	for _, topic := range topics {
		data = append(data, make([]byte, 16)...) // asked for by name, not by ID
		data = append(append(binary.AppendUvarint(data, uint64(len(topic)+1)), topic...), noTags)
	}
	return append(data, 0, 0, 0, noTags) // no auto-creation, and neither list of allowed operations
}

func parseIDReply(data []byte) (map[string]string, error) {
	in := wire{rest: data}
	in.take(4) // correlation id
	in.skipTags()
	in.take(4) // throttle time
	for brokers := in.compactLength(); brokers > 0 && !in.short; brokers-- {
		in.take(4)                  // id
		in.take(in.compactLength()) // host
		in.take(4)                  // port
		in.take(in.compactLength()) // rack
		in.skipTags()
	}
	in.take(in.compactLength()) // cluster id
	in.take(4)                  // controller
	ids := map[string]string{}
	for topics := in.compactLength(); topics > 0 && !in.short; topics-- {
		code, name, id := in.int16(), string(in.take(in.compactLength())), in.take(16)
		in.take(1) // whether it is internal
		for partitions := in.compactLength(); partitions > 0 && !in.short; partitions-- {
			in.take(2 + 4 + 4 + 4) // error, number, leader, its epoch
			for range 3 {          // replicas: all, in sync, offline
				in.take(4 * in.compactLength())
			}
			in.skipTags()
		}
		in.take(4) // allowed operations
		in.skipTags()
		switch {
		case absent(code):
		case code != 0:
			return nil, fmt.Errorf("topic %q: %w", name, codeError(code))
		case slices.ContainsFunc(id, func(b byte) bool { return b != 0 }):
			ids[name] = base64.RawURLEncoding.EncodeToString(id)
		default:
			ids[name] = ""
		}
	}
	if in.short {
		return nil, errShortReply
	}
	return ids, nil
}
