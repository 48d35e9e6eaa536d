package main

import (
	"strings"
	"testing"

	"millrace/internal/testserver/chtest"
)

func TestGrownFileIsNotReadTwoWays(t *testing.T) {
	f := newPostgres(t)
	for _, tc := range []struct{ column, value, first, second, says string }{
		{"date", "03/04/2026", "--date-order=dmy", "--date-order=mdy", `date order was "dmy" and is now "mdy"`},
		{"numeric", "1,234", "--decimal-mark=point", "--decimal-mark=comma", "decimal comma was not set and is now true"},
		{"timestamptz", "2026-01-01 10:00:00", "--timezone=Asia/Tokyo", "--timezone=UTC", `timezone was "Asia/Tokyo"`},
		{"timestamptz", "86400", "--epoch-unit=s", "--epoch-unit=ms", "epoch unit"},
		{"date", "15-Jun-24", "--first-year=1950", "--first-year=1900", "first year was 1950"},
		{"text", `a\tb`, "--escapes=backslash", "--escapes=none", `format was "tsv" and is now "csv"`},
		{"text", "-", "--null=-", "--null=NA", `null was ["-"]`},
		{"text", "x", "--header=yes", "--skip-lines=2", "its header"},
	} {
		f.query("DROP TABLE IF EXISTS t")
		f.create("id bigint, v " + tc.column)
		text := "id\tv\n1\t" + tc.value + "\n"
		f.write("a.tsv", text)
		f.load("a.tsv", tc.first).counts(1, 0, 0)
		f.write("a.tsv", text+"2\t"+tc.value+"\n")
		f.fail("a.tsv", tc.second).says("read the file another way", tc.says)
		f.load("a.tsv", tc.first).counts(1, 0, 1)
		f.load("a.tsv", tc.second).counts(0, 0, 2) // with nothing left to load, nothing is at stake
		f.expect("SELECT count(*) FROM t GROUP BY v", "2")
	}
}

func TestFlagThatLeavesStoredRowsAloneMayBeAdded(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		note := "text"
		if f.clickHouse {
			note = "LowCardinality(String)"
		}
		f.create("id bigint, note " + note + ", day date")
		dated := func(from, to int, day string) string { return strings.ReplaceAll(rows(from, to), "\n", ","+day+"\n") }
		f.write("a.csv", "id,note,day\n"+dated(1, 9, "2024-06-15")+dated(10, 10, "15-Jun-24")+dated(11, 2000, "2024-06-15")+dated(2001, 3000, "15-Jun-24"))
		stored := f.fail(small("a.csv", "--max-errors=1")...).says("a.csv:2002:").RowsLoaded
		if stored < 1000 {
			f.Fatalf("only %d rows were stored before the bad line", stored)
		}
		f.load(small("a.csv", "--max-errors=1", "--first-year=1950")...).counts(2999-stored, 0, stored)
		f.expect("SELECT count(*), count(DISTINCT id), min(day), max(day) FROM t", "2999\t2999\t2024-06-15\t2024-06-15")
	})
}

func TestUnfinishedTypedFileIsNotReadTwoWays(t *testing.T) {
	db := chtest.NewDatabase(t)
	f := clickHouseFixture(t, db)
	f.create("id bigint, day date")
	f.write("a.parquet", string(db.Export(t, "SELECT number AS id, if(id = 999, 'bad', '03/04/2026') AS day FROM numbers(1000)", "Parquet")))
	stored := f.fail(small("a.parquet", "--date-order=dmy")...).RowsLoaded
	f.fail("a.parquet", "--date-order=mdy", "--max-errors=1").says(`date order was "dmy"`)
	f.load("a.parquet", "--date-order=dmy", "--timezone=UTC", "--max-errors=1").counts(999-stored, 1, stored)
	f.expect("SELECT day, count(*) FROM t GROUP BY day", "2026-04-03\t999")
}

func TestBatchInDoubtIsRepeatedAsItWasRead(t *testing.T) {
	f := newClickHouse(t)
	f.create("id bigint, day date")
	f.write("a.csv", "id,day\n1,03/04/2026\n")
	f.load("a.csv", "--date-order=dmy")
	// This leaves a claim whose insert never arrived, in a table that is not empty.
	f.query("DELETE FROM _millrace_ledger WHERE state = 3")
	f.query("INSERT INTO _millrace_ledger SELECT * REPLACE (concat(token, 'x') AS token) FROM _millrace_ledger")
	f.query("DELETE FROM _millrace_ledger WHERE token NOT LIKE '%x'") // a token's own end is in capitals
	f.query("INSERT INTO t VALUES (2, '2026-04-03')")
	f.query("DELETE FROM t WHERE id = 1")
	f.load("a.csv", "--date-order=mdy").says("repeated a batch")
	f.expect("SELECT day, count(*) FROM t GROUP BY day", "2026-04-03\t2")
}

func TestFileIsNotSkippedOrResumedWithOtherColumnFlags(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create(numbered + ", region text, memo text")
		f.write("a.csv", header+rows(1, 1000)+"bad,row\n")
		stored := f.fail(small("a.csv", "--set=region=eu")...).RowsLoaded
		f.write("a.csv", header+rows(1, 1001))
		f.fail("a.csv", "--set=region=us").says("read the file another way", `"value":"eu"`)
		f.fail("a.csv", "--set=region=eu", "--rename=note=memo").says("read the file another way")
		f.fail("a.csv", "--set=region=eu", "--columns=id").says("read the file another way")
		f.load("a.csv", "--set=region=eu").counts(1001-stored, 0, stored)

		f.load("a.csv", "--set=region=eu", "--columns=id,note").counts(0, 0, 1001) // the same rows
		f.fail("a.csv", "--set=region=us").says("--force")
		f.load("a.csv", "--set=region=us", "--force").counts(1001, 0, 0)
		f.load("a.csv", "--set=region=us").counts(0, 0, 1001)
		f.expect("SELECT region, count(*) FROM t GROUP BY region ORDER BY region", "eu\t1001\nus\t1001")
	})
}
