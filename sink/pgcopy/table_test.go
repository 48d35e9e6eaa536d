package pgcopy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/sink"
)

func TestSchema(t *testing.T) {
	table := on15(t).create(`CREATE DOMAIN code AS varchar(3) NOT NULL DEFAULT 'x'; CREATE DOMAIN subcode AS code;
		CREATE TABLE t (id int PRIMARY KEY, gone int, n bigint GENERATED ALWAYS AS IDENTITY, c subcode,
			twice int GENERATED ALWAYS AS (2 * id) STORED, price numeric(20, 2) NOT NULL, during tsrange);
		ALTER TABLE t DROP gone`)
	var got []string
	for _, field := range table.Schema().Fields {
		base := field.Type.Base()
		got = append(got, fmt.Sprintf("%s %s null=%t default=%t required=%t key=%t width=%d chars=%d parsed=%t", field.Name, base.Name,
			field.Type.HoldsNull(), field.HasDefault, field.Required, field.Key, base.Width, base.MaxChars, base.Parsed))
	}
	want := []string{
		"id integer null=false default=false required=true key=true width=4 chars=0 parsed=false",
		"n bigint null=false default=true required=false key=false width=8 chars=0 parsed=false",
		"c subcode null=false default=true required=false key=false width=0 chars=3 parsed=false",
		"price numeric(20,2) null=false default=false required=true key=false width=16 chars=0 parsed=false",
		"during tsrange null=true default=false required=false key=false width=0 chars=0 parsed=true",
	}
	if !slices.Equal(got, want) || !slices.Equal(table.Schema().Computed, []string{"twice"}) {
		t.Errorf("got %s\ncomputed %v", strings.Join(got, "\n"), table.Schema().Computed)
	}
}

func TestTableBehaviour(t *testing.T) {
	onEveryServer(t, func(f *fixture) {
		f.run("defaults row by row", func(f *fixture) {
			table := f.create(`CREATE TABLE t (a int, b smallint DEFAULT -5, c text NOT NULL DEFAULT 'c', d text,
				e int GENERATED ALWAYS AS (a + b) STORED)`)
			f.insert(table, `{"a":1} {"a":2,"b":0,"d":"x"} {"a":3,"b":null,"c":null}`, `{"a":4,"c":""}`)
			f.want("TABLE t ORDER BY a", `1|-5|c|\N|-4`, `2|0|c|x|2`, `3|\N|c|\N|\N`, `4|-5||\N|-1`)
		})
		f.run("rows of only defaults", func(f *fixture) {
			f.insert(f.create(`CREATE TABLE t (id serial, a text NOT NULL DEFAULT 'd')`), `{"a":null} {"a":null}`)
			f.want("TABLE t ORDER BY id", "1|d", "2|d")
		})
		f.run("partitions", func(f *fixture) {
			table := f.create(`CREATE TABLE t (a int, b text DEFAULT 'd') PARTITION BY RANGE (a);
				CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)`)
			f.insertSifted(table, f.rows(table, `{"a":1} {"a":25} {"a":11,"b":"x"}`))
			f.want("SELECT tableoid::regclass, * FROM t ORDER BY a", "low|1|d", "high|11|x")
		})
		f.run("a trigger fills a column and sees rows in order", func(f *fixture) {
			table := f.create(`CREATE TABLE t (a int, b int DEFAULT 0, before bigint NOT NULL);
				CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.before = count(*) FROM t; RETURN new; END';
				CREATE TRIGGER fill BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fill()`)
			f.insert(table, `{"a":1} {"a":2,"b":1} {"a":3}`)
			f.want("TABLE t ORDER BY a", "1|0|0", "2|1|1", "3|0|2")
		})
		f.run("view", func(f *fixture) {
			f.sql(`CREATE TABLE t (a int, b int DEFAULT 7); CREATE VIEW v AS TABLE t`)
			f.insert(f.table("v", sink.TableOptions{}), `{"a":1} {"a":2,"b":null}`)
			f.want("TABLE t ORDER BY a", "1|7", `2|\N`)
		})
		f.run("names", func(f *fixture) {
			f.sql(`CREATE SCHEMA "My.Schema"; CREATE TABLE "My.Schema"."a""b; --" ("Key ""k""" int PRIMARY KEY, "select" text);
				CREATE TABLE "order" (a int)`)
			for _, upsert := range []bool{false, true} {
				table := f.table(`"My.Schema"."a""b; --"`, sink.TableOptions{Upsert: upsert})
				f.insert(f.table(table.Name(), sink.TableOptions{Upsert: upsert}), fmt.Sprintf(`{"Key \"k\"":1,"select":"%t"}`, upsert))
			}
			f.want(`TABLE "My.Schema"."a""b; --"`, "1|true")
			if name := f.table("ORDER", sink.TableOptions{}).Name(); name != `public."order"` {
				f.Errorf("got name %s", name)
			}
			for name, cause := range map[string]sink.Cause{"nothing": sink.Missing, "no.thing": sink.Missing, `a"b`: sink.Invalid} {
				_, err := f.db.Table(f.Context(), name, sink.TableOptions{})
				wantError(f.T, err, cause, "")
			}
		})
	})
}

func TestMoreShapesThanStatements(t *testing.T) {
	const columns = 9 // 512 shapes
	var ddl, sum, rows []string
	for bit := range columns {
		ddl, sum = append(ddl, fmt.Sprintf("c%d int DEFAULT 0", bit)), append(sum, fmt.Sprintf("c%d", bit))
	}
	for id := range 2 << columns {
		row := fmt.Sprintf(`{"id":%d`, id)
		for bit := range columns {
			if id&(1<<bit) != 0 {
				row += fmt.Sprintf(`,"c%d":%d`, bit, 1<<bit)
			}
		}
		rows = append(rows, row+"}")
	}
	f := on15(t)
	f.sql("CREATE TABLE t (id int PRIMARY KEY, " + strings.Join(ddl, ", ") + ")")
	for _, upsert := range []bool{false, true} {
		f.sql("TRUNCATE t")
		f.insert(f.table("t", sink.TableOptions{Upsert: upsert}), strings.Join(rows, " "))
		f.want("SELECT count(*) FROM t WHERE id % 512 = "+strings.Join(sum, " + "), "1024")
	}
}

func TestSequences(t *testing.T) {
	onEveryServer(t, func(f *fixture) {
		for _, tc := range []struct{ name, id, rows, next string }{
			{"serial", "serial", `{"id":1} {"id":2}`, "3"},
			{"only the first key", "smallserial", `{"id":1}`, "2"},
			{"identity", "bigint GENERATED ALWAYS AS IDENTITY", `{"id":9} {"id":4}`, "10"},
			{"never backwards", "int GENERATED BY DEFAULT AS IDENTITY (START 100)", `{"id":5}`, "100"},
			{"descending", "int GENERATED BY DEFAULT AS IDENTITY (INCREMENT -1)", `{"id":-7} {"id":-2}`, "-8"},
			{"keys beyond its range", "int GENERATED BY DEFAULT AS IDENTITY (MAXVALUE 50)", `{"id":99} {"id":3}`, "4"},
			{"some rows draw on it", "serial", `{"a":0} {"id":1} {"id":2}`, "4"},
		} {
			for _, upsert := range []bool{false, true} {
				f.run(tc.name, func(f *fixture) {
					f.sql("CREATE TABLE t (id " + tc.id + " PRIMARY KEY, a int)")
					f.insert(f.table("t", sink.TableOptions{Upsert: upsert}), tc.rows)
					f.want("INSERT INTO t DEFAULT VALUES RETURNING id", tc.next)
				})
			}
		}
		f.run("a refused key does not move it", func(f *fixture) {
			table := f.create("CREATE TABLE t (id serial CHECK (id < 100))")
			f.insertSifted(table, f.rows(table, `{"id":2147483647} {"id":3}`))
			f.want("INSERT INTO t DEFAULT VALUES RETURNING id", "4")
		})
		f.run("open transactions do not wait for each other", func(f *fixture) {
			table := f.create("CREATE TABLE t (id serial)")
			f.check(f.begin().Insert(f.Context(), table, f.rows(table, `{"id":20}`)))
			f.check(f.begin().Insert(f.Context(), table, f.rows(table, `{"id":10}`)))
			f.want("INSERT INTO t DEFAULT VALUES RETURNING id", "21")
		})
	})
}

func TestPrivileges(t *testing.T) {
	f := on15(t)
	f.sql("CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY, a int, b int); CREATE TABLE closed (a int)")
	user := f.as("INSERT (id, a) ON t")
	table := user.table("t", sink.TableOptions{})
	user.insert(table, `{"a":1}`)
	wantError(t, table.Insert(t.Context(), f.rows(table, `{"id":5}`)), sink.Denied, "GRANT SELECT, UPDATE ON SEQUENCE t_id_seq")
	f.want("TABLE t", `1|1|\N`)
	closed := user.table("closed", sink.TableOptions{})
	wantError(t, closed.Insert(t.Context(), f.rows(closed, `{"a":1}`)), sink.Denied, "closed")
	// The table is there, so no right to create one is needed.
	f.check(user.db.Create(t.Context(), sink.TableSpec{Name: "t"}))
}

func TestRowLevelSecurity(t *testing.T) {
	for _, upsert := range []bool{false, true} {
		f := on15(t)
		f.sql(`CREATE TABLE t (id int PRIMARY KEY, tenant text DEFAULT 'ours'); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
			CREATE POLICY own ON t USING (tenant = 'ours')`)
		user := f.as("ALL ON t")
		table := user.table("t", sink.TableOptions{Upsert: upsert})
		refusals := user.insertSifted(table, f.rows(table, `{"id":1} {"id":2,"tenant":"theirs"} {"id":3,"tenant":"ours"}`))
		wantRefusals(t, refusals, "0.1  new row violates row-level security policy")
		f.want("TABLE t ORDER BY id", "1|ours", "3|ours")
	}
}

func TestAlteredTable(t *testing.T) {
	onEveryServer(t, func(f *fixture) {
		for _, change := range []string{
			"ALTER TABLE t ALTER a TYPE float8", "ALTER TABLE t ALTER b TYPE numeric(9, 1)", "ALTER TABLE t ADD c int",
			"ALTER TABLE t DROP b", "ALTER TABLE t ALTER b SET DEFAULT 1", "ALTER TABLE t ALTER b SET NOT NULL",
			"DROP TABLE t; CREATE TABLE t (a float8, b numeric(9, 2))",
		} {
			f.run(change, func(f *fixture) {
				table := f.create("CREATE TABLE t (a bigint, b numeric(9, 2))")
				f.sql("TRUNCATE t; CREATE INDEX ON t (a); ANALYZE t")
				f.wantChanged(table, false)
				f.sql(change)
				f.wantChanged(table, true)
				wantError(f.T, table.Insert(f.Context(), f.rows(table, `{"a":12}`)), sink.Changed, "altered")
				fresh := f.table("t", sink.TableOptions{})
				if err := fresh.Insert(f.Context(), f.rows(table, `{"a":12}`)); sink.CauseOf(err) != sink.Changed {
					f.Errorf("old rows into the new table: %v", err)
				}
				f.want("TABLE t")
			})
		}
		f.run("while the insert waits, under an old snapshot", func(f *fixture) {
			table := f.create("CREATE TABLE t (a bigint)")
			alter, insert := f.begin(), f.begin()
			f.check(insert.script(f.Context(), "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1"))
			f.check(alter.script(f.Context(), "ALTER TABLE t ALTER a TYPE float8"))
			rows := f.rows(table, `{"a":12}`)
			inserted := inBackground(func() error { return insert.Insert(f.Context(), table, rows) })
			f.awaitLockWaiters("1")
			f.check(alter.Commit(f.Context()))
			wantError(f.T, inserted(), sink.Changed, "altered")
		})
		f.run("a new index or check changes no column", func(f *fixture) {
			table := f.createForUpserts("CREATE TABLE t (a int PRIMARY KEY, b int); INSERT INTO t VALUES (1, 1)")
			f.sql("ALTER TABLE t ADD UNIQUE (b), ADD CHECK (b IS NOT NULL)")
			f.wantChanged(table, false)
			f.insert(table, `{"a":1}`)
		})
		f.run("a new label", func(f *fixture) {
			table := f.create("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (a mood[])")
			f.sql("ALTER TYPE mood ADD VALUE 'glad'")
			f.wantChanged(table, true)
		})
	})
}

func (f *fixture) wantChanged(table sink.Table, want bool) {
	f.Helper()
	if changed, err := table.Changed(f.Context()); changed != want || err != nil {
		f.Errorf("Changed gave %t, %v", changed, err)
	}
}

func TestCreate(t *testing.T) {
	list := func(of *batch.Type) *batch.Type { return &batch.Type{Kind: batch.Array, Elems: []*batch.Type{of}} }
	text := &batch.Type{Kind: batch.String}
	spec := sink.TableSpec{Name: `"New ""one"""`, Key: []string{"Id"}, Columns: []sink.ColumnSpec{
		{Name: "Id", Type: &batch.Type{Kind: batch.UInt, Width: 4}},
		{Name: "huge", Type: nullable(&batch.Type{Kind: batch.UInt, Width: 8})},
		{Name: "price", Type: &batch.Type{Kind: batch.Decimal, Precision: 9, Scale: 2}},
		{Name: "tags", Type: list(nullable(text))},
		{Name: "nested", Type: nullable(list(list(text)))},
		{Name: "own", Type: &batch.Type{Name: "varchar(5)"}},
	}}
	onEveryServer(t, func(f *fixture) {
		var racers []func() error
		for range 4 {
			racers = append(racers, inBackground(func() error { return f.db.Create(f.Context(), spec) }))
		}
		for _, created := range racers {
			f.check(created())
		}
		table := f.table(spec.Name, sink.TableOptions{Upsert: true})
		f.check(table.AddColumns(f.Context(), []sink.ColumnSpec{{Name: "price", Type: text}, {Name: "a, b", Type: text}}))
		f.want(`SELECT attname, format_type(atttypid, atttypmod), attnotnull FROM pg_attribute
			WHERE attrelid = '"New ""one"""'::regclass AND attnum > 0 ORDER BY attnum`,
			"Id|bigint|t", "huge|numeric|f", "price|numeric(9,2)|t", "tags|text[]|t", "nested|jsonb|f", "own|character varying(5)|f", "a, b|text|f")
		long := []sink.ColumnSpec{{Name: strings.Repeat("é", 32), Type: text}}
		wantError(f.T, table.AddColumns(f.Context(), long), sink.Invalid, "rename the column")
	})
}

// A name that is accepted must come out as identifiers and nothing else.
func FuzzQuoteTable(f *testing.F) {
	for _, seed := range []string{"t", `A."b.c"`, `"a""b"`, `a"; drop`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		quoted, err := quoteTable(name)
		if err != nil {
			return
		}
		var outside string
		for i, part := range strings.Split(quoted, `"`) {
			if i%2 == 0 {
				outside += part
			}
		}
		if again, _ := quoteTable(quoted); again != quoted || outside != "" && outside != "." {
			t.Errorf("%q became %q, then %q", name, quoted, again)
		}
	})
}
