package native

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"millrace/sink"
)

// A shard is one of a cluster's, as an entry host knows it.
type shard struct {
	weight   int
	replicas []replica
}

type replica struct {
	addr string
	// local says that this is the entry host itself, and loopback that addr means something else elsewhere.
	local, loopback bool
}

func (h *host) shards(ctx context.Context, cluster string) ([]shard, error) {
	name := quote(cluster)
	if macro, ok := strings.CutPrefix(cluster, "{"); ok {
		name = "getMacro(" + quote(strings.TrimSuffix(macro, "}")) + ")"
	}
	rows, err := h.query(ctx, "SELECT shard_num, shard_weight, host_name, port, is_local FROM system.clusters WHERE cluster = "+
		name+" ORDER BY shard_num, replica_num")
	if err == nil && len(rows) == 0 {
		err = errorf(sink.Invalid, "ClickHouse at %s has no cluster %s", h.addr, quote(cluster))
	}
	var shards []shard
	for i, row := range rows {
		if i == 0 || row[0] != rows[i-1][0] {
			weight, _ := strconv.Atoi(row[1])
			shards = append(shards, shard{weight: weight})
		}
		last := &shards[len(shards)-1]
		last.replicas = append(last.replicas, replica{net.JoinHostPort(row[2], row[3]), row[4] == "1", isLoopback(row[2])})
	}
	return shards, err
}

func isLoopback(name string) bool {
	ip, _ := netip.ParseAddr(name)
	return name == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

// layoutOf describes shards in words that are the same from every entry host that means the same servers.
func layoutOf(shards []shard, entry *host) string {
	machine, _, _ := net.SplitHostPort(entry.addr)
	var words []string
	for _, s := range shards {
		words = append(words, fmt.Sprint("weight ", s.weight))
		for _, r := range s.replicas {
			if words = append(words, r.addr); r.loopback {
				words = append(words, "on "+machine)
			}
		}
	}
	return strings.Join(words, " ")
}

// A distribution is how the rows of a Distributed table get to its shards. Each way
// gives a shard the same rows under the same token, so one attempt may go straight
// to the shards and the next through the Distributed table.
type distribution struct {
	spread
	shards []shard
	// keys computes the sharding key of each row. If it is nil, the server does.
	keys keyFunc
	// direct has each shard's hosts, or is nil if rows go through the Distributed table.
	direct [][]*host
	// checked says that the shards have constraints.
	checked bool
}

func (t *Table) distribute(ctx context.Context, entry *host, reached []definition) (err error) {
	d := t.distribution
	d.checked = constraintsOf(append(t.storesOf(reached), reached[0])) != nil
	// Naming a shard to the server would also bind any other Distributed table that the rows reach.
	if slices.ContainsFunc(reached[1:], func(other definition) bool { return other.engine == "Distributed" }) {
		return nil
	}
	if d.shards, err = entry.shards(ctx, d.cluster); err != nil {
		return err
	}
	if addr := listedTwice(d.shards); addr != "" {
		t.tokenless = fmt.Sprintf("%s is in several shards of cluster %s, and would take one shard's rows for a repeat of another's: "+
			"list it once, with a weight", addr, d.cluster)
		return nil
	}
	d.keys = t.keyFunc(d.key)
	if d.keys != nil && !t.db.config.onlyListedHosts && reached[0].views == nil && (!hasReplicas(d.shards) || allReplicated(reached)) {
		d.direct = t.reachShards(ctx, entry, d)
	}
	return nil
}

// whereShardsMeet looks for a table that views on several shards feed. The server gives each
// shard the batch's token, so that table would take all but the first for repeats.
func whereShardsMeet(ctx context.Context, reached []definition) (problem string, err error) {
	for _, d := range reached {
		meet := d.site.cluster != "" && d.engine == "Distributed"
		if d.site.cluster != "" && d.replicated() {
			var shared int64
			shared, err = d.site.number(ctx, "SELECT count() > uniqExact(zookeeper_path)"+d.site.system("replicas")+d.name.where("table"))
			meet = shared != 0
		}
		if meet {
			problem = fmt.Sprintf("rows from several shards meet again in %s, which could not tell them from repeats: keep each view's target on its own shard", d.name)
		}
		if meet || err != nil {
			break
		}
	}
	return problem, err
}

func listedTwice(shards []shard) (addr string) {
	seen := map[string]bool{}
	for _, s := range shards {
		for _, r := range s.replicas {
			if seen[r.addr] {
				return r.addr
			}
			seen[r.addr] = true
		}
	}
	return ""
}

func hasReplicas(shards []shard) bool {
	return slices.ContainsFunc(shards, func(s shard) bool { return len(s.replicas) > 1 })
}

func allReplicated(reached []definition) bool {
	return !slices.ContainsFunc(reached, func(d definition) bool { return !d.replicated() && !d.passesOn() })
}

// reachShards returns the shards' hosts if each shard lets us in and has this table's very columns.
func (t *Table) reachShards(ctx context.Context, entry *host, d *distribution) (direct [][]*host) {
	for _, s := range d.shards {
		hosts := t.db.hostsOf(s, entry)
		same := false
		err := tryEach(ctx, hosts, func(h *host) error {
			columns, err := h.describe(ctx, d.local)
			same = slices.Equal(columns, t.columns)
			return err
		})
		if err != nil || !same {
			return nil
		}
		direct = append(direct, hosts)
	}
	return direct
}

// hostsOf returns the replicas that we have an address for.
func (db *DB) hostsOf(s shard, entry *host) (hosts []*host) {
	machine, _, _ := net.SplitHostPort(entry.addr)
	for _, r := range s.replicas {
		switch {
		case r.local:
			hosts = append(hosts, entry)
		case !r.loopback || isLoopback(machine):
			hosts = append(hosts, db.hostAt(r.addr))
		}
	}
	return hosts
}

func (db *DB) hostAt(addr string) *host {
	if i := slices.IndexFunc(db.hosts, func(h *host) bool { return h.addr == addr }); i >= 0 {
		return db.hosts[i]
	}
	return db.peers.at(addr)
}

// problemWithShards says why a repeat might reach another server than the first attempt did.
func (t *Table) problemWithShards(ctx context.Context, reached []definition, i int) (string, error) {
	d := reached[i]
	target, _ := d.distributed()
	h := d.site.host
	shards, err := h.shards(ctx, target.cluster)
	if err != nil {
		return "", err
	}
	// Rows that we send to the table ourselves are steered; those from a view are not.
	steered := i == 0 && t.distribution != nil && t.distribution.keys != nil && isRandom(target.key)
	if len(shards) > 1 && !steered && t.unstable(reached, i, target.key) != "" {
		return fmt.Sprintf("table %s is sharded by %s, which can send a repeated row to another shard: shard it by values that the input gives", d.name, target.key), nil
	}
	if !hasReplicas(shards) {
		return "", nil
	}
	behind, err := site{h, target.cluster}.reach(ctx, target.local)
	if err != nil || allReplicated(behind) {
		return "", err
	}
	toOne, err := d.site.number(ctx, "SELECT max(internal_replication) FROM system.clusters WHERE cluster = "+quote(target.cluster))
	if toOne == 0 && errorCode(err) == 0 {
		return "", err
	}
	return fmt.Sprintf("table %s writes to any one replica of a shard, but %s or a table that it feeds is not replicated: use Replicated engines", d.name, target.local), nil
}
