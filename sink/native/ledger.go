package native

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"millrace/batch"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

// ledgerTexts and ledgerNumbers are the columns that we write, in that order.
var (
	ledgerTexts   = append([]string{"target"}, sink.EntryColumns[:sink.EntryTexts]...)
	ledgerNumbers = slices.Concat(sink.EntryColumns[sink.EntryTexts:], []string{"epoch", "state", "parts_written", "run"})
)

// A ledger is only ever appended to. An entry has a row for each state that it
// has been in, and a row with no path starts an epoch, which voids those before it.
//
// Several runs may claim one batch: its first, and those that repeat it. Each claim
// is withdrawn by itself, so the batch is in doubt while any run may still insert it.
type ledger struct {
	table *Table
	run   int64

	// Read sets these.
	name   tableName
	home   *DB
	target string // tells the table from an earlier one of its name
	epoch  int64

	mu sync.Mutex
	// claimants has, by token, the runs whose claims Read found. A withdrawal ends those, unless this run has made its own.
	claimants map[string][]int64
	// withdrawn has the claims that this run withdrew, or found so at the start. One that is withdrawn
	// later is still a rival, as its run may have stored batches after it that this one knows nothing of.
	withdrawn map[claim]bool
}

// A claim is one run's intent to insert a batch.
type claim struct {
	token string
	run   int64
}

// Ledger implements sink.Bookkeeper. The result is a sink.IntentLedger.
func (t *Table) Ledger() sink.Ledger {
	return &ledger{table: t, run: rand.Int64(), claimants: map[string][]int64{}, withdrawn: map[claim]bool{}}
}

// ledgerTarget returns the table's name in the ledger. That is its UUID, if it has one and the same on every host.
func (d definition) ledgerTarget() string {
	switch {
	case d.engine == "Distributed":
		return d.name.String() // its ledger is in the shards' database
	case d.shared() || strings.Trim(d.uuid, "0-") == "":
		return d.name.table
	}
	return d.uuid
}

// create makes a table whose small inserts and merges are cheap: it keeps no tokens and no statistics.
func (l *ledger) create(ctx context.Context) error {
	sql := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s String, %s Int64, recorded_at DateTime DEFAULT now()) ENGINE = MergeTree ORDER BY (target, path)",
		l.name.sql(), strings.Join(ledgerTexts, " String, "), strings.Join(ledgerNumbers, " Int64, "))
	if l.home.since(26, 7) {
		sql += " SETTINGS auto_statistics_types = ''"
	}
	_, err := l.home.query(ctx, sql) // it is safe to repeat
	if err != nil && sink.CauseOf(err) == sink.Invalid {
		return &sink.Error{Cause: sink.Denied, Err: err} // the database takes no such table
	}
	return err
}

// selectRows reads the table's rows that meet a condition. More threads would cost more than they save.
func (l *ledger) selectRows(ctx context.Context, columns, condition string) ([][]string, error) {
	return l.home.query(ctx, "SELECT "+columns+" FROM "+l.name.sql()+" WHERE target = "+quote(l.target)+condition+" SETTINGS max_threads = 1")
}

func (l *ledger) CheckClaim(ctx context.Context, entries []sink.Entry) error {
	lowest, highest := entries[0].Path, entries[0].Path
	for _, entry := range entries {
		lowest, highest = min(lowest, entry.Path), max(highest, entry.Path)
	}
	// Grouping on the server would cost several times as much as this plain read.
	rows, err := l.selectRows(ctx, "path, generation, range_start, token, run", fmt.Sprintf(
		" AND path BETWEEN %s AND %s AND epoch = %d AND range_start < range_end AND token != %s",
		quote(lowest), quote(highest), l.epoch, quote(entries[0].Token)))
	if len(rows) == 0 {
		return err
	}
	own := map[[3]string]bool{}
	for _, entry := range entries {
		if entry.Start < entry.End {
			own[[3]string{entry.Path, strconv.FormatInt(entry.Generation, 10), strconv.FormatInt(entry.Start, 10)}] = true
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, row := range rows {
		if run, _ := strconv.ParseInt(row[4], 10, 64); own[[3]string(row)] && !l.withdrawn[claim{row[3], run}] {
			return sink.ErrContested
		}
	}
	return err
}

func (l *ledger) Write(ctx context.Context, entries []sink.Entry) error {
	data, err := l.rowsOf(entries)
	if err != nil {
		return err
	}
	h := l.home.hosts[0]
	sql := fmt.Sprintf("INSERT INTO %s (%s) VALUES", l.name.sql(), strings.Join(slices.Concat(ledgerTexts, ledgerNumbers), ", "))
	q := h.config.query(ctx, sql, append(h.config.insertSettings(""), keepRepeats...))
	// A row that is written twice does no harm, so a failure leaves no doubt that matters.
	return h.use(ctx, func(conn *wire.Conn) (bool, error) { return false, conn.InsertBlind(ctx, q, data) })
}

// rowsOf returns the rows that record entries.
func (l *ledger) rowsOf(entries []sink.Entry) (*wire.Data, error) {
	data := &wire.Data{}
	for i, name := range slices.Concat(ledgerTexts, ledgerNumbers) {
		heading := wire.Heading{Name: name, Type: "Int64"}
		if i < len(ledgerTexts) {
			heading.Type = "String"
		}
		columnType, err := l.home.types.Parse(heading.Type)
		if err != nil {
			return nil, err
		}
		data.Columns = append(data.Columns, wire.Column{Heading: heading, Parts: []*batch.Column{{Type: columnType}}})
	}
	for i := range entries {
		entry := &entries[i]
		texts, numbers := entry.Values()
		for _, run := range l.runsOf(entry) {
			for i, text := range append([]string{l.target}, texts...) {
				data.Columns[i].Parts[0].AppendString([]byte(text))
			}
			for i, number := range append(numbers, l.epoch, int64(entry.State), entry.Written, run) {
				binary.LittleEndian.PutUint64(data.Columns[len(ledgerTexts)+i].Parts[0].Extend(1, 8), uint64(number))
			}
			data.Rows++
		}
	}
	return data, nil
}

// runsOf notes an entry's new state, and returns the runs whose claims it is about.
func (l *ledger) runsOf(entry *sink.Entry) []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	runs := l.claimants[entry.Token]
	if entry.State != sink.Withdrawn || runs == nil {
		delete(l.claimants, entry.Token)
		runs = []int64{l.run}
	}
	if entry.State == sink.Withdrawn {
		for _, run := range runs {
			l.withdrawn[claim{entry.Token, run}] = true
		}
	}
	return runs
}
