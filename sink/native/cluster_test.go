package native

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/batch"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/sink"
)

// A cluster is two real servers. As cluster "uneven" they are shards of weights 3 and 7;
// as "pair", replicas that each take some rows; as "mirror", replicas that each take all.
// Cluster "twice" lists the second as two shards, and "blind" reads it under a row policy.
type cluster [2]*chtest.Database

func newCluster(t *testing.T) (c cluster) {
	var ports [2]int
	var replicas [2]string
	for i := range ports {
		port, err := testserver.FreePort()
		testserver.Check(t, err)
		ports[i], replicas[i] = port, fmt.Sprintf("<replica><host>127.0.0.1</host><port>%d</port></replica>", port)
	}
	config := fmt.Sprintf(`<remote_servers>
		<uneven><shard><weight>3</weight>%s</shard><shard><weight>7</weight>%s</shard></uneven>
		<pair><shard><internal_replication>true</internal_replication>%[1]s%[2]s</shard></pair>
		<blind><shard><replica><host>127.0.0.1</host><port>%[3]d</port><user>blind</user></replica></shard></blind>
		<twice><shard>%[2]s</shard><shard>%[2]s</shard></twice>
		<mirror><shard>%[1]s%[2]s</shard></mirror></remote_servers>`, replicas[0], replicas[1], ports[1])
	const policy = "<databases><default><guarded_local><filter>n = 0</filter></guarded_local></default></databases></blind>"
	users := strings.Replace(chtest.User("blind", ""), "</blind>", policy, 1) +
		user("loader", "", "INSERT, SELECT, CREATE TABLE ON default.*", "TABLE ENGINE ON MergeTree") + user("writer", "", "INSERT ON default.*") + user("streamer", "", "INSERT ON default.*", "READ ON REMOTE",
		"CREATE TEMPORARY TABLE ON *.*", "SELECT ON system.parts", "SELECT ON system.merge_tree_settings", "SELECT ON system.clusters",
		"SHOW COLUMNS ON system.*")
	for i, port := range ports {
		c[i] = chtest.New(t, chtest.Options{Port: port, Config: config + guardSystemTables, Users: users}).Database("default")
	}
	return c
}

func (c cluster) each(t *testing.T, statements ...string) {
	t.Helper()
	for _, server := range c {
		for _, sql := range statements {
			server.Query(t, sql)
		}
	}
}

// create makes table name on both servers, Distributed over name_local.
func (c cluster) create(t *testing.T, name, columns, cluster, key string) {
	t.Helper()
	c.each(t, "CREATE OR REPLACE TABLE "+name+"_local "+columns+withWindow,
		fmt.Sprintf("CREATE OR REPLACE TABLE %s AS %[1]s_local ENGINE = Distributed(%s, default, %[1]s_local, %[3]s)", name, cluster, key))
}

func (c cluster) open(t *testing.T, entry int, options string) *Table {
	t.Helper()
	return tableOf(t, openDB(t, c[entry].URL+options), "t")
}

// replicas returns a new database in which t is replicated, and read-only.
func (c cluster) replicas(t *testing.T, database string) cluster {
	for i := range c {
		c[i].Query(t, "CREATE DATABASE "+database)
		c[i] = c[i].Server.Database(database)
		attachReplica(t, c[i], "/t")
	}
	return c
}

func TestCluster(t *testing.T) {
	c := newCluster(t)
	t.Run("keys", c.testKeys)
	t.Run("random key", c.testRandomKey)
	t.Run("constraints", c.testConstraints)
	t.Run("views", c.testViews)
	t.Run("clock", c.testClock)
	t.Run("fixes", c.testFixes)
	t.Run("DDL", c.testDDL)
	t.Run("home", c.testHome)
	t.Run("row policy", c.testRowPolicy)
	t.Run("unequal grants", c.testUnequalGrants)
	t.Run("read-only replica", c.testReadOnlyReplica)
	t.Run("killed shard", c.testKilledShard)
	t.Run("bulkload", c.testBulkload)
	t.Run("ingestd", c.testIngestd)
	t.Run("killed host", c.testKilledHost)
}

const keyColumns = "(n UInt32, i8 Int8, i16 Int16, i32 Int32, i64 Int64, u16 UInt16, u64 UInt64, s String, l LowCardinality(String), d Int32 DEFAULT n * 3)"

func keyRows(first, n int) (rows []row) {
	r := rand.New(rand.NewPCG(uint64(first), 0))
	for i := range n {
		v := int(r.Uint64())
		rows = append(rows, row{first + i, v, v, v, v, v, v, strings.Repeat(fmt.Sprint(v), i%9), fmt.Sprint(v % 50)})
		if i%2 == 0 {
			rows[i] = append(rows[i], v)
		}
	}
	return rows
}

// expectPlaced compares the shards with those of a twin table that the server itself fills.
func (c cluster) expectPlaced(t *testing.T, key string, rows int) {
	t.Helper()
	c.create(t, "twin", keyColumns, "uneven", key)
	c[0].Query(t, "INSERT INTO twin SELECT * FROM t SETTINGS distributed_foreground_insert = 1, parallel_distributed_insert_select = 0")
	expect(t, c[0], "SELECT count(), uniqExact(n), uniqExact(_shard_num) FROM t", fmt.Sprintf("%d\t%[1]d\t2", rows))
	for _, shard := range c {
		if shard.Query(t, "SELECT n FROM t_local ORDER BY n") != shard.Query(t, "SELECT n FROM twin_local ORDER BY n") {
			t.Errorf("by %s, the rows at %s are not those that the server would put there", key, shard.Server.Addr)
		}
	}
}

func (c cluster) testKeys(t *testing.T) {
	computed := []string{"i8", "i16", "i32", "i64", "u16", "u64", "d", "intHash64(i16)", "intHash64(u64)", "cityHash64(i32)",
		"cityHash64(u64)", "cityHash64(s)", "cityHash64(l)", "xxHash64(s)", "xxHash64(i16)"}
	for _, key := range append(computed, "sipHash64(s, n)", "n + 1") {
		c.create(t, "t", keyColumns, "uneven", key)
		direct, forwarded := c.open(t, 0, ""), c.open(t, 1, "?only_listed_hosts=1")
		if got := direct.distribution.direct != nil; got != slices.Contains(computed, key) || forwarded.distribution.direct != nil {
			t.Errorf("by %s, direct is %t", key, got)
		}
		// Each way must drop what the other stored.
		for i, ways := range [][]*Table{{direct, forwarded}, {forwarded, direct}} {
			for _, table := range ways {
				insert(t, table, fmt.Sprint("token", i), keyRows(100*i, 100)...)
			}
		}
		c.expectPlaced(t, key, 200)
	}
}

func (c cluster) testRandomKey(t *testing.T) {
	c.create(t, "t", keyColumns, "uneven", "rand()")
	rows := keyRows(0, 5000)
	for _, table := range []*Table{c.open(t, 0, ""), c.open(t, 1, "?user=streamer"), c.open(t, 0, "?only_listed_hosts=1")} {
		if d := deduplication(t, table); d.Window != 10000 || d.Fixes != nil || !d.KeepsRows {
			t.Errorf("got %+v", d)
		}
		cut := rand.IntN(len(rows))
		rand.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		b := &batch.Batch{Token: "same", Blocks: []*batch.Block{blockOf(table, rows[:cut]...), blockOf(table, rows[cut:]...)}}
		testserver.Check(t, table.Insert(t.Context(), b))
	}
	expect(t, c[0], "SELECT count(), uniqExact(n), round(countIf(_shard_num = 1) / count(), 1) FROM t", "5000\t5000\t0.3")

	blind := c.open(t, 0, "?user=writer")
	if _, err := blind.Deduplication(t.Context()); sink.CauseOf(err) != sink.Denied {
		t.Errorf("a user who cannot see the shards got %v", err)
	}
	insert(t, blind, "", keyRows(5000, 10)...)
	expect(t, c[0], "SELECT count() FROM t", "5010")
}

func (c cluster) testConstraints(t *testing.T) {
	c.create(t, "t", "(n UInt32)", "uneven", "n")
	c.each(t, "ALTER TABLE t_local ADD CONSTRAINT c CHECK n != 5")
	for _, options := range []string{"", "?only_listed_hosts=1"} {
		table := c.open(t, 0, options)
		b := batchOf(table, "", numbered(0, 10)...)
		expectError(t, table.Insert(t.Context(), b), sink.Refused, false, "constraint c")
		if refusals, err := table.Sift(t.Context(), b, 9); err != nil || len(refusals) != 1 || refusals[0].Row != 5 {
			t.Errorf("got %v, %v", refusals, err)
		}
	}
	expect(t, c[0], "SELECT count() FROM t", "0")
}

// Where the rows of two shards meet again, one token for both would drop the second's.
func (c cluster) testViews(t *testing.T) {
	for _, key := range []string{"n", "rand()", "sipHash64(n)"} {
		for _, source := range []string{"t", "t_local"} {
			c.create(t, "t", "(n UInt32)", "uneven", key)
			c.create(t, "regrouped", "(n UInt32)", "uneven", "intDiv(n, 10)")
			c.each(t, "CREATE MATERIALIZED VIEW v TO regrouped AS SELECT n FROM "+source)
			table := c.open(t, 0, "")
			insert(t, table, "token", numbered(0, 100)...)
			expect(t, c[0], "SELECT count(), countIf(_shard_num = if(n < 30, 1, 2)), "+quote(key+source)+" FROM regrouped", "100\t100\t"+key+source)
			if d, exact := deduplication(t, table), source == "t" && key != "rand()"; (d.Window > 0) != exact {
				t.Errorf("by %s, with a view on %s: %+v", key, source, d)
			}
			c.each(t, "DROP VIEW v SYNC")
		}
	}
	c.create(t, "t", "(n UInt32)", "uneven", "rand()")
	c[0].Query(t, "CREATE MATERIALIZED VIEW v"+withWindow+" AS SELECT n FROM t")
	for range 2 {
		insert(t, c.open(t, 0, ""), "token", numbered(0, 100)...)
	}
	expect(t, c[0], "SELECT (SELECT count() FROM t), (SELECT count() FROM v)", "100\t100")
	c[0].Query(t, "DROP VIEW v")
}

func (c cluster) testFixes(t *testing.T) {
	for _, test := range []struct{ cluster, key, change, want string }{
		{"uneven", "n", "ALTER TABLE t_local RESET SETTING non_replicated_deduplication_window", "ALTER TABLE default.t_local ON CLUSTER 'uneven' MODIFY SETTING"},
		{"uneven", "n", "CREATE MATERIALIZED VIEW v ENGINE = Log AS SELECT n FROM t_local", "Log engine"},
		{"uneven", "rand() % 2", "", "can send a repeated row to another shard"},
		{"uneven", "intHash32(m)", "", "can send a repeated row to another shard"},
		{"pair", "n", "", "use Replicated engines"},
		{"twice", "n", "", "in several shards"},
		{"mirror", "n", "", ""},
	} {
		c.create(t, "t", "(n UInt32, r UInt32 DEFAULT rand(), m UInt32 MATERIALIZED r)", test.cluster, test.key)
		c[1].Query(t, cmp.Or(test.change, "SELECT 1")) // on the shard that we do not ask
		d := deduplication(t, c.open(t, 0, ""))
		if fixes := strings.Join(d.Fixes, "\n"); !strings.Contains(fixes, test.want) || (d.Window == 0) != (test.want != "") {
			t.Errorf("%+v: got %+v", test, d)
		}
		c[1].Query(t, "DROP TABLE IF EXISTS v")
	}
	for range 2 {
		insert(t, c.open(t, 0, ""), "mirrored", row{1})
	}
	for _, replica := range c {
		expect(t, replica, "SELECT count() FROM t_local", "1")
	}
	c.create(t, "t", "(n UInt32)", "twice", "n")
	insert(t, c.open(t, 0, ""), "token", numbered(0, 10)...)
	expect(t, c[1], "SELECT count() FROM t_local", "10")
}

// These servers have no Keeper, so they can parse ON CLUSTER but not run it.
func (c cluster) testDDL(t *testing.T) {
	c.create(t, "t", "(n UInt32)", "uneven", "n")
	columns := []sink.ColumnSpec{{Name: "s", Type: &batch.Type{Kind: batch.String}}}
	both := openDB(t, through(c[0], c[0].Server.Addr, c[1].Server.Addr))
	testserver.Check(t, tableOf(t, both, "t").AddColumns(t.Context(), columns))
	insert(t, c.open(t, 1, ""), "", row{1, "a"}, row{5, "b"})
	expect(t, c[0], "SELECT _shard_num, s FROM t ORDER BY n", "1\ta\n2\tb")

	db, spec := openDB(t, c[0].URL+"?cluster=uneven"), sink.TableSpec{Name: "made", Columns: columns}
	sql, err := db.CreateSQL(spec)
	testserver.Check(t, err)
	expect(t, c[0], "SELECT formatQuerySingleLine("+quote(sql)+") LIKE '% ON CLUSTER uneven %ENGINE = ReplicatedMergeTree(%'", "1")
	if err := db.Create(t.Context(), spec); !lacksClusterDDL(err) {
		t.Errorf("got %v, want the server to miss its Keeper", err)
	}
}

func (c cluster) testHome(t *testing.T) {
	homeOf := func(table *Table) string {
		home, err := table.findHome(t.Context())
		testserver.Check(t, err)
		return home.hosts[0].addr
	}
	c.create(t, "t", "(n UInt32)", "uneven", "n")
	if a, b := homeOf(c.open(t, 0, "")), homeOf(c.open(t, 1, "")); a != c[0].Server.Addr || b != a {
		t.Errorf("the homes of a Distributed table are %s and %s", a, b)
	}
	replicas := c.replicas(t, "homes")
	if a, b := homeOf(replicas.open(t, 0, "")), homeOf(replicas.open(t, 1, "")); a != c[0].Server.Addr || b != a {
		t.Errorf("the homes of a replicated table are %s and %s", a, b)
	}
	// An empty replica that is cut off says nothing of the others.
	replica := replicas.open(t, 0, "")
	if empty, err := replica.db.isEmpty(t.Context(), replica.definition); empty || err == nil {
		t.Errorf("a read-only replica is taken as empty: %t, %v", empty, err)
	}
	if err := replica.db.checkCaughtUp(t.Context(), replica.name, replica.definition.engine); !strings.Contains(fmt.Sprint(err), "is behind") {
		t.Errorf("a read-only replica is taken as caught up: %v", err)
	}
	spread := c.open(t, 0, "")
	if empty, err := spread.db.isEmpty(t.Context(), spread.definition); !empty {
		t.Errorf("an empty Distributed table is not taken as empty: %v", err)
	}
	c.each(t, "CREATE TABLE plain (n UInt32)"+withWindow)
	ledger := tableOf(t, openDB(t, through(c[0], c[1].Server.Addr, c[0].Server.Addr)), "plain").Ledger().(sink.IntentLedger)
	_, err := ledger.Read(t.Context(), []string{"file"})
	testserver.Check(t, err)
	testserver.Check(t, ledger.Write(t.Context(), sink.InState(sink.Stored, []sink.Entry{{Path: "file"}})))
	reversed := tableOf(t, openDB(t, through(c[0], c[0].Server.Addr, c[1].Server.Addr)), "plain")
	if home := homeOf(reversed); home != c[1].Server.Addr {
		t.Errorf("with the hosts in another order, the home moved to %s", home)
	}
	insert(t, reversed, "", row{1})
	expect(t, c[1], "SELECT count() FROM plain", "1")
}

func (c cluster) testReadOnlyReplica(t *testing.T) {
	c = c.replicas(t, "read_only")
	url := through(c[0], c[0].Server.Addr, c[1].Server.Addr)
	table := tableOf(t, openDB(t, url), "t")
	err := table.Insert(t.Context(), batchOf(table, "", row{1}))
	if sink.CauseOf(err) != sink.Unavailable || strings.Count(err.Error(), "ClickHouse error") != 2 {
		t.Errorf("got %v, want both replicas tried", err)
	}
	c[1].Query(t, "RENAME TABLE t TO set_aside")
	c[1].Query(t, "CREATE TABLE t (n UInt32)"+withWindow)
	insert(t, tableOf(t, openDB(t, url), "t"), "", row{1})
	expect(t, c[1], "SELECT count() FROM t", "1")
}

func (c cluster) testKilledShard(t *testing.T) {
	const batches, size = 12, 500
	for i, key := range []string{"cityHash64(s)", "sipHash64(n)", "rand()"} {
		c.create(t, "t", keyColumns, "uneven", key)
		table := c.open(t, 0, "")
		var killing sync.WaitGroup
		failures := 0
		for n := range batches {
			if n == batches/2 {
				killing.Go(c[1].Server.Kill) // during this insert or, at the latest, before the next
			} else {
				killing.Wait()
			}
			token := fmt.Sprint(sink.NewToken(t.Context(), table), i)
			err := table.Insert(t.Context(), batchOf(table, token, keyRows(n*size, size)...))
			if err == nil {
				continue
			}
			if failures++; sink.CauseOf(err) != sink.Unavailable || !sink.InDoubt(err) || failures > 1 {
				t.Fatalf("by %s: cause %d, in doubt %t: %v", key, sink.CauseOf(err), sink.InDoubt(err), err)
			}
			killing.Wait()
			testserver.Check(t, c[1].Server.Start())
			restarted := c.open(t, 1, "") // as another process would, by another way in
			insert(t, restarted, token, keyRows(n*size, size)...)
		}
		if failures == 0 {
			t.Fatalf("by %s: every insert succeeded, though a shard was down", key)
		}
		if key == "rand()" {
			expect(t, c[0], "SELECT count(), uniqExact(n) FROM t", "6000\t6000")
		} else {
			c.expectPlaced(t, key, batches*size)
		}
	}
}

func (c cluster) testKilledHost(t *testing.T) {
	c.each(t, "CREATE TABLE apart (n UInt32)"+withWindow)
	process := func(first, second int) *Table {
		return tableOf(t, openDB(t, through(c[0], c[first].Server.Addr, c[second].Server.Addr)), "apart")
	}
	table := process(0, 1)
	before := sink.NewToken(t.Context(), table)
	insert(t, table, before, row{1})
	parts := deduplication(t, table).Parts
	c[0].Server.Kill()

	for _, table := range []*Table{table, process(0, 1), process(1, 0)} {
		expectError(t, table.Insert(t.Context(), batchOf(table, before, row{1})), sink.Unavailable, false, "waits for "+c[0].Server.Addr)
	}
	if _, err := table.findHome(t.Context()); sink.CauseOf(err) != sink.Unavailable {
		t.Errorf("the home failed over: %v", err)
	}
	during := sink.NewToken(t.Context(), table)
	insert(t, table, during, row{2})
	if d := deduplication(t, table); d.Parts <= parts || d.KeepsRows {
		t.Errorf("after %d parts: %+v", parts, d)
	}

	testserver.Check(t, c[0].Server.Start())
	table.db.hosts[0].failedAt = time.Now().Add(-passOver)
	for deadline := time.Now().Add(time.Minute); table.Route(t.Context()) != before[:10]; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the first host is never tried again")
		}
	}
	for _, table := range []*Table{table, process(0, 1), process(1, 0)} {
		insert(t, table, before, row{1})
		insert(t, table, during, row{2})
	}
	expect(t, c[0], "SELECT n FROM apart", "1")
	expect(t, c[1], "SELECT n FROM apart", "2")
}

// No server here can write to a Replicated table. Two proxies to one server share their
// tokens as replicas do, and the test tells the table so.
func TestFailoverBetweenReplicasKeepsTheToken(t *testing.T) {
	server, _ := newTable(t, "(n UInt32, s String)"+withWindow)
	first := testserver.NewProxy(t, server.Server.Addr, testserver.ProxyOptions{})
	process := func(addrs ...string) *Table {
		table := tableOf(t, openDB(t, through(server, addrs...)), "t")
		table.learned.memories[table.db.hosts[1]] = "/shared/path"
		return table
	}
	table := process(first.Addr, server.Server.Addr)
	table.learned.memories[table.db.hosts[0]] = "/shared/path"
	token := sink.NewToken(t.Context(), table)
	var deafened atomic.Bool
	first.SetHook(func(p testserver.Packet) testserver.Verdict {
		if p.ToServer && strings.Contains(string(p.Data), "payload") {
			deafened.Store(true)
		} else if !p.ToServer && deafened.Load() {
			return testserver.Cut // the acknowledgement, and all else from now on
		}
		return testserver.Forward
	})
	insert(t, table, token, row{1, "payload"})
	insert(t, process(first.Addr, server.Server.Addr), token, row{1, "payload"})
	insert(t, process(deadAddr(t), server.Server.Addr), token, row{1, "payload"})
	if expect(t, server, "SELECT count() FROM t", "1"); !deafened.Load() {
		t.Error("the first replica was never tried")
	}
}
