package main

import (
	"encoding/json"
	"strings"
	"testing"

	"millrace/internal/testserver"
)

func TestRejectsCanBeFixedAndLoaded(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered + ", CONSTRAINT positive CHECK (id > 0)")
		f.write("a.csv", "note,id\nnote 1,1\n\"note\n2\",two\n\nnote 3,-3\nnote 4,4\n")
		f.write("b.jsonl", `{"id":5,"note":"note 5"}`+"\n"+`{"id":6.5,"note":"note 6"}`+"\n")
		f.fail("a.csv", "b.jsonl", "--max-errors=2", "--rejects=bad.jsonl").says("more than 2 bad rows")
		f.load("a.csv", "b.jsonl", "--max-errors=3", "--rejects=bad.jsonl").counts(3, 3, 0)

		type reject struct {
			Raw, File, Reason string
			Line              int
		}
		want := []reject{
			{"\"note\n2\",two", "a.csv", "invalid", 3}, {`{"id":6.5,"note":"note 6"}`, "b.jsonl", "invalid", 2}, {"note 3,-3", "a.csv", "refused", 6},
		}
		lines := strings.Split(strings.TrimSpace(f.rejects()), "\n")
		if len(lines) != len(want) {
			f.Fatalf("the rejects are %q", lines)
		}
		for i, line := range lines {
			var got reject
			if testserver.Check(f, json.Unmarshal([]byte(line), &got)); got != want[i] {
				f.Errorf("got %+v, want %+v", got, want[i])
			}
		}

		f.fail("bad.jsonl").says("bad.jsonl:1:")
		f.fail("bad.jsonl", "--max-errors=9", "--rejects=bad.jsonl").says("also the input")
		f.write("bad.jsonl", strings.NewReplacer(`note\n2\",two`, `note 2\",2`, "6.5", "6", ",-3", ",3").Replace(f.rejects()))
		f.load("bad.jsonl").counts(3, 0, 0)
		f.expectRows(6, 1)
	})
}

func TestRetriesDoNotAddToTheErrorsAllowed(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	f.write("a.csv", header+rows(1, 500)+"bad,1\n"+rows(501, 1500)+"bad,2\n"+rows(1501, 2000))
	for range 2 {
		f.fail(small("a.csv", "--max-errors=1")...).says("a.csv:1503:")
	}
	f.load("a.csv", "--max-errors=-1")
	f.expectRows(2000, 1)
}

func TestRejectsFileThatExists(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	f.write("a.csv", header+"1,a\nbad,\xff\n")
	args := []string{"a.csv", "--dry-run", "--max-errors=1", "--rejects=bad.jsonl"}

	f.write("bad.jsonl", "precious\n")
	f.fail(args...).says("holds something else")
	f.write("bad.jsonl", `{"millrace_reject":2}`+"\n")
	f.fail(args...).says("format version 2")

	f.write("bad.jsonl", `{"millrace_reject":1,"raw":"cut sho`)
	f.load(args...)
	if got := f.rejects(); !strings.HasPrefix(got, `{"millrace_reject":1,"raw_base64":"YmFkLP8="`) {
		t.Fatalf("the rejects are %q", got)
	}
}

func TestDryRunChecksEveryRowAndWritesNothing(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.write("a.csv", header+rows(1, 1000)+"bad,row\n")
		f.fail("a.csv", "--dry-run").says("a.csv:1002:")
		f.load("a.csv", "--dry-run", "--max-errors=1").counts(1000, 1, 0)
		f.expectRows(0, 1)
		if _, err := f.do("SELECT 1 FROM _millrace_ledger"); err == nil {
			f.Fatal("a ledger was created")
		}
	})
}

func TestRejectsAloneKeepsTheRowThatStopsTheLoad(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	f.write("a.csv", header+rows(1, 2)+"bad,1\nbad,2\n")
	for range 2 {
		f.fail("a.csv", "--rejects=bad.jsonl").says("a.csv:4:").counts(0, 0, 0)
	}
	if got := f.rejects(); strings.Count(got, "\n") != 1 || !strings.Contains(got, `"raw":"bad,1"`) {
		t.Fatalf("the rejects are %q", got)
	}
}

func TestFileWhoseRowsWereAllRejectedIsTriedAgain(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		f.query("INSERT INTO t VALUES (1, 'note 1')")
		f.write("a.csv", header+rows(2, 5))
		f.load("a.csv", "--max-errors=-1", "--rename=note=id", "--rename=id=note").counts(0, 4, 0)
		f.load("a.csv").counts(4, 0, 0)
		f.load("a.csv").counts(0, 0, 4)
		f.expectRows(5, 1)
	})
}
