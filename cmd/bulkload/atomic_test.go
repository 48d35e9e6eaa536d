package main

import (
	"bytes"
	"testing"

	"millrace/internal/testserver"
)

func TestAtomicStoresAllOrNothing(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("old.csv", header+rows(1, 10))
		f.load("old.csv")
		f.write("a.csv", header+rows(11, 2000)+"bad,row\n")
		f.fail(small("a.csv", "--atomic")...).counts(0, 0, 0).says("table is unchanged")
		f.fail(small("a.csv", "--atomic", "--replace=rows")...)
		f.expectRows(10, 1)

		f.write("a.csv", header+rows(11, 2000))
		f.load(small("a.csv", "--atomic")...).counts(1990, 0, 0)
		f.load("a.csv", "--atomic").counts(0, 0, 1990)
		f.expectRows(2000, 1)
		f.load(small("old.csv", "a.csv", "--atomic", "--force")...)
		f.expectRows(2000, 2)

		for range 2 {
			f.load("old.csv", "--atomic", "--replace=rows").counts(10, 0, 0)
			f.expectRows(10, 1)
		}
		f.load("old.csv", "a.csv").counts(1990, 0, 10)
		f.expectRows(2000, 1)
	})
}

func TestAtomicLoadThatIsKilledLeavesNothing(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 2000))
		started := make(chan *process, 1)
		f.proxy().SetHook(func(p testserver.Packet) testserver.Verdict {
			if bytes.Contains(p.Data, []byte("note 1500")) && len(started) > 0 {
				(<-started).Kill()
			}
			return testserver.Forward
		})
		p := f.start(small("a.csv", "--atomic")...)
		started <- p
		p.wait().exits(-1)
		f.expectRows(0, 1)
		f.load("a.csv", "--atomic")
		f.expectRows(2000, 1)
		if f.clickHouse {
			f.expect("SHOW TABLES", "_millrace_ledger\nt")
		}
	})
}

func TestAtomicWithRowsThatTheServerRefuses(t *testing.T) {
	f := newPostgres(t)
	f.create("id bigint PRIMARY KEY, note text")
	f.write("a.csv", header+rows(1, 1000)+"5,again\n")
	f.fail(small("a.csv", "--atomic")...).says("a.csv:1002:", "duplicate key")
	f.expectRows(0, 1)
	f.load(small("a.csv", "--atomic", "--max-errors=1")...).counts(1000, 1, 0)
	f.expectRows(1000, 1)
}

func TestReplacePartitions(t *testing.T) {
	f := newClickHouse(t)
	f.query("CREATE TABLE t (" + numbered + ") ENGINE = MergeTree PARTITION BY intDiv(id, 10) ORDER BY id")
	f.write("a.csv", header+rows(1, 39))
	f.load("a.csv", "--atomic")
	f.write("b.csv", header+"11,new\n35,new\n45,new\n")
	f.load("b.csv", "--atomic", "--replace=partitions")
	f.expect("SELECT _partition_id AS p, count() FROM t GROUP BY p ORDER BY p", "0\t9\n1\t1\n2\t10\n3\t1\n4\t1")
}

func TestAtomicRefusesWhatItCannotPromise(t *testing.T) {
	f := newClickHouse(t)
	f.write("a.csv", header+rows(1, 5))
	f.create(numbered)
	f.query("CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT id FROM t")
	f.fail("a.csv", "--atomic").says("materialized views")
	f.query("CREATE TABLE m (" + numbered + ") ENGINE = Memory")
	f.fail("a.csv", "--atomic", "--table=m").says("needs a MergeTree table")

	f = newPostgres(t)
	f.write("a.csv", header+rows(1, 5))
	f.create("id bigint PRIMARY KEY, note text")
	f.query("CREATE TABLE child (id bigint REFERENCES t ON DELETE CASCADE)")
	f.fail("a.csv", "--atomic", "--replace=partitions").says("only ClickHouse")
	f.fail("a.csv", "--atomic", "--replace=rows").says("foreign key")
}

func TestInputWithNoBytesDoesNotReplaceTheRows(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.query("INSERT INTO t VALUES (1, 'note 1')")
		f.write("a.csv", "")
		f.fail("a.csv", "--atomic", "--replace=rows").says("no bytes", "unchanged")
		f.expectRows(1, 1)
		f.write("a.csv", header)
		f.load("a.csv", "--atomic", "--replace=rows")
		f.expectRows(0, 1)
	})
}
