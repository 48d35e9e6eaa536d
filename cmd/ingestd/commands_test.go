package main

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
)

func TestUsage(t *testing.T) {
	t.Parallel()
	printed, err := testserver.Output(exec.Command(testserver.Binary(t, "ingestd"), "--version"))
	if err != nil || printed != "ingestd version devel\n" {
		t.Errorf("--version: %q, %v", printed, err)
	}
	config := newFlow(t, kafkatest.NewFake(t).Broker).config()
	start(t, config, "run", "--drian").exits(2, "unknown flag: --drian; try ingestd run --help")
	start(t, config, "status", "--pipeline", "other").exits(2, `no pipeline is called "other"`)
	start(t, config, "settle", "--pipeline", "p", "--intent", "i").exits(2, "stored")
	start(t, config+"tabel = 't'", "run").exits(2, `did you mean "table"?`)
}

func TestCheckDrainStatusAndReloadRejects(t *testing.T) {
	t.Parallel()
	f := newFlow(t, kafkatest.Shared(t))
	f.produce(100)
	f.Produce(t, `{"id":3000000000,"colour":"red"}`, `{"id":`)
	lag := func(n int) string { return fmt.Sprintf("group %s, lag %d\n", f.Name, n) }

	start(t, f.config(), "check").exits(0, "102 messages: 100 rows, 2 rejected", "3000000000", `"colour"`)
	if got := f.query("SELECT count(), (SELECT count() FROM system.tables WHERE database = currentDatabase()) FROM %s"); got != "0\t1" {
		t.Errorf("check left rows and tables: %s", got)
	}
	start(t, f.config(), "status").exits(0, lag(102))

	for range 2 {
		logs := start(t, "log.format = 'json'\n"+f.config(), "run", "--drain").exits(0, `"pipeline":"`+f.Name).output()
		for line := range strings.Lines(logs) {
			if !json.Valid([]byte(line)) {
				t.Errorf("not JSON: %s", line)
			}
		}
		if !f.complete() || f.query("SELECT count() FROM %s_rejects") != "2" {
			t.Fatal("the rows or the rejects are wrong")
		}
	}
	status := start(t, f.config(), "status").exits(0, lag(0)).output()
	if !regexp.MustCompile(f.Name + ` +1 +0 +51 +51 +51 +0 +-\n`).MatchString(status) {
		t.Errorf("partition 1 is shown wrongly")
	}

	f.query("CREATE OR REPLACE TABLE %s (id Int64) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10000")
	start(t, f.config(), "reload-rejects").exits(0, "1 loaded, 1 still rejected")
	if got := f.query("SELECT id FROM %s"); got != "3000000000" {
		t.Errorf("after reload-rejects the table has %q", got)
	}
	start(t, f.config(), "settle", "--pipeline", f.Name, "--intent", "unheard-of", "--stored").exits(1, "unheard-of")
}

func TestCheckFailsIfNothingWouldLoad(t *testing.T) {
	t.Parallel()
	f := newFlow(t, kafkatest.NewFake(t).Broker)
	f.Produce(t, "1,2", "3,4")
	start(t, f.config(), "check").exits(1, "would reject every sampled message")
}

func TestEachFailureAtTheStartIsOneLine(t *testing.T) {
	t.Parallel()
	f, down := newFlow(t, kafkatest.NewFake(t).Broker), freeAddress(t)
	for name, tc := range map[string]struct{ old, new, want string }{
		"broker down":    {f.Broker.Addr, down, down},
		"missing topic":  {`topics = ["`, `topics = ["no-`, `"no-` + f.Name + `" does not exist`},
		"missing table":  {`table = "`, `table = "no_`, "no_" + f.Name},
		"database down":  {f.db.URL, "clickhouse://u:" + secret + "@" + down + "/db", down},
		"wrong password": {f.db.URL, "clickhouse://u:" + secret + "@" + f.db.Server.Addr + "/db", "password"},
		"malformed URL":  {f.db.URL, "clickhouse://u:" + secret + "%zz@" + down + "/db", "URL"},
		"PostgreSQL":     {f.db.URL, "postgres://u:" + secret + "@" + down + "/db", down},
	} {
		t.Run(name, func(t *testing.T) {
			for _, command := range [][]string{{"run", "--drain"}, {"check"}} {
				p := start(t, strings.Replace(f.config(), tc.old, tc.new, 1), command...).exits(1, tc.want)
				if strings.Count(p.output(), "\n")-strings.Count(p.output(), "level=INFO") != 1 {
					t.Error("more than one line")
				}
			}
		})
	}
}

// sources/kafka tries every mechanism on Apache Kafka. This follows the secrets
// from the config to the servers, at the most talkative log level.
func TestSecuredRunPrintsNoPassword(t *testing.T) {
	const password = secret + "@/?#"
	authority := testserver.NewAuthority(t)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "secured"),
		kfake.TLS(authority.Issue(t, "127.0.0.1").ServerConfig()), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "alice", password))
	testserver.Check(t, err)
	t.Cleanup(cluster.Close)
	server := chtest.New(t, chtest.Options{Users: chtest.User("alice", password)})
	f := &flow{t: t, db: server.NewDatabase(t), produced: 1}
	f.Topic = &kafkatest.Topic{Broker: &kafkatest.Broker{Addr: cluster.ListenAddrs()[0]}, Name: "secured"}
	f.createTable()
	f.ProduceRecords(t, []*kgo.Record{{Value: []byte(`{"id":1}`)}},
		kgo.DialTLSConfig(&tls.Config{RootCAs: authority.Pool}), kgo.SASL(scram.Auth{User: "alice", Pass: password}.AsSha512Mechanism()))

	t.Setenv("PASSWORD", password)
	address := freeAddress(t)
	config := fmt.Sprintf(`log.level = "debug"
http.listen = %q
%s
[kafka.tls]
ca_file = %q
[kafka.sasl]
mechanism = "SCRAM-SHA-512"
username = "alice"
password = "${env:PASSWORD}"
`, address, strings.Replace(f.config(), f.db.URL, "clickhouse://alice:${env:PASSWORD}@"+server.Addr+"/"+f.db.Name, 1), authority.CertFile)
	p := start(t, config, "run")
	p.await("the row", f.complete)
	p.awaitPage(address, "/metrics", "millrace_rows_total")
	start(t, config, "check").exits(0)
	start(t, config, "status").exits(0)
	start(t, strings.Replace(config, `"${env:PASSWORD}"`, `"wrong-`+secret+`"`, 1), "status").exits(1, "SASL")
	start(t, strings.Replace(config, authority.CertFile, testserver.NewAuthority(t).CertFile, 1), "check").exits(1, "certificate")
}
