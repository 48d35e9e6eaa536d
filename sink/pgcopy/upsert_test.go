package pgcopy

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/sink"
)

func TestUpsert(t *testing.T) {
	onEveryServer(t, func(f *fixture) {
		for name, columns := range map[string]string{
			"by ON CONFLICT": "a text", "a needed column": "a text NOT NULL", "a checked column": "a text CHECK (a IS NOT NULL)",
		} {
			f.run("omitted stays and null gives the default: "+name, func(f *fixture) {
				table := f.createForUpserts("CREATE TABLE t (id int PRIMARY KEY, b int NOT NULL DEFAULT 5, " + columns + ")")
				f.insert(table, `{"id":1,"a":"x","b":1} {"id":2,"a":"y","b":2} {"id":3,"a":"z"}`)
				f.insert(table, `{"id":1,"b":8} {"id":1,"b":9} {"id":2,"b":null}`, `{"id":3} {"id":1,"a":"w"}`)
				f.want("TABLE t ORDER BY id", "1|9|w", "2|5|y", "3|5|z")
			})
		}
		f.run("a partial row for a new key", func(f *fixture) {
			table := f.createForUpserts("CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, b int); INSERT INTO t VALUES (1, 'x', 0)")
			wantRefusals(f.T, f.insertSifted(table, f.rows(table, `{"id":1,"b":1} {"id":2,"b":2}`)), "0.1 a null value")
			f.want("TABLE t", "1|x|1")
		})
		f.run("keys that are equal in other bytes", func(f *fixture) {
			table := f.createForUpserts("CREATE TABLE t (id numeric PRIMARY KEY, a int)")
			f.insert(table, strings.Repeat(`{"id":1.0,"a":1} `, 2)+`{"id":2,"a":2} {"id":3,"a":3} {"id":1.00,"a":4}`)
			f.want("TABLE t ORDER BY id", "1.0|4", "2|2", "3|3")
		})
		f.run("a named key", func(f *fixture) {
			f.sql("CREATE TABLE t (id serial PRIMARY KEY, a int, b text, c int, UNIQUE (b, a) INCLUDE (c))")
			f.insert(f.table("t", sink.TableOptions{Upsert: true, Key: []string{"a", "b"}}), `{"a":1,"b":"x","c":1} {"a":1,"b":"x","c":2}`)
			f.want("TABLE t", "1|1|x|2")
			for phrase, key := range map[string][]string{`CREATE UNIQUE INDEX ON public.t ("a")`: {"a"}, "not among": {"z"}} {
				_, err := f.db.Table(f.Context(), "t", sink.TableOptions{Upsert: true, Key: key})
				wantError(f.T, err, sink.Invalid, phrase)
			}
			f.sql("ALTER TABLE t DROP id")
			_, err := f.db.Table(f.Context(), "t", sink.TableOptions{Upsert: true})
			wantError(f.T, err, sink.Invalid, "no primary key")
		})
		f.run("a delete without upserts", func(f *fixture) {
			table := f.create("CREATE TABLE t (id int PRIMARY KEY)")
			rows := f.rows(table, `{"id":1}`)
			rows.Blocks[0].Deletes = []bool{true}
			wantError(f.T, table.Insert(f.Context(), rows), sink.Invalid, "needs upserts")
		})
		f.run("random changes", testRandomChanges)
		f.run("no statement outlives its transaction", func(f *fixture) {
			table := f.createForUpserts("CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0))")
			tx := f.begin()
			f.check(tx.script(f.Context(), "SAVEPOINT s"))
			wantError(f.T, tx.Insert(f.Context(), table, f.rows(table, `{"id":0}`)), sink.Refused, "t_id_check")
			f.check(tx.script(f.Context(), "ROLLBACK TO s"))
			f.check(tx.Insert(f.Context(), table, f.rows(table, `{"id":1}`)))
			if left, err := tx.Query(f.Context(), "SELECT name FROM pg_prepared_statements"); len(left) > 0 || err != nil {
				f.Errorf("left prepared: %v, %v", left, err)
			}
		})
	})
}

// testRandomChanges applies full rows, partial rows and deletes to the table and to a map.
func testRandomChanges(f *fixture) {
	table := f.createForUpserts("CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT -1, b int DEFAULT -2)")
	random := rand.New(rand.NewPCG(4, 4))
	state := map[int][2]int{}
	for _, oddsOfOddRow := range []int{3, 40, 2000} {
		b := &batch.Batch{}
		for range 3 {
			var rows []string
			var deletes []bool
			for range 700 {
				id, value, kind := random.IntN(900), random.IntN(1e6), random.IntN(oddsOfOddRow)
				old, known := state[id]
				if !known {
					old = [2]int{-1, -2}
				}
				switch deletes = append(deletes, kind == 0); kind {
				case 0:
					rows = append(rows, fmt.Sprintf(`{"id":%d}`, id))
					delete(state, id)
				case 1:
					rows, state[id] = append(rows, fmt.Sprintf(`{"id":%d,"a":%d}`, id, value)), [2]int{value, old[1]}
				default:
					rows, state[id] = append(rows, fmt.Sprintf(`{"id":%d,"a":%d,"b":%[2]d}`, id, value)), [2]int{value, value}
				}
			}
			block := f.rows(table, strings.Join(rows, " ")).Blocks[0]
			block.Deletes = deletes
			b.Blocks = append(b.Blocks, block)
		}
		f.check(table.Insert(f.Context(), b))
		var want []string
		for _, id := range slices.Sorted(maps.Keys(state)) {
			want = append(want, fmt.Sprintf("%d|%d|%d", id, state[id][0], state[id][1]))
		}
		f.want("TABLE t ORDER BY id", want...)
	}
}
