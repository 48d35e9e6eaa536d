package soak

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/pgtest"
)

// A database has the table events, which does not store offsets: nothing but
// the protocol keeps its rows single.
type database struct {
	// oneRowEach says that the format cannot put two rows in a message.
	oneRowEach bool

	url     string // through the proxy
	proxy   *testserver.Proxy
	do      func(sql string) (string, error)
	restart func() error
	// steps are the traps on the way of every batch.
	steps []string
	// acknowledges reports whether a reply says that rows are stored.
	acknowledges func(reply []byte) bool
	// rejectID reads a message's id from the key of its reject.
	rejectID string
	widen    string
	// hasView says that the view totals counts the rows.
	hasView bool
}

func newClickHouse(t testing.TB) *database {
	server := chtest.New(t, chtest.Options{})
	db := server.NewDatabase(t)
	const window = " SETTINGS non_replicated_deduplication_window = 10000"
	db.Query(t, `CREATE TABLE events (id Int64, line Int8, size Int16, amount Int32, note String,
		CONSTRAINT positive CHECK amount > 0) ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id`+window)
	db.Query(t, `CREATE TABLE totals (bucket Int64, n UInt64, ids Int64) ENGINE = SummingMergeTree ORDER BY bucket`+window)
	db.Query(t, `CREATE MATERIALIZED VIEW to_totals TO totals AS
		SELECT id % 16 AS bucket, count() AS n, sum(id) AS ids FROM events GROUP BY bucket`)
	proxy := testserver.NewProxy(t, server.Addr, testserver.ProxyOptions{})
	const endOfStream = 5
	return &database{
		url: strings.Replace(db.URL, server.Addr, proxy.Addr, 1), proxy: proxy, do: db.Do, restart: server.Restart,
		steps: []string{
			"sealed", "siblings-marked", "intent-written", "inserting", "rows-stored", "rejects-stored", "siblings-committed", "committed",
		},
		acknowledges: func(reply []byte) bool { return reply[len(reply)-1] == endOfStream },
		rejectID:     "toInt64(assumeNotNull(kafka_key))", widen: "MODIFY COLUMN size Int32", hasView: true,
	}
}

func newPostgreSQL(t testing.TB) *database {
	server := pgtest.New(t, pgtest.Options{})
	db := server.NewDatabase(t)
	db.Query(t, `CREATE TABLE events (id bigint, line smallint, size smallint, amount integer CHECK (amount > 0), note text)`)
	proxy := testserver.NewProxy(t, server.Addr, testserver.ProxyOptions{})
	return &database{
		url: strings.Replace(db.URL, server.Addr, proxy.Addr, 1), proxy: proxy, do: db.Do, restart: server.Restart,
		steps:        []string{"sealed", "rows-written", "offsets-set", "transaction-committed", "committed"},
		acknowledges: func(reply []byte) bool { return bytes.Contains(reply, []byte("COMMIT\x00")) },
		rejectID:     "convert_from(kafka_key, 'UTF8')::bigint", widen: "ALTER COLUMN size TYPE integer",
	}
}

// verify returns what is wrong with the fate of the messages numbered below count.
func (db *database) verify(t testing.TB, count int) (faults []string) {
	query := func(sql string) string {
		result, err := db.do(sql)
		testserver.Check(t, err)
		return strings.TrimSpace(result)
	}
	// For each id: its rows, the sum of their line numbers, and its rejects.
	fates := `(SELECT id, sum(r) AS nrows, sum(l) AS nlines, sum(j) AS nrejects FROM (
		SELECT id, 1 AS r, line AS l, 0 AS j FROM events UNION ALL SELECT ` + db.rejectID + `, 0, 0, 1 FROM events_rejects
		) AS both_tables GROUP BY id) AS fates`
	const rejected, single = "nrows = 0 AND nrejects = 1", "nrows = 1 AND nrejects = 0"
	double := twoRows
	if db.oneRowEach {
		double = -1
	}
	right := fmt.Sprintf(`CASE WHEN id %% %[1]d = %d OR id %% %[1]d = %[3]d THEN %[4]s
		WHEN id %% %[1]d = %[5]d THEN (%[4]s) OR (%[6]s)
		WHEN id %% %[1]d = %[7]d THEN false
		WHEN id %% %[1]d = %[8]d THEN nrows = 2 AND nlines = 1 AND nrejects = 0
		ELSE %[6]s END`, cycle, malformed, refused, rejected, tooLarge, single, tombstone, double)

	var seen, wrong int
	_, err := fmt.Sscan(query("SELECT count(*), coalesce(sum(CASE WHEN "+right+" THEN 0 ELSE 1 END), 0) FROM "+fates), &seen, &wrong)
	testserver.Check(t, err)
	if want := count - (count+cycle-1-tombstone)/cycle; seen != want {
		faults = append(faults, fmt.Sprintf("%d messages are stored, want %d", seen, want))
	}
	if wrong > 0 {
		faults = append(faults, fmt.Sprintf("%d messages are repeated or misplaced; the first ids, with rows, lines and rejects:\n%s",
			wrong, query("SELECT * FROM "+fates+" WHERE NOT ("+right+") ORDER BY id LIMIT 5")))
	}
	if db.hasView {
		if view, table := query("SELECT sum(n), sum(ids) FROM totals"), query("SELECT count(), sum(id) FROM events"); view != table {
			faults = append(faults, fmt.Sprintf("the view's count and sum are %q, and the table's %q", view, table))
		}
	}
	return faults
}
