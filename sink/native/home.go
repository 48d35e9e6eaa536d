package native

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/sink"
)

// findHome returns the one server that keeps the bookkeeping for this table, with the database
// for it as its default. It is the same whichever of the table's hosts the URL names, and
// it never fails over: another server would not know what was loaded. It needs no closing.
func (t *Table) findHome(ctx context.Context) (*DB, error) {
	home := *t.db
	home.cluster, home.database = "", t.name.database
	candidates, err := t.clusterHomes(ctx)
	if sink.CauseOf(err) == sink.Denied {
		return nil, t.hiddenHome(ctx, err)
	}
	if err != nil {
		return nil, err
	}
	if candidates == nil {
		candidates = t.db.hosts
	} else if t.distribution != nil {
		home.database = t.distribution.local.database
	}
	chosen := candidates[0]
	for _, h := range candidates {
		if len(candidates) == 1 {
			break
		}
		home.hosts = []*host{h}
		found, err := t.hasEntriesAt(ctx, &home)
		if found {
			chosen = h
			break
		}
		if err != nil && h == candidates[0] {
			return nil, fmt.Errorf("the record of loads into %s is kept on its first host (start that, or name "+
				"only another host to load there without the record): %w", t.name, err)
		}
	}
	home.hosts = []*host{chosen}
	t.learned.Lock()
	defer t.learned.Unlock()
	t.learned.home = chosen
	return &home, nil
}

// hiddenHome is the error for a user who may not find the home or log in there. A second ledger
// would load files again without a word, so it is Denied only if the user could not keep one anyway.
func (t *Table) hiddenHome(ctx context.Context, denial error) error {
	ledger := tableName{t.name.database, sink.LedgerTable}
	if rows, err := t.db.query(ctx, "CHECK GRANT SELECT, INSERT ON "+ledger.sql()); err == nil && len(rows) == 1 && rows[0][0] == "0" {
		return errorf(sink.Denied, "this user needs SELECT and INSERT on %s", ledger)
	}
	return errorf(sink.Invalid, "the record of loads into %s is kept on its cluster's first replica, so this user needs a login there and "+
		"GRANT SELECT ON system.clusters (or, for every load of the table, add only_listed_hosts=1 to the URL): %s", t.name, denial.Error())
}

// hasEntriesAt keeps the home where it is when hosts are listed in another order.
func (t *Table) hasEntriesAt(ctx context.Context, home *DB) (bool, error) {
	d, err := t.definitionAt(ctx, home)
	if err != nil {
		return false, err
	}
	ledger := tableName{home.database, sink.LedgerTable}
	rows, err := home.query(ctx, "SELECT 1 FROM "+ledger.sql()+" WHERE target = "+quote(d.ledgerTarget())+" LIMIT 1")
	if sink.CauseOf(err) == sink.Missing {
		return false, nil
	}
	return len(rows) > 0, err
}

// definitionAt returns the table's definition as its home sees it.
func (t *Table) definitionAt(ctx context.Context, home *DB) (definition, error) {
	if d := t.definition; d.engine != "" && (t.distribution != nil || d.site.host == home.hosts[0]) {
		return d, nil
	}
	return t.seenFrom(home).define(ctx, t.name)
}

// seenFrom returns where to read the table itself: a shard need not have a Distributed table.
func (t *Table) seenFrom(home *DB) *DB {
	if t.distribution != nil {
		return t.db
	}
	return home
}

// clusterHomes returns the replicas of the first shard of a Distributed table, or those of
// a replicated one. It returns nil for other tables, and if they are out of our reach.
func (t *Table) clusterHomes(ctx context.Context) (hosts []*host, err error) {
	if t.db.config.onlyListedHosts || t.distribution == nil && !strings.HasPrefix(t.definition.engine, "Replicated") {
		return nil, nil
	}
	err = tryEach(ctx, t.db.hosts, func(entry *host) error {
		cluster, s, err := t.homeShard(ctx, entry)
		if hosts = t.db.hostsOf(s, entry); err != nil || hosts == nil {
			return err
		}
		probe := func() error { _, err := hosts[0].query(ctx, "SELECT 1"); return err }
		if err = probe(); sink.CauseOf(err) == sink.Unavailable {
			// It is out of our reach, and not just down, if it answers the entry host and still not us.
			if _, down := entry.query(ctx, "SELECT 1 FROM clusterAllReplicas("+quote(cluster)+", system, one)"); down != nil {
				return fmt.Errorf("the record of loads into %s is kept on the first replica of cluster %s "+
					"(if that is never within reach, add only_listed_hosts=1 to the URL): %w", t.name, cluster, err)
			}
			err = probe()
		}
		if errorCode(err) != 0 && sink.CauseOf(err) == sink.Denied { // by the server, not by TLS
			return err
		}
		if err != nil {
			hosts = nil
		}
		return ctx.Err()
	})
	return hosts, err
}

func (t *Table) homeShard(ctx context.Context, entry *host) (cluster string, home shard, err error) {
	if d := t.distribution; d != nil {
		cluster = d.cluster
	} else if cluster = t.db.cluster; cluster == "" {
		rows, err := entry.query(ctx, "SELECT cluster FROM system.clusters GROUP BY cluster, shard_num "+
			"HAVING max(is_local) AND count() > 1 ORDER BY count(), cluster LIMIT 1")
		if err != nil || len(rows) == 0 {
			return "", shard{}, err
		}
		cluster = rows[0][0]
	}
	shards, err := entry.shards(ctx, cluster)
	for _, s := range shards {
		if t.distribution != nil || slices.ContainsFunc(s.replicas, func(r replica) bool { return r.local }) {
			return cluster, s, nil
		}
	}
	return cluster, shard{}, err
}
