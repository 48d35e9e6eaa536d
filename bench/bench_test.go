package main

import (
	"slices"
	"strings"
	"testing"

	"millrace/bench/workload"
	"millrace/internal/testserver"
)

func TestRatiosAreMediansOfRounds(t *testing.T) {
	rounds := func(name string, cpu float64, walls ...float64) result {
		r := result{name: name}
		for _, wall := range walls {
			r.costs = append(r.costs, cost{wall: wall, cpu: cpu})
		}
		return r
	}
	got := ratios([]result{
		rounds(ours, 1, 1, 2, 4),
		rounds(clickHouseClient, 4, 9, 9, 9),
		rounds("http-upload", 0, 3, 8, 4), // 3, 4 and 1 times ours; the ratio of the medians would be 2
		rounds(floor, 0, 0.5, 1, 2),
	})
	want := []string{"3.00x the speed of the fastest peer, http-upload", "0.25 of clickhouse-client's CPU", "2.00x the floor's time"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOneChangedValueFailsTheRun(t *testing.T) {
	for name, damage := range map[string]func(*trial) loader{
		"clickhouse": func(tr *trial) loader {
			c, err := startClickHouse(tr)
			testserver.Check(t, err)
			return statement(c.Do, "INSERT INTO trips SELECT * REPLACE (if(rowNumberInAllBlocks() = 0, 9, passengers) AS passengers) FROM ("+
				tr.workload.Query()+")")
		},
		"postgres": func(tr *trial) loader {
			p, err := startPostgres(tr)
			testserver.Check(t, err)
			l := statement(p.Do, "UPDATE trips SET passengers = 9 WHERE ctid = '(0,1)'")
			l.prepare = func() error { return p.loadReference(tr) }
			return l
		},
	} {
		t.Run(name, func(t *testing.T) {
			tr := &trial{bench: &bench{data: t.TempDir()}, workload: workload.Workload{Table: "trips", Rows: 100}}
			defer tr.close()
			_, err := tr.runOnce(damage(tr))
			if err == nil || !strings.Contains(err.Error(), `checksum are "100\t`) {
				t.Errorf("got %v, want 100 rows with the wrong checksum", err)
			}
		})
	}
}

func statement(do func(string) (string, error), sql string) loader {
	return loader{load: func() (cost, error) { return cost{}, doAll(do, sql) }}
}
