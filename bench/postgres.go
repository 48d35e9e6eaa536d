package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"millrace/bench/workload"
	"millrace/internal/testserver"
	"millrace/internal/testserver/pgtest"
)

// postgres is a destination table on a server of its own.
type postgres struct {
	*pgtest.Database
	table string
	csv   string // the rows, as the server's own parser reads them
}

func startPostgres(t *trial) (*postgres, error) {
	// Neither a checkpoint nor a vacuum should fall inside one loader's turn and not another's.
	settings := []string{"max_wal_size = 8GB", "checkpoint_timeout = 1h", "autovacuum = off"}
	server, err := pgtest.Start(pgtest.Options{Version: pgtest.V18, Durable: true, Settings: settings})
	if err != nil {
		return nil, err
	}
	t.closers = append(t.closers, server.Close)
	p := &postgres{Database: server.Database("bench"), table: t.workload.Table}
	t.url, t.serverPid = p.URL, server.Pid()
	t.checksum = func() (string, error) {
		return p.Do("SELECT count(*), sum(hash_record_extended(t, 0)) FROM " + p.table + " t")
	}
	t.reset = func() error {
		if err := doAll(server.Do, "DROP DATABASE IF EXISTS bench (FORCE)", "CREATE DATABASE bench"); err != nil {
			return err
		}
		return doAll(p.Do, t.workload.PostgresTable(), "CHECKPOINT")
	}
	if err := t.reset(); err != nil {
		return nil, err
	}
	if p.csv, err = postgresCSV(t); err != nil {
		return nil, err
	}
	return p, t.expect("postgres-sum", func() (string, error) {
		if err := p.loadReference(t); err != nil {
			return "", err
		}
		return t.checksum()
	})
}

// postgresCSV spells arrays and maps as PostgreSQL does.
func postgresCSV(t *trial) (string, error) {
	if t.workload.Table != workload.Events.Table {
		return t.file("csv")
	}
	path, err := t.workload.Cached(t.data, "postgres.csv", func(path string) error {
		const respell = `SELECT * REPLACE ('{' || arrayStringConcat(tags, ',') || '}' AS tags, toJSONString(props) AS props)`
		return workload.Export(respell+" FROM (\n"+t.workload.Query()+")", "CSVWithNames", path)
	})
	if err != nil {
		return "", err
	}
	return path, warm(path)
}

// loadReference fills a fresh table with the server's own reading of the generated rows.
func (p *postgres) loadReference(t *trial) error {
	if err := t.reset(); err != nil {
		return err
	}
	return p.copyFrom(p.csv, "FORMAT csv, HEADER")
}

func (p *postgres) copyFrom(path, options string) error {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, p.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return withFile(path, func(file io.Reader) error {
		_, err := conn.CopyFrom(ctx, file, "COPY "+p.table+" FROM STDIN ("+options+")")
		return err
	})
}

// binaryHalves returns two files of binary COPY data that hold the rows between them.
func (p *postgres) binaryHalves(t *trial) (halves [2]string, err error) {
	for i, side := range []string{"<", ">="} {
		halves[i], err = t.workload.Cached(t.data, fmt.Sprint("pgcopy", i), func(path string) error {
			if err := p.loadReference(t); err != nil {
				return err
			}
			middle := fmt.Sprintf("format('(%%s,0)', pg_relation_size('%s') / 8192 / 2)::tid", p.table)
			return p.copyTo(path, fmt.Sprintf("SELECT * FROM %s WHERE ctid %s (SELECT %s)", p.table, side, middle))
		})
		if err == nil {
			err = warm(halves[i])
		}
		if err != nil {
			break
		}
	}
	return halves, err
}

func (p *postgres) copyTo(path, query string) error {
	_, err := testserver.Output(p.Psql("--output", path, "-c", "COPY ("+query+") TO STDOUT (FORMAT binary)"))
	return err
}

// psql runs commands with the CSV file on standard input.
func (p *postgres) psql(commands ...string) loader {
	var args []string
	for _, command := range commands {
		args = append(args, "-c", command)
	}
	return loader{name: "psql", load: func() (cost, error) {
		file, err := os.Open(p.csv)
		if err != nil {
			return cost{}, err
		}
		defer file.Close()
		cmd := p.Psql(args...)
		cmd.Stdin = file
		spent, _, err := measureCommand(cmd)
		return spent, err
	}}
}

func (p *postgres) psqlCopy() loader {
	return p.psql(`\copy ` + p.table + ` FROM pstdin (FORMAT csv, HEADER)`)
}

func fileToPostgres(extension string) func(*trial) error {
	return func(t *trial) error {
		p, err := startPostgres(t)
		if err != nil {
			return err
		}
		halves, err := p.binaryHalves(t)
		if err != nil {
			return err
		}
		copyHalves := func() error {
			var group errgroup.Group
			for _, half := range halves {
				group.Go(func() error { return p.copyFrom(half, "FORMAT binary") })
			}
			return group.Wait()
		}
		path, err := t.file(extension)
		t.loaders = []loader{
			t.bulkload(path, p.URL),
			p.psqlCopy(),
			{name: floor, load: func() (cost, error) { return measureCall(copyHalves) }},
		}
		return err
	}
}

// upsertToPostgres loads lineitem into a table that holds half of its keys, with stale values.
func upsertToPostgres(t *trial) error {
	p, err := startPostgres(t)
	if err != nil {
		return err
	}
	halves, err := p.binaryHalves(t)
	if err != nil {
		return err
	}
	empty := t.reset
	t.reset = func() error {
		if err := empty(); err != nil {
			return err
		}
		if err := p.copyFrom(halves[0], "FORMAT binary"); err != nil {
			return err
		}
		return doAll(p.Do, "UPDATE lineitem SET price = 0, comment = 'stale'", "VACUUM (FULL, ANALYZE) lineitem",
			"ALTER TABLE lineitem ADD PRIMARY KEY (order_key, line_number)", "CHECKPOINT")
	}
	assignments, err := p.Do(`SELECT string_agg(format('%I = excluded.%1$I', column_name), ', ') FROM information_schema.columns
		WHERE table_name = 'lineitem' AND column_name NOT IN ('order_key', 'line_number')`)
	t.loaders = []loader{
		t.bulkload(p.csv, p.URL, "--upsert"),
		p.psql("CREATE TEMP TABLE staging (LIKE lineitem)", `\copy staging FROM pstdin (FORMAT csv, HEADER)`,
			"INSERT INTO lineitem SELECT * FROM staging ON CONFLICT (order_key, line_number) DO UPDATE SET "+assignments),
	}
	return err
}
