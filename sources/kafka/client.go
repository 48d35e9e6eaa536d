// Package kafka reads committed messages from Kafka and records progress in a
// consumer group. It knows nothing of column types or databases.
//
// Fetching and decoding are separate, so that they can run on different cores.
// A Reader hands out Slices, which are undecoded views of its pooled reply
// buffers; whoever takes a Slice must Release it. Slice.Decode fills buffers
// that belong to the caller and stay valid after the Release.
//
// kafka-go supplies connection pools and the encoding of requests. Its readers
// are not used: they deliver aborted transactions, stall on compacted topics
// and skip expired offsets silently.
package kafka

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/sasl"
)

const (
	clientID       = "millrace"
	dialTimeout    = 10 * time.Second
	requestTimeout = 30 * time.Second
)

// Config says how to reach a cluster.
type Config struct {
	// Brokers are the host:port addresses from which the rest are discovered.
	Brokers []string
	// TLS is nil for plain connections.
	TLS *TLS
	// SASL is nil for no login.
	SASL sasl.Mechanism
}

// A Client is a set of connections to one cluster. It is safe for concurrent use.
type Client struct {
	config Config

	mu           sync.Mutex
	pools        map[string]*pool  // by broker address
	coordinators map[string]string // broker address by group
	lastGood     string            // the broker that last answered withAnyBroker
}

// NewClient returns a client that connects when it is first used.
func NewClient(config Config) *Client {
	return &Client{
		config:       config,
		pools:        map[string]*pool{},
		coordinators: map[string]string{},
	}
}

// Close drops the connections. Close readers and leave groups first.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pools {
		p.CloseIdleConnections()
	}
}

// A conversation is one request and its reply on a connection.
type conversation func(conn net.Conn, version int16) error

// rawMessage gives a conversation the use of one of kafka-go's connections.
type rawMessage struct {
	key     protocol.ApiKey
	version int16
	talk    conversation
}

func (m *rawMessage) ApiKey() protocol.ApiKey                 { return m.key } //nolint:revive // kafka-go names it
func (m *rawMessage) Prepare(version int16)                   { m.version = version }
func (m *rawMessage) Required(map[protocol.ApiKey]int16) bool { return true }

func (m *rawMessage) RawExchange(rw io.ReadWriter) (protocol.Message, error) {
	return m, m.talk(rw.(net.Conn), m.version)
}

// exchange runs talk on a connection to one broker. Unlike a bare RoundTrip it
// never returns while talk is still running, so talk may use pooled buffers.
func (c *Client) exchange(ctx context.Context, address string, key protocol.ApiKey, talk conversation) error {
	var (
		mu               sync.Mutex
		started, settled bool
		result           error
	)
	message := &rawMessage{key: key, talk: func(conn net.Conn, version int16) error {
		mu.Lock()
		defer mu.Unlock()
		if settled {
			return net.ErrClosed
		}
		started = true
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		result = talk(conn, version)
		if !stop() {
			return net.ErrClosed // keeps the closed connection out of the pool
		}
		return errors.Join(result, conn.SetDeadline(time.Time{}))
	}}

	// This context bounds only the wait for a connection. It carries no
	// deadline, which kafka-go would put on the socket.
	connecting, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(nil) })()
	defer time.AfterFunc(requestTimeout, func() { cancel(errNoAnswer) }).Stop()
	connections := c.poolFor(address)
	_, err := connections.RoundTrip(connecting, kafkago.TCP(address), message)

	mu.Lock()
	defer mu.Unlock()
	settled = true
	if started {
		err = result
	} else if connecting.Err() != nil {
		err = context.Cause(connecting)
	}
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	} else {
		// After a broker restart every pooled connection is dead.
		connections.CloseIdleConnections()
	}
	return &BrokerError{Address: address, Err: err, sent: started}
}

// newestVersions caps the requests whose later versions kafka-go gets wrong. It
// swaps the error code and throttle time in replies to Heartbeat and LeaveGroup,
// so that from version 1 every failure would read as success.
var newestVersions = map[protocol.ApiKey]int16{
	protocol.Heartbeat:  0,
	protocol.LeaveGroup: 0,
}

// ask sends a request to one broker and returns its reply, of type R.
func ask[R protocol.Message](ctx context.Context, c *Client, address string, request protocol.Message, timeout time.Duration) (R, error) {
	var reply R
	err := c.exchange(ctx, address, request.ApiKey(), func(conn net.Conn, version int16) error {
		if newest, capped := newestVersions[request.ApiKey()]; capped {
			version = newest
		}
		if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
			return err
		}
		message, err := protocol.RoundTrip(conn, version, 0, clientID, request)
		if err == nil {
			reply = message.(R)
		}
		return err
	})
	return reply, err
}

// askAny is ask for a request that any broker can answer.
func askAny[R protocol.Message](ctx context.Context, c *Client, request protocol.Message) (reply R, err error) {
	err = c.withAnyBroker(func(address string) (err error) {
		reply, err = ask[R](ctx, c, address, request, requestTimeout)
		return err
	})
	return reply, err
}

// withAnyBroker tries the configured brokers in turn until one answers.
func (c *Client) withAnyBroker(try func(address string) error) error {
	c.mu.Lock()
	first := max(0, slices.Index(c.config.Brokers, c.lastGood))
	c.mu.Unlock()
	err := errors.New("no Kafka brokers are configured")
	for i := range c.config.Brokers {
		address := c.config.Brokers[(first+i)%len(c.config.Brokers)]
		if err = try(address); err == nil {
			c.mu.Lock()
			c.lastGood = address
			c.mu.Unlock()
			break
		}
	}
	return err
}

func newBackOff() *backoff.ExponentialBackOff {
	b := backoff.NewExponentialBackOff()
	b.InitialInterval, b.MaxInterval = 50*time.Millisecond, 2*time.Second
	return b
}

// persist repeats a call through the passing troubles of a healthy cluster: a
// leader that moves, a coordinator that loads, a pooled connection that has
// died. A broker that cannot be reached at all is reported at once.
func persist[T any](ctx context.Context, call func() (T, error)) (T, error) {
	brokenConnections := 0
	return backoff.Retry(ctx, func() (T, error) {
		result, err := call()
		if _, ok := errors.AsType[*BrokerError](err); ok {
			brokenConnections++
		}
		if err != nil && (!passing(err) || brokenConnections > 2) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(newBackOff()), backoff.WithMaxElapsedTime(requestTimeout))
}

func hostPort(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
