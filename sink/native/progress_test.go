package native

import (
	"strings"
	"testing"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/sink"
)

// The tests of what ingestd does with this table are in internal/stream.

func TestProgressLongerThanAQueryMayBe(t *testing.T) {
	server, table := newTable(t, "(n UInt32)"+withWindow)
	progress := table.ProgressTable()
	_, err := progress.Read(t.Context(), table.Name(), true)
	testserver.Check(t, err)
	rows := make([]sink.Progress, 5000)
	for i := range rows {
		key := sink.ProgressKey{Table: table.Name(), Group: "g", Topic: strings.Repeat("t", 200), Partition: int32(i)}
		rows[i] = sink.Progress{ProgressKey: key, Next: 3, Emptied: i%2 == 0, Version: 1}
	}
	testserver.Check(t, progress.Write(t.Context(), rows))
	expect(t, server, "SELECT count(), sum(next_offset), sum(emptied) FROM _millrace_progress", "5000\t15000\t2500")
	if read, err := progress.Read(t.Context(), table.Name(), true); err != nil || len(read) != len(rows) {
		t.Errorf("read %d rows: %v", len(read), err)
	}
}

// The server has no Keeper, so it can parse this statement but not run it.
func TestProgressTableOnACluster(t *testing.T) {
	server := chtest.NewDatabase(t)
	sql := progressTable{&DB{cluster: "c"}, tableName{"db", "p"}}.createSQL()
	expect(t, server, "SELECT formatQuerySingleLine("+quote(sql)+") LIKE '% ON CLUSTER c %ReplicatedReplacingMergeTree(%, version)%'", "1")
}
