package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"millrace/internal/testserver"
	"millrace/internal/testserver/pgtest"
)

func TestKilledAtRandomMoments(t *testing.T) {
	eachDatabase(t, func(f *fixture) { killAtRandom(f, 8) })
}

// killAtRandom kills loads until it has done so the given number of times, emptying the table whenever one finishes.
// Each run dies as some packet passes, before or after it is delivered, so the moments do not depend on the machine's speed.
func killAtRandom(f *fixture, kills int) {
	const total = 6000
	if f.clickHouse {
		f.query("CREATE TABLE t (" + numbered + ") ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id " +
			"SETTINGS non_replicated_deduplication_window = 10000")
	} else {
		f.create(numbered)
	}
	f.write("in/0.csv", header+rows(1, 3000))
	for i := 30; i < 50; i++ {
		f.write(fmt.Sprintf("in/%d.csv", i), header+rows(100*i+1, 100*i+100))
	}
	f.write("in/9.csv.gz", gzipped(header+rows(5001, total)))
	folder, proxy, random := f.dir+"/in", f.proxy(), rand.New(rand.NewPCG(1, uint64(kills)))

	for killed, finished := 0, false; killed < kills || !finished; {
		var left atomic.Int64
		if left.Store(1 + random.Int64N(200)); killed >= kills {
			left.Store(-1)
		}
		verdict, started := []testserver.Verdict{testserver.Forward, testserver.Cut}[random.IntN(2)], make(chan *process, 1)
		proxy.SetHook(func(testserver.Packet) testserver.Verdict {
			if left.Add(-1) != 0 {
				return testserver.Forward
			}
			(<-started).Kill()
			return verdict
		})
		f.dir = f.TempDir()
		p := f.start(folder, fmt.Sprint("--chunk-bytes=", 500+random.IntN(1500)), fmt.Sprint("--batch-rows=", 100+random.IntN(300)))
		started <- p
		r := p.wait()
		if finished = r.status != -1; !finished {
			killed++
			continue
		}
		r.exits(0)
		f.expectRows(total, 1)
		f.query("TRUNCATE TABLE t")
	}
}

func TestConnectionCutAtRandomMoments(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 5000))
		var (
			mu      sync.Mutex
			writing bool
			cuts    int
		)
		random := rand.New(rand.NewPCG(2, 2))
		f.proxy().SetHook(func(p testserver.Packet) testserver.Verdict {
			mu.Lock()
			defer mu.Unlock()
			if writing = writing || bytes.Contains(p.Data, []byte("note 1")); !writing || random.IntN(50) > 0 {
				return testserver.Forward
			}
			cuts++
			if p.ToServer && random.IntN(2) == 0 {
				return testserver.ForwardThenDeaf
			}
			return testserver.Cut
		})
		f.load(small("a.csv")...).counts(5000, 0, 0)
		f.expectRows(5000, 1)
		mu.Lock()
		defer mu.Unlock()
		if cuts == 0 {
			f.Fatal("no connection was cut")
		}
	})
}

// loseAnswer lets the server store the batch that holds text, once, and hides from the program that it did.
func (f *fixture) loseAnswer(text string) {
	var (
		conn atomic.Int64
		lost atomic.Bool
	)
	f.proxy().SetHook(func(p testserver.Packet) testserver.Verdict {
		if p.ToServer && bytes.Contains(p.Data, []byte(text)) {
			conn.CompareAndSwap(0, int64(p.Conn))
		}
		answers := !p.ToServer && (f.clickHouse || bytes.Contains(p.Data, []byte("COMMIT")))
		if int64(p.Conn) != conn.Load() || !answers || lost.Swap(true) {
			return testserver.Forward
		}
		return testserver.Cut
	})
}

func TestLostAnswerIsRetriedWithoutRepeatingRows(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 2000))
		f.loseAnswer("note 1000")
		f.load(small("a.csv", "--writers=1")...).counts(2000, 0, 0).says("trying again")
		f.expectRows(2000, 1)
	})
}

func TestLostCommitIsRetriedAndItsTableCanStillBeEmptied(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	f.query(`CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE TRIGGER keep BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION keep()`)
	f.write("a.csv", header+rows(1, 10))
	var sent, lost atomic.Bool
	f.proxy().SetHook(func(p testserver.Packet) testserver.Verdict {
		if bytes.Contains(p.Data, []byte("note 10")) {
			sent.Store(true)
		} else if sent.Load() && p.ToServer && bytes.Contains(p.Data, []byte("COMMIT")) && !lost.Swap(true) {
			return testserver.Cut
		}
		return testserver.Forward
	})
	f.load("a.csv").counts(10, 0, 0).says("trying again")
	f.expectRows(10, 1)
	f.query("TRUNCATE t")
	f.load("a.csv").counts(10, 0, 0)
}

func TestLostAnswerFromAPipeIsReported(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	f.loseAnswer("note 1000")
	f.stdin = strings.NewReader(header + rows(1, 1000))
	f.fail().says("line 1 to the end, 1000 rows: perhaps stored")
	f.expectRows(1000, 1)
}

func TestBatchInDoubtInATableThatKeepsRepeats(t *testing.T) {
	for _, flag := range []string{"--assume-stored", "--assume-missing"} {
		f := newClickHouse(t)
		f.query("CREATE TABLE t (" + numbered + ") ENGINE = MergeTree ORDER BY id")
		f.write("a.csv", header+rows(1, 2000))
		f.loseAnswer("note 1000")
		stored := f.fail(small("a.csv", "--writers=1")...).RowsLoaded
		f.await("SELECT count() FROM t WHERE id = 1000", "1")

		r := f.fail("a.csv").says(fmt.Sprintf("has lines %d to", stored+2), "--assume-stored", "--assume-missing")
		if flag == "--assume-missing" {
			f.query(fmt.Sprint("DELETE FROM t WHERE id > ", stored))
		}
		f.load("a.csv", flag, regexp.MustCompile(`batch (\S+) has`).FindStringSubmatch(r.stderr)[1])
		f.expectRows(2000, 1)
	}
}

func TestBatchInDoubtThatTheTableHasForgotten(t *testing.T) {
	f := newClickHouse(t)
	f.query("CREATE TABLE t (" + numbered + ") ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 4")
	f.write("a.csv", header+rows(1, 10))
	started, sent := make(chan *process, 1), atomic.Bool{}
	f.proxy().SetHook(func(p testserver.Packet) testserver.Verdict {
		if !p.ToServer && sent.Swap(false) {
			(<-started).Kill()
		} else if bytes.Contains(p.Data, []byte("note 10")) {
			sent.Store(true)
		}
		return testserver.Forward
	})
	p := f.start("a.csv")
	started <- p
	p.wait().exits(-1)
	f.await("SELECT count() FROM t", "10")
	for id := 11; id <= 20; id++ {
		f.query(fmt.Sprintf("INSERT INTO t VALUES (%d, 'note %[1]d')", id))
	}
	f.fail("a.csv").says("may have forgotten")
	f.expectRows(20, 1)
}

func TestInterruptStopsAtABatchAndSaysHowToGoOn(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 20000))
		started := make(chan *process, 1)
		f.proxy().SetHook(func(p testserver.Packet) testserver.Verdict {
			if bytes.Contains(p.Data, []byte("note 500")) && len(started) > 0 {
				(<-started).Signal(syscall.SIGINT)
			}
			return testserver.Forward
		})
		p := f.start(small("a.csv")...)
		started <- p
		stored := p.wait().exits(exitFailed).says("interrupted", "same command again").RowsLoaded
		f.expectRows(int(stored), 1)
		f.load("a.csv").counts(20000-stored, 0, stored)
		f.expectRows(20000, 1)
	})
}

func TestInterruptWhileAPipeIsSilent(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	reader, writer, err := os.Pipe()
	testserver.Check(t, err)
	defer writer.Close()
	f.stdin = reader
	p := f.start("--batch-rows=5000", "--chunk-bytes=10000")
	_, err = writer.WriteString(header + rows(1, 100000))
	testserver.Check(t, err)
	f.await("SELECT count(*) > 0 FROM t", "t")
	p.Signal(syscall.SIGTERM)
	f.expectRows(int(p.wait().exits(exitFailed).says("interrupted", "stdin: lines 1 to").RowsLoaded), 1)
}

// crossed returns rows whose keys come back in reverse, so that neighbouring batches each hold a key that the other needs.
func crossed() string {
	var text strings.Builder
	for start := 0; start < 2000; start += 200 {
		text.WriteString(rows(start+1, start+200))
		for id := start + 200; id > start; id-- {
			fmt.Fprintf(&text, "%d,again\n", id)
		}
	}
	return header + text.String()
}

func TestRepeatedKeysInParallel(t *testing.T) {
	for name, f := range map[string]*fixture{"direct": newPostgres(t), "pooled": postgresFixture(t, pgtest.SharedBouncer(t).NewDatabase(t))} {
		t.Run(name, func(t *testing.T) {
			f.T = t
			f.create("id bigint PRIMARY KEY, note text")
			f.write("a.csv", crossed())
			f.fail(small("a.csv", "--writers=4")...).says("a.csv:202:", "duplicate key")

			f.load(small("a.csv", "--writers=4", "--max-errors=2000")...)
			f.expectRows(2000, 1)

			f.query("TRUNCATE t")
			f.load(small("a.csv", "--writers=4", "--upsert")...).counts(4000, 0, 0)
			f.expect("SELECT note, count(*) FROM t GROUP BY note", "again\t2000")
		})
	}
}

func TestLaterBatchThatHoldsAnEarlierOnesKeyGivesWay(t *testing.T) {
	f := newPostgres(t)
	f.create("id bigint PRIMARY KEY, note text")
	// The first batch dawdles, so the second takes key 300 first.
	f.query(`CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NEW; END'`)
	f.query("CREATE TRIGGER dawdle BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION dawdle()")
	f.write("a.csv", header+rows(1, 100)+"300,first\n"+rows(101, 400))
	f.load(small("a.csv", "--upsert")...)
	f.expectRows(400, 1)
}

func TestRowsMayReferToAnEarlierBatch(t *testing.T) {
	f := newPostgres(t)
	f.create("id bigint PRIMARY KEY, parent bigint REFERENCES t")
	text := "id,parent\n"
	for id := 1; id <= 2000; id++ {
		text += fmt.Sprintf("%d,%d\n", id, max(1, id-1))
	}
	f.write("a.csv", text)
	f.load(small("a.csv")...).counts(2000, 0, 0)
}
