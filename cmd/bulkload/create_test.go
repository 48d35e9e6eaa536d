package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestCreate(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.write("in/year=2025/a.csv", "Order No,zip,price,day,at,spare\n1,0042,1.5,2025-01-31,2025-01-31 10:00:00,x\n")
		f.write("in/year=2026/b.csv.gz", gzipped("Order No,zip,price,day,at,spare\n2,1234,,2026-02-01,2026-02-01 11:00:00,y\n"))
		f.fail("in").says("--create")
		args := []string{
			"in", "--create", "--rename=Order No=id", "--key=id", "--type=price=numeric(9,2)", "--set=batch=7", "--columns=zip,price,day,at,year",
		}
		f.fail(append(args, "--type=nope=text")...).says(`"nope"`)
		f.load(append(args, "--dry-run")...).counts(2, 0, 0).says("CREATE TABLE")
		if _, err := f.do("SELECT 1 FROM t"); err == nil {
			f.Fatal("a dry run created the table")
		}

		f.write("in/year=2026/b.csv.gz", gzipped("Order No,zip,price,day,at,spare\n2,1234,2,2026-02-01,2026-02-01 11:00:00,y\n"))
		f.load(args...).counts(2, 0, 0).says("CREATE TABLE", "numeric(9,2)")
		f.load(args...).counts(0, 0, 2)
		f.expect("SELECT id + batch + year, zip, day + 1 FROM t WHERE price = 1.5", "2033\t0042\t2025-02-01")
	})
}

func TestCreateFromAPipeLosesNoRowAndAltersNoValue(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		// The pipe is longer than its sample, so the last value is not seen in time.
		f.stdin = strings.NewReader(gzipped(header + rows(1, 500000) + "0.5,half\n"))
		f.load("--create", "--max-errors=1").counts(500000, 1, 0).says("stdin:500002:")
		f.expect("SELECT count(*), sum(id) FROM t", "500000\t125000250000")
	})
}

func TestShardsCreateOneTable(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		for i := range 8 {
			f.write(fmt.Sprintf("in/%d.csv", i), header+rows(10*i+1, 10*i+10))
		}
		for _, p := range []*process{f.start("in", "--create", "--shard=0/2"), f.start("in", "--create", "--shard=1/2")} {
			p.wait().exits(0)
		}
		f.expectRows(80, 1)
	})
}
