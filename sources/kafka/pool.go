package kafka

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
)

// A pool is a kafka-go Transport that replaces its connections before their
// logins expire. The broker would hang up on the next request, and if that were
// a commit, the group would have to rebalance to learn its outcome.
type pool struct {
	kafkago.Transport
	config Config

	mu       sync.Mutex
	retireAt time.Time // zero while no login expires
}

func (c *Client) newPool(metadataTopics ...string) *pool {
	p := &pool{config: c.config}
	p.Dial, p.DialTimeout, p.ClientID = p.dial, dialTimeout, clientID
	// Never nil, which would poll for every topic in the cluster.
	p.MetadataTopics = append([]string{}, metadataTopics...)
	return p
}

// poolFor returns the connections to one broker. Routing is done by this
// package, as kafka-go's view of the cluster cannot be refreshed on demand.
func (c *Client) poolFor(address string) *pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pools[address]
	if p == nil {
		p = c.newPool()
		p.MetadataTTL = time.Minute
		c.pools[address] = p
	}
	return p
}

func (p *pool) RoundTrip(ctx context.Context, address net.Addr, request protocol.Message) (protocol.Message, error) {
	p.mu.Lock()
	if !p.retireAt.IsZero() && time.Now().After(p.retireAt) {
		p.retireAt = time.Time{}
		p.CloseIdleConnections() // and the busy ones, once they finish
	}
	p.mu.Unlock()
	return p.Transport.RoundTrip(ctx, address, request)
}

// dial connects and logs in. kafka-go could log in, but it would discard the
// login's lifetime and wait for ever on a broker that stalls.
func (p *pool) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dial := new(net.Dialer).DialContext
	if p.config.TLS != nil {
		config, err := p.config.TLS.Load()
		if err != nil {
			return nil, err
		}
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, network, address)
	if err != nil || p.config.SASL == nil {
		return conn, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	start := time.Now()
	lifetime, err := login(ctx, protocol.NewConn(conn, clientID), p.config.SASL)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := start.Add(lifetime / 2); lifetime > 0 && (p.retireAt.IsZero() || at.Before(p.retireAt)) {
		p.retireAt = at
	}
	return conn, nil
}

// login returns how long the broker will honour it, or 0 for no limit.
func login(ctx context.Context, conn *protocol.Conn, mechanism sasl.Mechanism) (time.Duration, error) {
	reply, err := conn.RoundTrip(&apiversions.Request{})
	if err != nil {
		return 0, err
	}
	versions := map[protocol.ApiKey]int16{}
	for _, api := range reply.(*apiversions.Response).ApiKeys {
		key := protocol.ApiKey(api.ApiKey)
		versions[key] = key.SelectVersion(api.MinVersion, api.MaxVersion)
	}
	conn.SetVersions(versions)

	if reply, err = conn.RoundTrip(&saslhandshake.Request{Mechanism: mechanism.Name()}); err != nil {
		return 0, err
	}
	if offer := reply.(*saslhandshake.Response); offer.ErrorCode != 0 {
		return 0, fmt.Errorf("%w; this listener offers %q", codeError(offer.ErrorCode), offer.Mechanisms)
	}
	session, message, err := mechanism.Start(ctx)
	for err == nil {
		if reply, err = conn.RoundTrip(&saslauthenticate.Request{AuthBytes: message}); err != nil {
			break
		}
		answer := reply.(*saslauthenticate.Response)
		if answer.ErrorCode != 0 {
			return 0, fmt.Errorf("%w: %s", codeError(answer.ErrorCode), answer.ErrorMessage)
		}
		var done bool
		if done, message, err = session.Next(ctx, answer.AuthBytes); done && err == nil {
			return time.Duration(answer.SessionLifetimeMs) * time.Millisecond, nil
		}
	}
	return 0, err
}
