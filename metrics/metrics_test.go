package metrics

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/internal/stream"
	"millrace/internal/testserver"
	"millrace/sources/kafka"
)

const monitoring = "../deploy/monitoring/"

func get(r *Registry, profiling bool, path string) (int, string) {
	reply := httptest.NewRecorder()
	r.Handler(profiling).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply.Code, reply.Body.String()
}

// busy returns a registry in which every hook has been called.
func busy() (*Registry, *Pipeline) {
	budget := batch.NewBudget(1000)
	budget.Add(300)
	r := New("1.2.3", budget, 1000)
	p := r.Add("p")
	p.Ready(true)
	p.Retried("kafka")
	p.Skipped(4)
	p.Positions([]stream.Position{{
		TopicPartition: kafka.TopicPartition{Topic: "e", Partition: 2}, Watermarks: kafka.Watermarks{Stable: 45, High: 50}, Committed: 20,
	}})
	p.Stored(&stream.StoredBatch{
		Table: "t", Messages: 10, Bytes: 900, Rows: 7, Tombstones: 1, Rejects: map[string]int64{"range": 2}, ExtraValues: 5,
		Adjusted: convert.Adjustments{Cut: 6}, Insert: 250 * time.Millisecond, Oldest: time.Now().Add(-40 * time.Minute), Replayed: true,
	})
	r.Reloaded(false)
	return r, p
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	dir, err := testserver.InstallDebian("promtool", "prometheus")
	testserver.Check(t, err)
	cmd := exec.Command(filepath.Join(dir, "usr/bin/promtool"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	_, err = testserver.Output(cmd)
	testserver.Check(t, err)
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	testserver.Check(t, err)
	return string(content)
}

func TestMetrics(t *testing.T) {
	r, p := busy()
	_, page := get(r, false, "/metrics")
	for line := range strings.Lines(`build_info{version="1.2.3"} 1
memory_used_bytes 300
memory_budget_bytes 1000
pipeline_ready{pipeline="p"} 1
messages_total{pipeline="p",table="t"} 10
message_bytes_total{pipeline="p",table="t"} 900
rows_total{pipeline="p",table="t"} 7
tombstones_total{pipeline="p",table="t"} 1
rejects_total{pipeline="p",reason="range",table="t"} 2
extra_values_total{pipeline="p",table="t"} 5
adjusted_values_total{kind="cut",pipeline="p",table="t"} 6
replayed_batches_total{pipeline="p",table="t"} 1
retries_total{cause="kafka",pipeline="p"} 1
expired_offsets_total{pipeline="p"} 4
config_reloads_total{result="refused"} 1
batch_rows_sum{pipeline="p",table="t"} 7
batch_bytes_sum{pipeline="p",table="t"} 900
insert_duration_seconds_sum{pipeline="p",table="t"} 0.25
end_to_end_latency_seconds_bucket{pipeline="p",table="t",le="1800"} 0
end_to_end_latency_seconds_bucket{pipeline="p",table="t",le="3600"} 1
partition_lag_offsets{partition="2",pipeline="p",topic="e"} 30
partition_committed_offset{partition="2",pipeline="p",topic="e"} 20
partition_last_stable_offset{partition="2",pipeline="p",topic="e"} 45
partition_high_water_mark{partition="2",pipeline="p",topic="e"} 50
`) {
		if !strings.Contains(page, "\n"+prefix+line) {
			t.Errorf("missing: %s", line)
		}
	}
	promtool(t, page, "check", "metrics")

	p.Failed()
	if _, page = get(r, false, "/metrics"); strings.Contains(page, "partition=") || !strings.Contains(page, `pipeline_failures_total{pipeline="p"} 1`) {
		t.Error("a failed pipeline keeps its partitions, or is not counted")
	}
}

func TestEndpoints(t *testing.T) {
	r, _ := busy()
	expect := func(profiling bool, path string, code int, text string) {
		t.Helper()
		if got, body := get(r, profiling, path); got != code || !strings.Contains(body, text) {
			t.Errorf("%s: got %d %.80q", path, got, body)
		}
	}
	expect(false, "/readyz", 200, "ok")
	r.Add("late")
	expect(false, "/readyz", 503, "not ready: late\n")
	expect(false, "/healthz", 200, "ok")
	r.Remove("late")
	expect(false, "/readyz", 200, "ok")
	r.Remove("p")
	expect(false, "/readyz", 503, "no pipeline")
	expect(false, "/debug/pprof/", 404, "")
	expect(true, "/debug/pprof/", 200, "heap")
}

func TestDashboardRulesAndDocsNameRealMetrics(t *testing.T) {
	r, _ := busy()
	_, page := get(r, false, "/metrics")
	metricName := regexp.MustCompile(`\b(millrace|process|go)_[a-z_]+`)
	docs := readFile(t, "../docs/operations.md")
	for _, path := range []string{monitoring + "dashboard.json", monitoring + "alerts.yml", "../docs/operations.md"} {
		names := metricName.FindAllString(readFile(t, path), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[{ ]`).MatchString(page) {
				t.Errorf("%s: there is no metric %s", path, name)
			}
		}
	}
	for _, m := range regexp.MustCompile(`# TYPE (millrace_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(docs, "`"+m[1]+"`") {
			t.Errorf("the docs leave out %s", m[1])
		}
	}
}

func TestAlertRules(t *testing.T) {
	promtool(t, "", "check", "rules", monitoring+"alerts.yml")
	promtool(t, "", "test", "rules", "testdata/alerts_test.yml")
}

// promtool has no check for one query, so the dashboard's become recording rules.
func TestDashboardQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testserver.Check(t, json.Unmarshal([]byte(readFile(t, monitoring+"dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", len(rules), strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if !strings.Contains(rules, prefix) {
		t.Fatal("the dashboard has no queries")
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	testserver.Check(t, os.WriteFile(path, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", path)
}
