package pgcopy

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"millrace/sink"
)

// wantRefusals compares each refusal, as "block.row column message", with a prefix.
func wantRefusals(t *testing.T, refusals []sink.Refusal, prefixes ...string) {
	t.Helper()
	if len(refusals) != len(prefixes) {
		t.Fatalf("got %v, want %q", refusals, prefixes)
	}
	for i, r := range refusals {
		if got := fmt.Sprintf("%d.%d %s %s", r.Block, r.Row, r.Column, r.Message); !strings.HasPrefix(got, prefixes[i]) {
			t.Errorf("got %q, want %q...", got, prefixes[i])
		}
	}
}

func TestSift(t *testing.T) {
	onEveryServer(t, func(f *fixture) {
		f.sql(`CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
			CREATE DOMAIN positive AS int CHECK (VALUE > 0);
			CREATE FUNCTION no_nines() RETURNS trigger LANGUAGE plpgsql AS
				$$ BEGIN IF new.a = 9 THEN RAISE 'no nines' USING ERRCODE = 'MY001'; END IF; RETURN new; END $$`)
		const nine = `{"a":1} {"a":9} {"a":2}`
		for _, tc := range []struct{ name, ddl, rows, refusal string }{
			{"unique", "(a int UNIQUE)", `{"a":1} {"a":2} {"a":1}`, `0.2  duplicate key value violates unique constraint "t_a_key"; Key (a)=(1)`},
			{"deferred unique", "(a int UNIQUE INITIALLY DEFERRED)", `{"a":1} {"a":1} {"a":2}`, "0.1  duplicate key"},
			{"foreign key", "(a int REFERENCES parent)", nine, "0.1  insert or update"},
			{"deferred foreign key", "(a int REFERENCES parent INITIALLY DEFERRED)", nine, "0.1  insert or update"},
			{"check", "(a int CHECK (a < 9))", nine, "0.1  new row"},
			{"domain", "(a positive)", `{"a":0} {"a":1} {"a":2}`, "0.0 a value for domain"},
			{"trigger", "(a int); CREATE TRIGGER n AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION no_nines()", nine, "0.1  no nines"},
			{"jsonb", "(a int, j jsonb)", `{"a":1} {"a":2} {"a":3,"j":[1e999999]}`, "0.2 j value overflows"},
			{"server's parser", "(a int, q tsquery)", `{"a":1,"q":"x"} {"a":3,"q":"x & & y"} {"a":2}`, "0.1 q syntax error in tsquery"},
			{"ragged array", "(a int, m int[][])", `{"a":3,"m":[[1],[2,3],[]]} {"a":1,"m":[[1],[2]]} {"a":2}`, "0.0 m the parts"},
			{"later parent", "(a int PRIMARY KEY, p int REFERENCES t)", `{"a":1,"p":2} {"a":3,"p":9} {"a":2}`, "0.1  insert or update"},
		} {
			f.run(tc.name, func(f *fixture) {
				table := f.create("CREATE TABLE t " + tc.ddl)
				wantRefusals(f.T, f.insertSifted(table, f.rows(table, tc.rows)), tc.refusal)
				f.want("SELECT a FROM t ORDER BY a", "1", "2")
			})
		}
		f.run("inside a transaction", func(f *fixture) {
			table, tx := f.create("CREATE TABLE t (a int UNIQUE)"), f.begin()
			f.check(tx.Insert(f.Context(), table, f.rows(table, `{"a":1}`)))
			refusals, err := tx.Sift(f.Context(), table, f.rows(table, `{"a":2}`, `{"a":3} {"a":1}`), 5)
			f.check(err)
			wantRefusals(f.T, refusals, "1.1  duplicate key")
			f.check(tx.Commit(f.Context()))
			f.want("TABLE t", "1")
		})
	})
}

func TestSiftFindsScatteredRows(t *testing.T) {
	f := on15(t)
	f.sql("CREATE TABLE t (id int PRIMARY KEY, ok bool CHECK (ok))")
	random := rand.New(rand.NewPCG(1, 2))
	var blocks, want []string
	for block := range 4 {
		var rows []string
		for row := range 2500 {
			ok := random.IntN(300) > 0 && (block != 2 || row > 20)
			if rows = append(rows, fmt.Sprintf(`{"id":%d,"ok":%t}`, 2500*block+row, ok)); !ok {
				want = append(want, fmt.Sprintf("%d.%d  new row", block, row))
			}
		}
		blocks = append(blocks, strings.Join(rows, " "))
	}
	for _, upsert := range []bool{false, true} {
		f.sql("TRUNCATE t")
		table := f.table("t", sink.TableOptions{Upsert: upsert})
		rows := f.rows(table, blocks...)
		limited, err := table.Sift(t.Context(), rows, 2)
		f.check(err)
		wantRefusals(t, limited, want[:3]...)
		wantRefusals(t, f.insertSifted(table, rows), want...)
		f.want("SELECT count(*) FROM t", strconv.Itoa(10000-len(want)))
	}
}
