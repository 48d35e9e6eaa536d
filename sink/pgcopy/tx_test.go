package pgcopy

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testserver"
	"millrace/sink"
)

func TestArgumentsStayText(t *testing.T) {
	values := []string{"", "NULL", `a"b\c`, "{x, y}", "'; --"}
	rows, err := on15(t).db.Query(t.Context(), "SELECT v, v IS NULL, $2::text IS NULL FROM unnest($1::text[]) v", arrayText(values), "")
	testserver.Check(t, err)
	if !slices.EqualFunc(rows, values, func(row []string, value string) bool { return slices.Equal(row, []string{value, "f", "f"}) }) {
		t.Errorf("got %q", rows)
	}
}

func TestConcurrentTransactions(t *testing.T) {
	onEveryServer(t, func(f *fixture) {
		const ddl = "CREATE TABLE t (a int PRIMARY KEY, b int)"
		f.run("one learns that it blocks another", func(f *fixture) {
			table, first, second := f.create(ddl), f.begin(), f.begin()
			rows := f.rows(table, `{"a":1}`)
			f.check(second.Insert(f.Context(), table, rows))
			if blocking, err := second.Blocking(f.Context()); blocking || err != nil {
				f.Fatalf("blocking too soon: %v", err)
			}
			inserted := inBackground(func() error { return first.Insert(f.Context(), table, rows) })
			f.awaitLockWaiters("1")
			if blocking, err := second.Blocking(f.Context()); !blocking || err != nil {
				f.Errorf("not blocking: %v", err)
			}
			second.Rollback()
			f.check(inserted())
			f.check(first.Commit(f.Context()))
			wantError(f.T, table.Insert(f.Context(), rows), sink.Refused, "Key (a)=(1) already exists")
		})
		f.run("deadlock", func(f *fixture) {
			table, first, second := f.create(ddl), f.begin(), f.begin()
			one, two := f.rows(table, `{"a":1}`), f.rows(table, `{"a":2}`)
			f.check(errors.Join(
				first.script(f.Context(), "SET LOCAL deadlock_timeout = '1h'"), first.Insert(f.Context(), table, one),
				second.script(f.Context(), "SET LOCAL deadlock_timeout = 10"), second.Insert(f.Context(), table, two)))
			inserted := inBackground(func() error { return first.Insert(f.Context(), table, two) })
			f.awaitLockWaiters("1")
			wantError(f.T, second.Insert(f.Context(), table, one), sink.Unavailable, "deadlock")
			f.check(inserted())
			wantError(f.T, second.Commit(f.Context()), sink.Invalid, "has failed")
		})
		f.run("serialization failure", func(f *fixture) {
			table, tx := f.createForUpserts(ddl), f.begin()
			f.check(tx.script(f.Context(), "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT 1"))
			f.sql("INSERT INTO t VALUES (1, 1)")
			wantError(f.T, tx.Insert(f.Context(), table, f.rows(table, `{"a":1,"b":2}`)), sink.Unavailable, "40001")
		})
		for _, upsert := range []bool{false, true} {
			f.run("cancel stops the statement", func(f *fixture) {
				f.sql(ddl)
				table, holder := f.table("t", sink.TableOptions{Upsert: upsert}), f.begin()
				rows := f.rows(table, `{"a":2} {"a":1}`)
				f.check(holder.script(f.Context(), "INSERT INTO t VALUES (1)"))
				ctx, cancel := context.WithCancel(f.Context())
				inserted := inBackground(func() error { return table.Insert(ctx, rows) })
				f.awaitLockWaiters("1")
				cancel()
				if err := inserted(); !errors.Is(err, context.Canceled) || sink.InDoubt(err) {
					f.Errorf("got %v", err)
				}
				f.awaitLockWaiters("0")
				holder.Rollback()
				f.want("TABLE t")
				f.check(table.Insert(f.Context(), rows))
			})
		}
	})
}

func TestLostConnection(t *testing.T) {
	f := on15(t)
	f.sql("CREATE TABLE t (a text PRIMARY KEY)")
	proxy := testserver.NewProxy(t, f.server.Server.Addr, testserver.ProxyOptions{})
	f.db = connect(t, strings.Replace(f.server.URL, f.server.Server.Addr, proxy.Addr, 1))
	for _, tc := range []struct {
		name, cutAt     string
		upsert, inDoubt bool
	}{
		{"during COPY", "payload", false, false},
		{"during statements", "payload", true, false},
		{"the reply to COMMIT", "C\x00\x00\x00\x0bCOMMIT", false, true},
	} {
		f.sql("TRUNCATE t")
		table := f.table("t", sink.TableOptions{Upsert: tc.upsert})
		proxy.SetHook(func(p testserver.Packet) testserver.Verdict {
			if bytes.Contains(p.Data, []byte(tc.cutAt)) {
				return testserver.Cut
			}
			return testserver.Forward
		})
		err := table.Insert(t.Context(), f.rows(table, `{"a":"payload"}`))
		wantError(t, err, sink.Unavailable, "")
		if stored := f.sql("TABLE t") != ""; sink.InDoubt(err) != tc.inDoubt || stored != tc.inDoubt {
			t.Errorf("%s: in doubt %t, stored %t", tc.name, sink.InDoubt(err), stored)
		}
		proxy.SetHook(nil)
		f.insert(table, `{"a":"next"}`)
	}
}
