package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
	"millrace/internal/testserver/pgtest"
)

// documentedGrants returns the statements under a heading of docs/operations.md.
func documentedGrants(t *testing.T, heading string) []string {
	docs, err := os.ReadFile("../../docs/operations.md")
	testserver.Check(t, err)
	_, section, _ := strings.Cut(string(docs), "### "+heading)
	section, _, _ = strings.Cut(section, "\n#")
	return regexp.MustCompile(`(?m)^(GRANT|ALTER) [^;]+`).FindAllString(section, -1)
}

func configFor(topic *kafkatest.Topic, to string) string {
	return fmt.Sprintf("kafka.brokers = [%q]\npipeline = [{name = 'p', topics = [%q], format = 'json', to = %q, table = 'app.events'}]",
		topic.Broker.Addr, topic.Name, to)
}

// useEveryCommand loads one good message and one that breaks a constraint,
// lifts the constraint, and loads that one too.
func useEveryCommand(t *testing.T, to string, query func(testing.TB, string) string) {
	topic := kafkatest.NewFake(t).NewTopic(t, 1)
	topic.Produce(t, `{"id":1}`, `{"id":-1}`)
	config := configFor(topic, to)
	start(t, config, "check").exits(0)
	start(t, config, "run", "--drain").exits(0)
	start(t, config, "status").exits(0, "lag 0\n")
	query(t, "ALTER TABLE app.events DROP CONSTRAINT positive")
	start(t, config, "reload-rejects").exits(0, "1 loaded, 0 still rejected")
	if got := query(t, "SELECT id FROM app.events ORDER BY id"); got != "-1\n1" {
		t.Errorf("the table has %q", got)
	}
}

func TestDocumentedClickHousePrivilegesAreEnough(t *testing.T) {
	t.Parallel()
	user := func(name, without string) string {
		var grants string
		for _, grant := range documentedGrants(t, "ClickHouse") {
			if strings.Contains(grant, "_millrace_progress") {
				grant = strings.Replace(grant, without, "", 1)
			}
			grants += "<query>" + strings.TrimSuffix(grant, " TO millrace") + "</query>"
		}
		return "<" + name + "><password>" + secret + "</password><profile>default</profile><grants>" + grants + "</grants></" + name + ">"
	}
	server := chtest.New(t, chtest.Options{Users: user("millrace", "") + user("lesser", "CREATE TABLE, ")})
	db := server.NewDatabase(t)
	db.Query(t, "CREATE DATABASE app")
	db.Query(t, `CREATE TABLE app.events (id Int32, CONSTRAINT positive CHECK id > 0)
		ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10000`)
	lesser := configFor(kafkatest.NewFake(t).NewTopic(t, 1), "clickhouse://lesser:"+secret+"@"+server.Addr+"/app")
	start(t, lesser, "check").exits(1, "GRANT CREATE TABLE, INSERT, SELECT ON app._millrace_progress")
	start(t, lesser, "run").exits(1, "CREATE TABLE IF NOT EXISTS")

	useEveryCommand(t, "clickhouse://millrace:"+secret+"@"+server.Addr+"/app", db.Query)
	start(t, lesser, "check").exits(0)
	start(t, lesser, "run", "--drain").exits(0)
}

func TestDocumentedPostgreSQLPrivilegesAreEnough(t *testing.T) {
	t.Parallel()
	db := pgtest.NewDatabase(t)
	db.Query(t, "CREATE SCHEMA app; CREATE TABLE app.events (id int CONSTRAINT positive CHECK (id > 0))")
	db.Query(t, "DROP ROLE IF EXISTS millrace; CREATE ROLE millrace LOGIN PASSWORD '"+secret+"';"+strings.Join(documentedGrants(t, "PostgreSQL"), ";"))
	to := strings.Replace(db.URL, "postgres@", "millrace:"+secret+"@", 1)
	useEveryCommand(t, to, db.Query)

	lesser := configFor(kafkatest.NewFake(t).NewTopic(t, 1), to)
	db.Query(t, "REVOKE CREATE ON SCHEMA app FROM millrace")
	start(t, lesser, "check").exits(0)
	db.Query(t, "DROP TABLE app._millrace_offsets")
	start(t, lesser, "check").exits(1, "_millrace_offsets", "GRANT CREATE ON SCHEMA app")
}
