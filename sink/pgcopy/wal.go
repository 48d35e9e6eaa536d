package pgcopy

import (
	"context"
	"sync"
	"time"
)

const (
	// wakeBytes of rows make about the WAL at which its writer flushes (wal_writer_flush_after).
	wakeBytes = 1 << 20
	// wakeRest follows a failure, so that a server with no connection to spare is not pestered.
	wakeRest = time.Minute
)

// A walWaker keeps the server's WAL writer at work during a large COPY.
//
// Left alone, that process sleeps for 200 ms at a time, which is long enough for a
// load to fill the WAL buffers. From then on each COPY writes WAL itself, a page at
// a time, and all of them stand still whenever a segment is flushed. The commit of a
// transaction that has an id but has written nothing wakes the writer, waits for no
// disk or standby, and needs no privilege. The load's own commits stay synchronous.
type walWaker struct {
	busy  sync.Mutex
	after time.Time
}

// wake returns at once. The load does not depend on the outcome.
func (w *walWaker) wake(db *Database) {
	if !w.busy.TryLock() {
		return
	}
	go func() {
		defer w.busy.Unlock()
		if time.Now().Before(w.after) {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
		defer cancel()
		if _, err := db.Exec(ctx, "SELECT pg_catalog.pg_current_xact_id()"); err != nil {
			w.after = time.Now().Add(wakeRest)
		}
	}()
}
