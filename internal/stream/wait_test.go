package stream

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver"
)

func impatient(t *testing.T) {
	before := patience
	patience = 200 * time.Millisecond
	t.Cleanup(func() { patience = before })
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	r.waitFor("the log to say "+text, func() bool { return strings.Contains(r.heard.now().log, text) })
}

func TestBoundedRunsWaitForAnOpenTransaction(t *testing.T) {
	impatient(t)
	for _, bound := range []string{"drain", "end"} {
		t.Run(bound, func(t *testing.T) {
			r := onClickHouse(t, 1, "id Int32")
			producer := r.topic.Broker.Client(t, kgo.TransactionalID(r.topic.Name), kgo.TransactionTimeout(testserver.Patience))
			testserver.Check(t, producer.BeginTransaction())
			testserver.Check(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.topic.Name, Value: []byte(`{"id":-1}`)}).FirstErr())
			r.ids(1, 3)
			if bound == "end" {
				r.End = time.Now()
			}
			done := make(chan error, 1)
			go func() { done <- r.tryDrain() }()
			r.waitFor("the wait to be logged", func() bool {
				return len(done) > 0 || strings.Contains(r.heard.now().log, "end its transaction")
			})
			testserver.Check(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
			testserver.Check(t, <-done)
			r.expect("SELECT id FROM t ORDER BY id", "1,2")
		})
	}
}

func TestWaitingForALockIsReported(t *testing.T) {
	impatient(t)
	r := onPostgreSQL(t, 1, "id integer")
	r.start()
	r.ids(0, 1)
	r.await("SELECT count(*) FROM t", "1")
	r.waitFor("readiness", func() bool { return r.heard.now().ready })

	locker, err := pgconn.Connect(t.Context(), r.To)
	testserver.Check(t, err)
	defer locker.Close(t.Context())
	testserver.Check(t, locker.Exec(t.Context(), "BEGIN; LOCK TABLE t").Close())
	r.ids(1, 2)
	r.awaitLog("storing a batch in t")
	r.waitFor("unreadiness", func() bool { return !r.heard.now().ready })

	testserver.Check(t, locker.Exec(t.Context(), "COMMIT").Close())
	r.await("SELECT count(*) FROM t", "2")
	r.waitFor("readiness", func() bool { return r.heard.now().ready })
}
