package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/pgtest"
	"millrace/internal/testserver/s3test"
)

func gzipped(text string) string {
	var buffer bytes.Buffer
	w := gzip.NewWriter(&buffer)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return buffer.String()
}

func TestSameRowsForAnyChunkBatchAndWriters(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	f.write("a.csv", "\xef\xbb\xbfid,note\r\n1,\"a\r\nb\"\r\n\r\n2,5\" nail\r\n3,\"\"\"\"\r\n4,é")
	for size := 1; size < 40; size += 3 {
		f.load("a.csv", "--force", fmt.Sprint("--chunk-bytes=", size), fmt.Sprint("--batch-rows=", 1+size%4), fmt.Sprint("--writers=", 1+size%5))
	}
	f.expect("SELECT id, to_json(note), count(*) FROM t GROUP BY id, note ORDER BY id",
		"1\t\"a\\r\\nb\"\t13\n2\t\"5\\\" nail\"\t13\n3\t\"\\\"\"\t13\n4\t\"é\"\t13")
}

func TestManySmallFilesShareAnInsert(t *testing.T) {
	f := newClickHouse(t)
	f.create(numbered)
	for i := range 1500 {
		f.write(fmt.Sprintf("in/a-rather-long-name-%d.csv", i), header+rows(2*i+1, 2*i+2))
	}
	f.load("in/*.csv").counts(3000, 0, 0)
	f.expect("SELECT uniqExact(_part) FROM t", "1")
	f.load("in").counts(0, 0, 3000)
	f.expectRows(3000, 1)
}

func TestColumnsFromElsewhere(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.create("id bigint, city text, day date, tag text, raw text, rest text, note text DEFAULT 'none'")
		record := `{"key":1,"place":{"city":"Oslo"},"other":[2]}`
		f.write("day=2026-01-31/a.jsonl", record+"\n")
		f.load(".", "--rename=key=id", "--path=city=place.city", "--set=tag=a=b", "--raw-column=raw", "--rest-column=rest")
		f.expect("SELECT * FROM t", "1\tOslo\t2026-01-31\ta=b\t"+record+"\t{\"other\":[2]}\tnone")

		f.query("TRUNCATE TABLE t")
		f.write("day=2000-01-01/city=New%20York/b.csv", "id,day,note,spare\n2,2026-02-01,dropped,x\n")
		f.fail("day=2000-01-01").says(`"spare"`, "--ignore-extra")
		f.fail("day=2000-01-01", "--columns=id,nope").says(`"nope"`)
		f.load("day=2000-01-01", "--columns=id,day,city")
		f.expect("SELECT id, city, day, note FROM t", "2\tNew York\t2026-02-01\tnone")
	})
}

func TestSpellingFlags(t *testing.T) {
	f := newPostgres(t)
	f.create("name text, price numeric(6,2), day date, at timestamptz, epoch timestamptz")
	f.write("a.txt", "caf\xe9|1.234,567|03/04/2026|2026-07-01 12:00:00|1000\n-|-|-|-|-\n")
	r := f.load("a.txt", "--format=csv", "--delimiter=|", "--fields=name,price,day,at,epoch", "--encoding=latin1", "--null=-",
		"--decimal-mark=comma", "--date-order=dmy", "--timezone=Europe/Berlin", "--epoch-unit=ms")
	f.expect("SELECT * FROM t", "café\t1234.57\t2026-04-03\t2026-07-01 10:00:00+00\t1970-01-01 00:00:01+00\n\\N\t\\N\t\\N\t\\N\t\\N")
	if r.Rounded != 1 {
		t.Errorf("%d values were counted as rounded", r.Rounded)
	}
}

func TestArchiveThatIsCutShortIsFinishedLater(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	whole := gzipped(header + rows(1, 50000))
	f.write("a.csv.gz", whole[:len(whole)*3/4])
	stored := f.fail("a.csv.gz", "--chunk-bytes=20000", "--batch-rows=5000").says("a.csv.gz", "cut short").RowsLoaded
	f.write("a.csv.gz", whole)
	f.load("a.csv.gz").counts(50000-stored, 0, stored)
	f.expectRows(50000, 1)
}

func TestManyFilesNeedFewDescriptors(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	for i := 1; i <= 500; i++ {
		f.write(fmt.Sprintf("in/%d.csv.gz", i), gzipped(header+rows(i, i)))
	}
	_, err := testserver.Run(f.dir, "sh", "-c", `ulimit -n 64 && exec "$0" in --to "$1" --table t`, testserver.Binary(t, "bulkload"), f.url)
	testserver.Check(t, err)
	f.expectRows(500, 1)
}

func TestS3(t *testing.T) {
	store := s3test.New(t)
	store.Put(t, "in/a.csv", []byte(header+rows(1, 50000)))
	store.Put(t, "in/more/b c+d.csv.gz", []byte(gzipped(header+rows(50001, 50100))))
	store.Put(t, "in/_SUCCESS", []byte("not data"))
	store.Put(t, "inside.csv", []byte("not in the folder"))
	eachDatabase(t, func(f *fixture) {
		f.create(numbered)
		proxy := testserver.NewProxy(f, store.Addr, testserver.ProxyOptions{})
		var cut atomic.Bool
		proxy.SetHook(func(p testserver.Packet) testserver.Verdict {
			if bytes.Contains(p.Data, []byte("note 4000")) && !bytes.HasPrefix(p.Data, []byte("HTTP")) && !cut.Swap(true) {
				return testserver.Cut
			}
			return testserver.Forward
		})
		f.env = s3test.Env(proxy.Addr)
		f.load("s3://data/in/**/*.gz").counts(100, 0, 0)
		f.load("s3://data/in").counts(50000, 0, 100)
		f.load("s3://data/in/a.csv").counts(0, 0, 50000)
		if f.expectRows(50100, 1); !cut.Load() {
			f.Error("no download was cut")
		}

		f.fail("s3://data/absent.csv").says("no files found")
		f.env = append(f.env, "AWS_SECRET_ACCESS_KEY=hunter2")
		f.fail("s3://data/in").says("SignatureDoesNotMatch").hidesPassword()
	})
}

// hidesPassword checks for the one that all these tests use.
func (r result) hidesPassword() {
	r.f.Helper()
	if strings.Contains(r.stdout+r.stderr, "hunter2") {
		r.f.Errorf("the output shows a secret: %s%s", r.stdout, r.stderr)
	}
}

func TestSecretsInAnInputURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" || r.URL.Path != "/a.csv" {
			http.NotFound(w, r)
			return
		}
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(header+rows(1, 10)+"bad,row\n"))
	}))
	defer server.Close()
	f := newPostgres(t)
	f.create(numbered)
	base := strings.Replace(server.URL, "//", "//user:hunter2@", 1)
	f.load(base+"/a.csv?signature=hunter2", "--max-errors=1", "--rejects=bad.jsonl").says(server.URL + "/a.csv:12:").hidesPassword()
	f.load(base+"/a.csv?signature=hunter2-renewed").counts(0, 0, 10).hidesPassword()
	f.fail(base + "/b.csv?signature=hunter2").says("404").hidesPassword()
	f.fail(base + "/%zz?signature=hunter2").says("malformed").hidesPassword()
	if kept := f.rejects() + f.query("SELECT * FROM _millrace_ledger"); strings.Contains(kept, "hunter2") {
		t.Errorf("a secret was stored: %s", kept)
	}
}

func TestPasswordsAndLeastPrivileges(t *testing.T) {
	ch := clickHouseFixture(t, chtest.New(t, chtest.Options{Users: "<loader><password>hunter2</password><networks><ip>127.0.0.1</ip></networks>" +
		"<grants><query>GRANT SELECT ON default.*</query><query>GRANT INSERT ON default.t</query></grants></loader>"}).Database("default"))
	ch.create(numbered)
	pg := postgresFixture(t, pgtest.NewDatabase(t))
	pg.create(numbered)
	pg.query("DROP ROLE IF EXISTS loader; CREATE ROLE loader LOGIN PASSWORD 'hunter2'; GRANT INSERT ON t TO loader")
	closed, err := testserver.FreePort()
	testserver.Check(t, err)

	for _, f := range []*fixture{ch, pg} {
		scheme, _, _ := strings.Cut(f.url, "://")
		to := func(password, addr string) string {
			return "--to=" + scheme + "://loader:" + password + "@" + addr + f.url[strings.LastIndex(f.url, "/"):]
		}
		f.write("a.csv", header+rows(1, 10))
		f.load("a.csv", to("hunter2", f.addr)).counts(10, 0, 0).says("cannot keep the ledger").hidesPassword()
		for _, args := range [][]string{
			{to("hunter2-wrong", f.addr)}, {to("hunter2", testserver.Addr(closed))}, {to("hunter2%zz", f.addr)},
			{to("hunter2", f.addr), "--table=absent"}, {strings.Replace(to("hunter2", f.addr), scheme, "mysql", 1)},
		} {
			r := f.fail(append(args, "a.csv")...)
			if r.hidesPassword(); strings.Count(r.stderr, "\n") != 1 {
				t.Errorf("want one line: %s", r.stderr)
			}
		}
		f.start("a.csv", "-"+to("hunter2", f.addr)[2:]).wait().exits(exitUsage).hidesPassword()

		// A ledger that someone else has made is no more use.
		f.write("b.csv", header+rows(11, 20))
		f.load("b.csv")
		f.write("c.csv", header+rows(21, 30))
		f.load("c.csv", to("hunter2", f.addr)).says("cannot keep the ledger")
		f.expectRows(30, 1)
	}
}

func TestServerTooOldForTheLedger(t *testing.T) {
	f := clickHouseFixture(t, chtest.New(t, chtest.Options{Version: chtest.Oldest}).NewDatabase(t))
	f.query("CREATE TABLE t (id Int64, note String) ENGINE = MergeTree ORDER BY id")
	f.write("a.csv", header+rows(1, 10))
	f.load("a.csv").says("cannot keep the ledger")
	f.expect("SELECT count(), sum(id) FROM t", "10\t55")
}
