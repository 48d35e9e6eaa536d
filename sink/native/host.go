package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"millrace/internal/clock"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

const (
	mostIdle = 16
	// spares are opened beside the first connection, so that the first queries can run at once.
	spares = 3
	// An older idle connection is pinged before use: a firewall may have dropped it in silence.
	longestUnchecked = 5 * time.Second
	// A host that failed is asked this often whether it is back.
	passOver = 10 * time.Second
	// A query that finds no room is tried again after pauses that double.
	firstCrowdedPause, lastCrowdedPause = 10 * time.Millisecond, 2 * time.Second
)

// A host is one server and the idle connections to it.
type host struct {
	addr   string
	config *config
	// ancient says that the server is too old to give tables a UUID, or to keep a ledger.
	ancient bool

	mu       sync.Mutex
	idle     []idleConn
	failedAt time.Time
	closed   bool
}

type idleConn struct {
	*wire.Conn
	since time.Time
}

// use runs one exchange, which reports whether it may have had an effect. One that
// finds an idle connection dead before having any is run again on a new one.
func (h *host) use(ctx context.Context, exchange func(*wire.Conn) (inDoubt bool, err error)) error {
	conn := h.takeIdle(ctx)
	for reused := conn != nil; ; reused = false {
		if !reused {
			var err error
			if conn, err = h.config.connect(ctx, h.addr, nil); err != nil {
				return h.failed(ctx, err, false)
			}
		}
		inDoubt, err := exchange(conn)
		if err == nil {
			h.keep(conn)
			return nil
		}
		conn.Close()
		broken := errorCode(err) == 0 && causeOf(err) == sink.Unavailable && !errors.Is(err, os.ErrDeadlineExceeded)
		if !reused || !broken || inDoubt || ctx.Err() != nil {
			return h.failed(ctx, err, inDoubt)
		}
	}
}

// warm opens the first connection, and spares a round trip behind it. Those log
// in only once it has, so that a wrong password counts as one failed login.
func (h *host) warm(ctx context.Context) error {
	var first error
	known := make(chan struct{})
	defer close(known)
	spare := func() {
		conn, err := h.config.connect(ctx, h.addr, func() error { <-known; return first })
		if err == nil {
			h.keep(conn)
		}
	}
	conn, first := h.config.connect(ctx, h.addr, func() error {
		for range spares {
			go spare()
		}
		return nil
	})
	if first != nil {
		return h.failed(ctx, first, false)
	}
	h.keep(conn)
	return nil
}

func (h *host) failed(ctx context.Context, err error, inDoubt bool) error {
	e := failure(h.addr, err)
	e.InDoubt = inDoubt
	if e.Cause == sink.Unavailable && ctx.Err() == nil {
		h.markFailed()
	}
	return e
}

func (h *host) markFailed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failedAt = time.Now()
}

// failedLately stays true until the host answers. It is asked again now and then in
// the background, so that no insert waits for a host that is silent.
func (h *host) failedLately() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.failedAt.IsZero() && time.Since(h.failedAt) > passOver && !h.closed {
		h.failedAt = time.Now()
		go func() { _, _ = h.query(context.Background(), "SELECT 1") }() // success clears failedAt
	}
	return !h.failedAt.IsZero()
}

// takeIdle returns the connection used last, or nil.
func (h *host) takeIdle(ctx context.Context) *wire.Conn {
	var conn idleConn
	h.mu.Lock()
	if n := len(h.idle); n > 0 {
		conn = h.idle[n-1]
		h.idle = slices.Delete(h.idle, n-1, n)
	}
	h.mu.Unlock()
	if conn.Conn == nil || time.Since(conn.since) < longestUnchecked {
		return conn.Conn
	}
	ctx, cancel := context.WithTimeout(ctx, h.config.connectTimeout)
	defer cancel()
	if conn.Ping(ctx) != nil {
		conn.Close()
		return nil
	}
	return conn.Conn
}

func (h *host) keep(conn *wire.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failedAt = time.Time{}
	if h.closed || len(h.idle) == mostIdle {
		conn.Close()
		return
	}
	h.idle = append(h.idle, idleConn{conn, time.Now()})
}

func (h *host) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, conn := range h.idle {
		conn.Close()
	}
	h.idle, h.closed = nil, true
}

// query runs a statement that changes nothing. It waits a little for room
// under a limit on queries or sessions, which our own may have taken.
func (h *host) query(ctx context.Context, sql string) (rows [][]string, err error) {
	for pause := firstCrowdedPause; ; pause *= 2 {
		err = h.use(ctx, func(conn *wire.Conn) (bool, error) {
			rows, err = conn.Select(ctx, h.statement(ctx, sql), nil)
			return false, err
		})
		crowded := errorCode(err) == codeTooManyQueries || errorCode(err) == codeTooManySessions
		if !crowded || pause > lastCrowdedPause || clock.Sleep(ctx, pause) != nil {
			return rows, err
		}
	}
}

// exec runs a statement that changes something.
func (h *host) exec(ctx context.Context, sql string) error {
	return h.use(ctx, func(conn *wire.Conn) (bool, error) {
		// A dead connection must show before the statement, after which it leaves doubt.
		if err := conn.Ping(ctx); err != nil {
			return false, err
		}
		_, err := conn.Select(ctx, h.statement(ctx, sql), nil)
		return errorCode(err) == 0 || causeOf(err) == sink.Unavailable, err
	})
}

func (h *host) statement(ctx context.Context, sql string) wire.Query {
	return h.config.query(ctx, sql, slices.Concat(defaults, h.config.settings, readSettings))
}

// peers holds the hosts that we learn of from a cluster's description.
type peers struct {
	config *config
	hosts  sync.Map // by address
}

func (p *peers) at(addr string) *host {
	h, _ := p.hosts.LoadOrStore(addr, &host{addr: addr, config: p.config})
	return h.(*host)
}

func inOrderOfHealth(hosts []*host) []*host {
	if len(hosts) == 1 {
		return hosts
	}
	var healthy, failed []*host
	for _, h := range hosts {
		if h.failedLately() {
			failed = append(failed, h)
		} else {
			healthy = append(healthy, h)
		}
	}
	return append(healthy, failed...)
}

// tryEach calls try with one host after another, those that failed lately last, for
// as long as they are unavailable. The error is in doubt if any attempt's was.
func tryEach(ctx context.Context, hosts []*host, try func(*host) error) error {
	all := &sink.Error{Cause: sink.Unavailable, Err: errors.New("no host to try")}
	for i, h := range inOrderOfHealth(hosts) {
		err := try(h)
		if err == nil {
			return nil
		}
		if i > 0 {
			err = fmt.Errorf("%w; %s", err, all.Error())
		}
		all = &sink.Error{Cause: sink.CauseOf(err), InDoubt: all.InDoubt || sink.InDoubt(err), Err: err}
		if all.Cause != sink.Unavailable || ctx.Err() != nil {
			break
		}
	}
	return all
}

// together runs independent calls at once, so that they share a round trip. It returns the first one's error that has any.
func together(calls ...func() error) error {
	errs := make([]error, len(calls))
	var running sync.WaitGroup
	for i, call := range calls {
		running.Go(func() { errs[i] = call() })
	}
	running.Wait()
	return cmp.Or(errs...)
}
