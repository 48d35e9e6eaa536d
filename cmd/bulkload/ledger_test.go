package main

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
)

func TestFileThatIsUnchangedGrownOrReplaced(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		path := f.write("a.csv", header+rows(1, 1000))
		f.load(small("a.csv")...).counts(1000, 0, 0)
		f.load(path).counts(0, 0, 1000).says("already loaded")

		f.write("a.csv", header+rows(1, 1500))
		f.load("./a.csv", "--chunk-bytes=333").counts(500, 0, 1000)
		f.write("a.csv", header+rows(1, 1500)+"x,y\n")
		f.fail("a.csv").says("a.csv:1502:")

		f.write("a.csv", header+rows(1501, 1600))
		f.load("a.csv").counts(100, 0, 0).says("loaded as a new one")
		f.load("a.csv").counts(0, 0, 100)
		f.expectRows(1600, 1)
	})
}

func TestFileEditedAfterItsLoadIsNotLoadedTwice(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		for _, bad := range []int{1, 5, 900} { // the first two leave no piece as it was
			f.query("TRUNCATE TABLE t")
			f.write("a.csv", header+rows(1, bad-1)+"bad,row\n"+rows(bad+1, 1000))
			f.load(small("a.csv", "--max-errors=1")...).counts(999, 1, 0)
			f.write("a.csv", header+rows(1, 1000))
			f.fail("a.csv").says("has been edited", "--force")
			f.expect("SELECT count(*) FROM t", "999")
		}
		f.load("a.csv", "--force").counts(1000, 0, 0)

		f.write("b.csv", header+"bad,row\n"+rows(2001, 2010))
		f.load("b.csv", "--max-errors=1")
		f.write("b.csv", header+rows(2011, 2020))
		f.load("b.csv").counts(10, 0, 0).says("loaded as a new one")
	})
}

func TestRejectsFixedInTwoRoundsAreNotLoadedTwice(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	f.write("a.csv", header+"one,note 1\ntwo,note 2\n"+rows(3, 10))
	f.load("a.csv", "--max-errors=2", "--rejects=bad.jsonl")
	f.write("bad.jsonl", strings.Replace(f.rejects(), "two,", "2,", 1))
	f.load("bad.jsonl", "--max-errors=1").counts(1, 1, 0)
	f.write("bad.jsonl", strings.Replace(f.rejects(), "one,", "1,", 1))
	f.fail("bad.jsonl").says("has been edited")
}

func TestFileThatGrowsAfterALineWithNoEnd(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	f.write("a.csv", header+"1,note 1")
	f.load("a.csv")
	f.write("a.csv", header+"1,note 1\n2,note 2")
	f.load("a.csv").counts(1, 0, 1)
	f.write("a.csv", header+"1,note 1\n2,note 23,x\n")
	f.fail("a.csv").says("a.csv:3:", "before it was complete")
	f.expectRows(2, 1)
}

func TestSameCommandFromAnotherFolder(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 2000)+"bad,row\n")
		stored := f.fail(small("a.csv")...).RowsLoaded

		f.dir = f.TempDir()
		f.write("a.csv", header+rows(1, 2001))
		f.load("a.csv").counts(2001-stored, 0, stored)

		f.dir = f.TempDir()
		f.write("a.csv", header+rows(2002, 2010))
		f.load("a.csv").counts(9, 0, 0)
		f.expectRows(2010, 1)
	})
}

func TestEqualFilesUnderTwoNamesBothLoad(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("one/a.csv", header+rows(1, 10))
		f.write("two/a\xff'\\\".csv", header+rows(1, 10))
		f.write("two/empty.csv", "")
		f.load("one", "two", "one/a.csv").counts(20, 0, 0)
		f.load("two", "one").counts(0, 0, 20)
		f.expectRows(10, 2)
	})
}

func TestBadLineFixedBetweenRuns(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 2999)+"three thousand,note 3000\n"+rows(3001, 5000))
		stored := f.fail(small("a.csv")...).says(`a.csv:3001: column "id": value "three thousand"`, "same command again").RowsLoaded
		if stored == 0 || stored >= 3000 {
			f.Fatalf("%d rows were stored before the bad line", stored)
		}
		f.expectRows(int(stored), 1)

		f.write("a.csv", header+"0"+rows(1, 5000))
		f.fail(small("a.csv")...).says("has changed in lines 1 to", "unfinished load")

		f.write("a.csv", header+rows(1, 5000))
		f.load(small("a.csv")...).counts(5000-stored, 0, stored)
		f.expectRows(5000, 1)
	})
}

func TestLineThatTheServerRefusesFixedBetweenRuns(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered + ", CONSTRAINT positive CHECK (id > 0)")
		f.write("a.csv", header+rows(1, 1999)+"-2000,note 2000\n"+rows(2001, 4000))
		f.fail(small("a.csv")...).says("a.csv:2001:", "positive")
		f.write("a.csv", header+rows(1, 4000))
		f.load(small("a.csv")...)
		f.expectRows(4000, 1)
	})
}

func TestForceIsSafeToRunAgainUntilItFinishes(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 1000))
		f.write("b.csv", header+rows(1001, 2000))
		f.load("a.csv", "b.csv")

		f.write("b.csv", header+rows(1001, 1999)+"bad,row\n")
		f.fail(small("a.csv", "b.csv", "--force")...)
		f.write("b.csv", header+rows(1001, 2000))
		f.load(small("a.csv", "b.csv", "--force")...)
		f.expectRows(2000, 2)

		f.load("a.csv", "b.csv").counts(0, 0, 2000)
		f.load("a.csv", "b.csv", "--force").counts(2000, 0, 0)
		f.expectRows(2000, 3)
	})
}

func TestEmptiedOrRecreatedTableVoidsItsLedger(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 100))
		f.write("b.csv", header+rows(101, 200))
		f.load("a.csv", "b.csv")
		for _, sql := range []string{"TRUNCATE TABLE t", "DELETE FROM t WHERE id > 0"} {
			f.query(sql)
			f.load("a.csv").counts(100, 0, 0)
			f.load("a.csv", "b.csv").counts(100, 0, 100)
			f.expectRows(200, 1)
		}
		f.query("DROP TABLE t")
		f.create(numbered)
		f.query("INSERT INTO t VALUES (201, 'note 201')")
		f.load("a.csv", "b.csv")
		f.expectRows(201, 1)
	})
}

func TestPipeDoesNotHideThatEarlierRowsAreGone(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 10))
		f.load("a.csv")
		for _, flags := range [][]string{{"--atomic", "--replace=rows"}, nil} {
			if flags == nil {
				f.query("TRUNCATE TABLE t")
			}
			f.stdin = strings.NewReader(header + rows(11, 20))
			f.load(flags...)
			f.load("a.csv").counts(10, 0, 0)
			f.expectRows(20, 1)
		}
	})
}

func TestRowPolicyDoesNotVoidTheLedger(t *testing.T) {
	const policy = "<databases><default><t><filter>id = 0</filter></t></default></databases></blind>"
	server := chtest.New(t, chtest.Options{Users: strings.Replace(chtest.User("blind", "blind"), "</blind>", policy, 1)})
	for _, f := range []*fixture{clickHouseFixture(t, server.Database("default")), newPostgres(t)} {
		f.create(numbered)
		if !f.clickHouse {
			f.query(`CREATE ROLE blind LOGIN PASSWORD 'blind'; GRANT ALL ON t TO blind; GRANT ALL ON SCHEMA public TO blind;
				ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY blind ON t FOR INSERT WITH CHECK (true)`)
			t.Cleanup(func() { f.query("DROP OWNED BY blind; DROP ROLE blind") }) // a role outlives its database
		}
		address, err := url.Parse(f.url)
		testserver.Check(t, err)
		address.User = url.UserPassword("blind", "blind")
		f.url = address.String()
		f.write("a.csv", header+rows(1, 10))
		for range 2 {
			f.query("TRUNCATE TABLE t")
			f.load("a.csv").counts(10, 0, 0)
			f.load("a.csv").counts(0, 0, 10)
			f.expectRows(10, 1)
		}
	}
}

func TestTableThatPassesItsRowsOnKeepsItsLedger(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	f.query(`CREATE TABLE inbox (LIKE t);
		CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO t SELECT NEW.*; RETURN NULL; END';
		CREATE TRIGGER pass BEFORE INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION pass()`)
	f.write("a.csv", header+rows(1, 10))
	f.load("a.csv", "--table=inbox")
	f.load("a.csv", "--table=inbox").counts(0, 0, 10)
	f.expectRows(10, 1)
}

func TestFourShardsLoadAFolderOnce(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		for i := range 40 {
			f.write(fmt.Sprintf("in/%d.csv", i), header+rows(100*i+1, 100*i+100))
		}
		// The first round creates the ledger, the second finds it void, and the third has nothing to do.
		for round, want := range []int64{4000, 4000, 0} {
			var workers []*process
			for i := range 4 {
				workers = append(workers, f.start(small("in", "--shard", strconv.Itoa(i)+"/4")...))
			}
			var loaded int64
			for _, worker := range workers {
				r := worker.wait().exits(0)
				if loaded += r.RowsLoaded; r.Files == 0 {
					f.Error("a worker had no files")
				}
			}
			if f.expectRows(4000, 1); loaded != want {
				f.Fatalf("round %d loaded %d rows, want %d", round, loaded, want)
			}
			if round == 0 {
				f.query("TRUNCATE TABLE t")
			}
		}
	})
}

func TestSameCommandManyTimesAtOnce(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 5000))
		var started []*process
		for range 3 {
			started = append(started, f.start(small("a.csv")...), f.start("a.csv"))
		}
		for _, p := range started {
			if r := p.wait(); r.status != 0 {
				r.exits(exitFailed).says("another process is loading")
			}
		}
		f.load("a.csv")
		f.expectRows(5000, 1)
	})
}

func TestSecondProcessJoinsALoadThatIsRunning(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 20000))
		direct := f.url
		f.proxy().SetHook(func(testserver.Packet) testserver.Verdict {
			time.Sleep(time.Millisecond)
			return testserver.Forward
		})
		first := f.start(small("a.csv")...)
		f.await("SELECT least(count(*), 1) FROM t", "1")
		f.url = direct
		for _, p := range []*process{f.start("a.csv"), first} {
			if r := p.wait(); r.status != 0 {
				r.exits(exitFailed).says("another process is loading")
			}
		}
		f.load("a.csv")
		f.expectRows(20000, 1)
	})
}

func TestClaimThatLostItsPlaceIsNeverRepeated(t *testing.T) {
	f := newClickHouse(t)
	f.create(numbered)
	f.write("a.csv", header+rows(1, 10))
	f.load("a.csv")
	// This is what a rival leaves if it is killed before it can withdraw.
	rival := "INSERT INTO _millrace_ledger SELECT * REPLACE ('%s' AS token) FROM _millrace_ledger WHERE state = 1 LIMIT 1"
	f.query(fmt.Sprintf(rival, "FIRST"))
	f.load("a.csv").counts(0, 0, 10)

	// With the winner in doubt too, there is no telling which of them was inserted.
	f.query("DELETE FROM _millrace_ledger WHERE state = 3")
	f.query(fmt.Sprintf(rival, "SECOND"))
	f.fail("a.csv").says("batch SECOND", "another process is loading")
	f.expectRows(10, 1)
}

func TestNewerLedgerIsRefused(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 10))
		f.load("a.csv")
		if f.clickHouse {
			f.query("ALTER TABLE _millrace_ledger UPDATE format_version = 2 WHERE 1 SETTINGS mutations_sync = 1")
		} else {
			f.query("UPDATE _millrace_ledger SET format_version = 2")
		}
		f.fail("a.csv").says("format version 2", "upgrade")
	})
}

func TestFailureWithoutALedgerSaysWhichRowsAreIn(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.stdin = strings.NewReader(header + rows(1, 2000) + "bad,row\n")
		r := f.fail(small()...).says("stdin:2002:")
		r.says(fmt.Sprintf("stdin: lines 1 to %d, %d rows: stored", r.RowsLoaded+1, r.RowsLoaded))
		f.expectRows(int(r.RowsLoaded), 1)
	})
}
