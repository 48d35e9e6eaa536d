package native

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/clock"
	"millrace/sink"
)

const (
	// maxFilterBytes bounds the file names in a query, whose text the server limits to 256 KiB.
	maxFilterBytes = 64 << 10
	settledPoll    = 200 * time.Millisecond
)

func (l *ledger) Read(ctx context.Context, files []string) (_ []sink.Entry, err error) {
	if l.table.db.hosts[0].ancient {
		return nil, errorf(sink.Denied, "that needs ClickHouse 21.4 or later")
	}
	if l.home, err = l.table.findHome(ctx); err != nil {
		return nil, err
	}
	d, err := l.table.definitionAt(ctx, l.home)
	if err != nil {
		return nil, err
	}
	l.name, l.target = tableName{l.home.database, sink.LedgerTable}, d.ledgerTarget()
	// The order matters. Rows that were recorded before the table is seen to be empty are gone. And
	// if another worker's rows are seen, so is any epoch that it started, when the entries are read.
	latest, err := l.latestEpoch(ctx)
	if sink.CauseOf(err) == sink.Missing {
		return nil, l.create(ctx)
	}
	if err != nil || len(latest) == 0 {
		return nil, err
	}
	l.epoch, _ = strconv.ParseInt(latest[0][0], 10, 64)
	if latest[0][1] == "1" {
		empty, err := l.table.seenFrom(l.home).isEmpty(ctx, d)
		if empty {
			err = l.startEpoch(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	return l.readSettled(ctx, files, d)
}

// latestEpoch returns no row, or the epoch and whether it records stored rows. It also checks that we may add to the ledger.
func (l *ledger) latestEpoch(ctx context.Context) (latest [][]string, err error) {
	err = together(func() (err error) {
		latest, err = l.selectRows(ctx, fmt.Sprintf("epoch, state = %d AND row_count > 0 AS has_rows", sink.Stored), " ORDER BY epoch DESC, has_rows DESC LIMIT 1")
		return err
	}, func() error {
		// A server that is too old for this statement says so at the first claim instead.
		if rows, err := l.home.query(ctx, "CHECK GRANT INSERT ON "+l.name.sql()); err == nil && len(rows) == 1 && rows[0][0] == "0" {
			return errorf(sink.Denied, "this user needs SELECT and INSERT on %s", l.name)
		}
		return nil
	})
	return latest, err
}

// startEpoch voids the entries so far. Workers that do so together start the same epoch.
func (l *ledger) startEpoch(ctx context.Context) error {
	l.epoch++
	return l.Write(ctx, []sink.Entry{{State: sink.Withdrawn}})
}

// readSettled waits for inserts that a killed process left running. If the table is
// then empty, claims that are no longer fresh cannot have been stored.
func (l *ledger) readSettled(ctx context.Context, files []string, d definition) ([]sink.Entry, error) {
	for {
		entries, err := l.entries(ctx, files)
		claims := slices.DeleteFunc(slices.Clone(entries), func(e sink.Entry) bool { return e.State != sink.Claimed })
		if err != nil || len(claims) == 0 {
			return entries, err
		}
		if err := l.awaitInserts(ctx, claims); err != nil {
			return nil, err
		}
		empty, err := l.table.seenFrom(l.home).isEmpty(ctx, d)
		if err != nil || !empty {
			return entries, err
		}
		if slices.ContainsFunc(claims, func(e sink.Entry) bool { return e.Age < sink.ClaimGrace }) {
			err = clock.Sleep(ctx, settledPoll)
		} else {
			err = l.Write(ctx, sink.InState(sink.Withdrawn, claims))
		}
		if err != nil {
			return nil, err
		}
	}
}

func (l *ledger) awaitInserts(ctx context.Context, claims []sink.Entry) error {
	var tokens []string
	for _, claim := range claims {
		tokens = append(tokens, quote(claim.Token))
	}
	slices.Sort(tokens)
	sql := "SELECT 1 FROM system.processes WHERE Settings['" + tokenSetting + "'] IN (" + strings.Join(slices.Compact(tokens), ", ") + ") LIMIT 1"
	for {
		running, err := l.home.query(ctx, sql)
		if sink.CauseOf(err) == sink.Denied {
			return clock.Sleep(ctx, sink.ClaimGrace*time.Second)
		}
		if err != nil || len(running) == 0 {
			return err
		}
		if err := clock.Sleep(ctx, settledPoll); err != nil {
			return err
		}
	}
}

// entries reads the latest epoch's entries for the files. Each is Stored if any run says so, and
// else as its oldest claim that is not withdrawn.
func (l *ledger) entries(ctx context.Context, files []string) ([]sink.Entry, error) {
	wanted, quoted := map[string]bool{}, make([]string, len(files))
	for i, file := range files {
		wanted[file], quoted[i] = true, quote(file)
	}
	filter := ""
	if list := strings.Join(quoted, ", "); len(list) <= maxFilterBytes {
		filter = " AND (path IN ('', " + list + ") OR name IN (" + list + "))"
	}
	rows, err := l.selectRows(ctx, strings.Join(sink.EntryColumns, ", ")+", epoch, state, parts_written, toInt64(now() - recorded_at), run",
		fmt.Sprintf(" AND epoch >= %d%s ORDER BY epoch DESC, state DESC, recorded_at LIMIT 1 BY token, part, run", l.epoch, filter))
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.claimants)
	type place struct {
		token string
		part  int64
	}
	var entries []sink.Entry
	seen := map[place]bool{}
	for _, row := range rows {
		entry, epoch, run, err := parseLedgerRow(row)
		if err != nil {
			return nil, err
		}
		if l.epoch = max(l.epoch, epoch); entry.State == sink.Withdrawn {
			l.withdrawn[claim{entry.Token, run}] = true
			continue
		}
		if runs := l.claimants[entry.Token]; entry.State == sink.Claimed && !slices.Contains(runs, run) {
			l.claimants[entry.Token] = append(runs, run)
		}
		if at := (place{entry.Token, entry.Part}); !seen[at] && epoch == l.epoch && (wanted[entry.Path] || wanted[entry.Name]) {
			entries, seen[at] = append(entries, entry), true
		}
	}
	return entries, nil
}

func parseLedgerRow(row []string) (entry sink.Entry, epoch, run int64, err error) {
	entry, err = sink.ParseEntry(row)
	var own [5]int64
	for i, text := range row[len(sink.EntryColumns):] {
		own[i], _ = strconv.ParseInt(text, 10, 64)
	}
	entry.State, entry.Written, entry.Age = sink.EntryState(own[1]), own[2], own[3]
	return entry, own[0], own[4], err
}
