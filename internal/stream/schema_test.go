package stream

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/internal/testserver"
)

func TestFollowsTheTableWhileRunning(t *testing.T) {
	onBoth(t, 1, "id integer, n smallint, old integer", func(r *rig) {
		r.start()
		r.produce(`{"id":1,"n":1,"old":1}`)
		r.await("SELECT count(*) FROM t", "1")

		r.sql("ALTER TABLE t ADD COLUMN added integer DEFAULT 0")
		r.produce(`{"id":2,"n":1,"old":1,"added":5}`)
		r.await("SELECT count(*) FROM t", "2")

		r.widen("n")
		r.produce(`{"id":3,"n":40000,"old":1,"added":6}`)
		r.await("SELECT count(*) FROM t", "3")

		r.sql("ALTER TABLE t DROP COLUMN old")
		r.produce(`{"id":4,"n":1,"old":1,"added":7}`)
		r.await("SELECT * FROM t ORDER BY id", "1 1 0,2 1 5,3 40000 6,4 1 7")
		r.expect("SELECT count(*) FROM t_rejects", "0")
	})
}

func TestNewFieldsAddColumnsUpToTheCap(t *testing.T) {
	onBoth(t, 1, "id integer", func(r *rig) {
		r.MaxColumns = 4
		r.produce(`{"id":1}`, `{"id":2,"n":5,"":1,"it's":null}`)
		r.drain()
		r.produce(`{"id":3,"it's":7,"x":"a","over":1}`)
		r.drain()
		r.expect(`SELECT * FROM t ORDER BY id`, `1 \N \N \N,2 5 \N \N,3 \N 7 a`)
		r.expect("SELECT sum(n + 1) FROM t", "6")
		if log := r.heard.now().log; !strings.Contains(log, "field=over") || strings.Contains(log, "field=x") {
			r.t.Error("only the fields that are left out should be logged as such")
		}
	})
}

func TestCreatesAMissingTable(t *testing.T) {
	onBoth(t, 2, "", func(r *rig) {
		r.CreateTable = true
		r.Convert.Columns = map[string]convert.Source{
			"o": {Kind: convert.FromOffset}, "code": {Path: []string{"c"}}, "city": {Path: []string{"place", "city"}},
		}
		r.expectError(r.tryDrain(), "no messages yet")
		r.produce(`{"id":1,"c":"0042","place":{"city":"Oslo"}}`, `not JSON`, `{"id":2,"price":1.5}`)
		checks, err := Check(r.t.Context(), r.Options)
		testserver.Check(r.t, err)
		if _, err := r.do("SELECT 1 FROM t"); err == nil || !strings.Contains(checks[0].Create, "price") {
			r.t.Errorf("Check should only show the statement: %+v", checks)
		}
		r.drain()
		r.expect("SELECT id + 1, code, city, price, o FROM t ORDER BY id", `2 0042 Oslo \N 0,3 \N \N 1.5 1`)
		r.expect("SELECT count(*) FROM t_rejects", "1")
	})
}

// budgetWatcher notes the memory in use whenever a batch is stored, and so still held.
type budgetWatcher struct {
	*witness
	budget *batch.Budget
	peak   int64
}

func (w *budgetWatcher) Stored(*StoredBatch) { w.peak = max(w.peak, w.budget.Used()) }

func TestShortMessagesForAWideTableStayInBudget(t *testing.T) {
	columns := "id Int32"
	for i := range 16 {
		columns += fmt.Sprintf(", c%d FixedString(250)", i)
	}
	r := onClickHouse(t, 1, columns)
	r.ids(0, 40_000) // 160 MB as rows, from about one megabyte of messages
	const limit = 32 << 20
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	watcher := &budgetWatcher{witness: r.heard, budget: batch.NewBudget(limit)}
	r.Budget, r.Observer, r.Lanes, r.FlushInterval = watcher.budget, watcher, 1, time.Hour
	r.drain()
	r.expect("SELECT count(), uniqExact(id) FROM t", "40000 40000")
	// Two workers have up to eight more chunks between them and the ends of the batches.
	if allowed := int64(limit + 8*8<<20); watcher.peak > allowed || watcher.peak == 0 {
		t.Errorf("%d bytes were in use, where %d are allowed", watcher.peak, allowed)
	}
}
