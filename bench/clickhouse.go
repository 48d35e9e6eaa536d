package main

import (
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"millrace/bench/workload"
	"millrace/internal/testserver/chtest"
)

const clickHouseClient = "clickhouse-client"

// clickHouse is a destination table on a server of its own.
type clickHouse struct {
	*chtest.Database
	table   string
	columns []column
}

type column struct{ name, typ, byDefault string }

func startClickHouse(t *trial) (*clickHouse, error) {
	server, err := chtest.Start(chtest.Options{})
	if err != nil {
		return nil, err
	}
	t.closers = append(t.closers, server.Close)
	c := &clickHouse{Database: server.Database("bench"), table: t.workload.Table}
	t.url, t.serverPid = c.URL, server.Pid()
	t.checksum = func() (string, error) { return c.checksum(c.table) }
	t.reset = func() error {
		// The whole database goes, so that no bookkeeping table remembers the last load.
		if err := doAll(server.Do, "DROP DATABASE IF EXISTS bench SYNC", "CREATE DATABASE bench"); err != nil {
			return err
		}
		return doAll(c.Do, t.workload.ClickHouseTable(), "SYSTEM STOP MERGES bench."+c.table)
	}
	if err := t.reset(); err != nil {
		return nil, err
	}
	described, err := c.Do("SELECT name, type, default_expression FROM system.columns WHERE database = 'bench' AND table = '" + c.table + "' ORDER BY position FORMAT TSVRaw")
	if err != nil {
		return nil, err
	}
	for line := range strings.SplitSeq(described, "\n") {
		name, typ, _ := strings.Cut(line, "\t")
		typ, byDefault, _ := strings.Cut(typ, "\t")
		c.columns = append(c.columns, column{name, typ, byDefault})
	}
	return c, t.expect("clickhouse-sum", func() (string, error) { return c.checksum("(" + c.typed(t.workload) + ")") })
}

func doAll(do func(string) (string, error), statements ...string) error {
	for _, statement := range statements {
		if _, err := do(statement); err != nil {
			return err
		}
	}
	return nil
}

// list spells each column and joins them with commas.
func (c *clickHouse) list(spell func(column) string) string {
	parts := make([]string, len(c.columns))
	for i, col := range c.columns {
		parts[i] = spell(col)
	}
	return strings.Join(parts, ", ")
}

func (c *clickHouse) structure() string {
	return c.list(func(col column) string {
		if col.byDefault != "" {
			return col.name + " " + col.typ + " DEFAULT " + col.byDefault
		}
		return col.name + " " + col.typ
	})
}

// typed returns the generating query with the table's own types.
func (c *clickHouse) typed(w workload.Workload) string {
	casts := c.list(func(col column) string { return fmt.Sprintf("CAST(%s AS %s) AS %[1]s", col.name, col.typ) })
	return "SELECT " + casts + " FROM (\n" + w.Query() + ")"
}

// checksum covers every value of every row, in any order of rows.
func (c *clickHouse) checksum(from string) (string, error) {
	values := c.list(func(col column) string {
		if strings.HasPrefix(col.typ, "Nullable") { // one NULL would make the whole row's hash NULL
			return fmt.Sprintf("isNull(%s), ifNull(toString(%[1]s), '')", col.name)
		}
		return col.name
	})
	return c.Do("SELECT count(), sum(cityHash64(" + values + ")) FROM " + from)
}

func fileToClickHouse(extension string) func(*trial) error {
	return func(t *trial) error {
		c, err := startClickHouse(t)
		if err != nil {
			return err
		}
		path, err := t.file(extension)
		if err != nil {
			return err
		}
		native, err := t.workload.Cached(t.data, "native", func(path string) error {
			return workload.Export(c.typed(t.workload), "Native", path)
		})
		if err != nil {
			return err
		}
		format := workload.Formats[extension]
		t.loaders = []loader{
			t.bulkload(path, c.URL), c.client(path, format, c.Server.Addr, "NONE"), c.upload("http-upload", path, format), c.upload(floor, native, "Native"),
		}
		if strings.Contains(extension, ".") { // compressed, which only the client tells from the name
			t.loaders = slices.Delete(t.loaders, 2, 3)
		}
		return warm(native)
	}
}

// client has ClickHouse's parsers read the file and send native blocks, as clickhouse-client does.
func (c *clickHouse) client(path, format, address, compression string) loader {
	insert := fmt.Sprintf("INSERT INTO FUNCTION remote('%s', '%s', '%s') SELECT * FROM file(%s, %s, %s)",
		address, c.Name, c.table, workload.Quote(path), format, workload.Quote(c.structure()))
	return loader{name: clickHouseClient, load: func() (cost, error) {
		// The embedded build is slower to start than the real client, so start-up is not held against it.
		startup, err := measureLocal("SELECT 1", compression)
		if err != nil {
			return cost{}, err
		}
		spent, err := measureLocal(insert, compression)
		spent.wall -= startup.wall
		spent.cpu -= startup.cpu
		return spent, err
	}}
}

func measureLocal(query, compression string) (cost, error) {
	cmd, err := chtest.LocalCommand("--network_compression_method="+compression, "--max_partitions_per_insert_block=0", "--query", query)
	if err != nil {
		return cost{}, err
	}
	spent, output, err := measureCommand(cmd)
	if err != nil {
		return cost{}, err
	}
	return spent, chtest.LocalError(output)
}

// upload sends the file as it is, for the server to parse.
func (c *clickHouse) upload(name, path, format string) loader {
	params := url.Values{"database": {c.Name}, "max_partitions_per_insert_block": {"0"}, "query": {"INSERT INTO " + c.table + " FORMAT " + format}}
	send := func(file io.Reader) error {
		_, err := c.Server.Post(params, file)
		return err
	}
	return loader{name: name, load: func() (cost, error) {
		return measureCall(func() error { return withFile(path, send) })
	}}
}
