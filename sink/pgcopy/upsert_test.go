package pgcopy

import (
	"errors"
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

// Full rows, partial rows and deletes are applied to a table and to a map. Each
// table takes them by other routes.
func TestRandomChanges(t *testing.T) {
	const columns = "a int DEFAULT -1, b int DEFAULT -2"
	onEveryServer(t, func(f *fixture) {
		for name, ddl := range map[string]string{
			"independent keys": "id int PRIMARY KEY, " + columns,
			"updates first":    "id int PRIMARY KEY, " + columns + " CHECK (b > -3)",
			"inexact key":      "id numeric PRIMARY KEY, " + columns,
			"two indexes":      "id int PRIMARY KEY, " + columns + ", UNIQUE (a, id)",
		} {
			f.run(name, func(f *fixture) {
				table := f.createForUpserts("CREATE TABLE t (" + ddl + ")")
				m := model{dice{rand.New(rand.NewPCG(4, 4))}, map[int][2]int{}}
				for _, kinds := range []string{"F", "FPKD", "P", "FFFFFFFPD"} {
					f.check(table.Insert(f.Context(), m.changes(f, table, kinds)))
					var want []string
					for _, id := range slices.Sorted(maps.Keys(m.state)) {
						want = append(want, fmt.Sprintf("%d|%d|%d", id, m.state[id][0], m.state[id][1]))
					}
					f.want("TABLE t ORDER BY id", want...)
				}
			})
		}
	})
}

type model struct {
	dice
	state map[int][2]int
}

// changes returns rows that are Full, Partial, a Key alone or a Delete.
func (m model) changes(f *fixture, table sink.Table, kinds string) *batch.Batch {
	b := &batch.Batch{}
	for range 3 {
		var rows []string
		var deletes []bool
		for range 2 * minStagedRows {
			id, value, kind := m.IntN(8*minStagedRows), m.IntN(1e6), kinds[m.IntN(len(kinds))]
			row, known := m.state[id]
			if !known {
				row = [2]int{-1, -2}
			}
			text := fmt.Sprintf(`{"id":%d`, id)
			if kind == 'F' || kind == 'P' {
				row[0], text = value, text+fmt.Sprintf(`,"a":%d`, value)
			}
			if kind == 'F' {
				row[1], text = value, text+fmt.Sprintf(`,"b":%d`, value)
			}
			if m.state[id] = row; kind == 'D' {
				delete(m.state, id)
			}
			rows, deletes = append(rows, text+"}"), append(deletes, kind == 'D')
		}
		block := f.rows(table, strings.Join(rows, " ")).Blocks[0]
		block.Deletes = deletes
		b.Blocks = append(b.Blocks, block)
	}
	return b
}

// manyRows repeats an object with the numbers from 1, enough times to be staged.
func manyRows(format string) string {
	rows := make([]string, minStagedRows)
	for i := range rows {
		rows[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(rows, " ")
}

func TestStaging(t *testing.T) {
	onEveryServer(t, func(f *fixture) {
		// Rows of one statement have one cmin.
		const statements = "SELECT count(*), count(DISTINCT cmin::text) FROM t"
		f.run("one statement, and no table left", func(f *fixture) {
			table := f.createForUpserts("CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, stage int NOT NULL DEFAULT 7)")
			f.check(f.db.Transact(f.Context(), func(tx *Tx) error {
				return errors.Join(tx.Insert(f.Context(), table, f.rows(table, manyRows(`{"id":-%d,"a":"x","stage":1}`))),
					tx.Insert(f.Context(), table, f.rows(table, manyRows(`{"id":%d,"a":"y","stage":2}`))))
			}))
			f.want(statements, "2000|2")
			f.insert(table, manyRows(`{"id":%d,"stage":null}`))
			f.want("SELECT a, stage, count(DISTINCT cmin::text) FROM t GROUP BY 1, 2 ORDER BY 1", "x|1|1", "y|7|1")
			f.insert(table, manyRows(`{"id":%d}`)+` {"id":0,"a":"z"}`)
			f.want("SELECT count(*) FROM t", "2001")
			f.want("SELECT relname FROM pg_class WHERE relpersistence = 't'")
		})
		f.run("a value that the server cannot parse", func(f *fixture) {
			table := f.create("CREATE DOMAIN nibble AS bit(4); CREATE TABLE t (id int, q tsquery, n nibble)")
			rows := f.rows(table, `{"id":0,"q":"& &","n":"1111"} {"id":0,"q":"a","n":"11110"} `+manyRows(`{"id":%d,"q":"a","n":"1111"}`))
			wantRefusals(f.T, f.insertSifted(table, rows), "0.0 q syntax error", "0.1 n bit string length")
			f.want(statements, "1000|1")
		})
		f.run("a unique value passes from row to row", func(f *fixture) {
			table := f.createForUpserts("CREATE TABLE t (id int PRIMARY KEY, a int UNIQUE)")
			f.insert(table, `{"id":0,"a":1} {"id":0,"a":0}`, manyRows(`{"id":%d,"a":%[1]d}`))
			f.want("SELECT count(*) FROM t WHERE a = id", "1001")
		})
	})
	f := on15(t)
	f.sql("CREATE TABLE t (id int, r int4range); ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t WITH CHECK (id > 0)")
	user := f.as("INSERT ON t")
	for _, tc := range []struct{ change, statements string }{{"GRANT %s TO", "1"}, {"REVOKE %s FROM", "1000"}} {
		f.sql("TRUNCATE t; " + fmt.Sprintf(tc.change, "TEMP ON DATABASE "+f.server.Name) + " PUBLIC")
		user.insert(user.table("t", sink.TableOptions{}), manyRows(`{"id":%d,"r":"empty"}`))
		f.want("SELECT count(DISTINCT cmin::text) FROM t", tc.statements)
	}
}
