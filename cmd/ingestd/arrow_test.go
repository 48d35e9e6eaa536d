package main

import (
	"strings"
	"testing"

	"millrace/internal/testserver/kafkatest"
)

func TestArrowMessages(t *testing.T) {
	f := newFlow(t, kafkatest.NewFake(t).Broker)
	message := func(sql, format string) string { return string(f.db.Export(t, sql, format)) }
	first := message("SELECT toInt32(number) AS id FROM numbers(1, 1000)", "ArrowStream")
	f.Produce(t,
		first,
		message("SELECT number AS ID, 'left out' AS extra FROM numbers(1001, 500)", "Arrow"),
		message("SELECT arrayJoin([7, 3000000000]) AS id", "ArrowStream"),
		first[:len(first)/2],
	)
	f.produced = 1500
	config := strings.Replace(f.config(), "'json'", "'arrow'", 1)
	start(t, config, "run", "--drain").exits(0, "extra")
	if rejects := f.query("SELECT count() FROM %s_rejects"); !f.complete() || rejects != "2" {
		t.Errorf("the table has %s rows, and %s rejects", f.query("SELECT count() FROM %s"), rejects)
	}

	f.query("DROP TABLE %s")
	start(t, config+"group = 'again'\ncreate_table = true\n", "run", "--drain").exits(0)
	if got := f.query("SELECT countIf(extra = 'left out') FROM %s"); got != "500" {
		t.Errorf("a table made from the messages has %s of the second one's rows", got)
	}
}
