package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testserver"
	"millrace/internal/testserver/kafkatest"
)

func members(f *flow) (ids []string) {
	groups, err := kadm.NewClient(f.Broker.Client(f.t)).DescribeGroups(f.t.Context(), f.Name)
	testserver.Check(f.t, err)
	for _, m := range groups[f.Name].Members {
		ids = append(ids, m.MemberID)
	}
	return ids
}

// evictMembers saves waiting for the sessions of dead processes to end.
func evictMembers(f *flow) {
	request := kmsg.LeaveGroupRequest{Group: f.Name}
	for _, id := range members(f) {
		request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: id})
	}
	_, err := request.RequestWith(f.t.Context(), f.Broker.Client(f.t))
	testserver.Check(f.t, err)
}

// A stall passes a flow's connections to ClickHouse until one sends the word,
// and holds that packet until it is released.
type stall struct {
	config  string
	reached atomic.Bool
	release func()
}

func stallAt(f *flow, word string) *stall {
	proxy := testserver.NewProxy(f.t, f.db.Server.Addr, testserver.ProxyOptions{})
	held, release := context.WithCancel(f.t.Context())
	s := &stall{config: strings.Replace(f.config(), f.db.Server.Addr, proxy.Addr, 1), release: release}
	proxy.SetHook(func(p testserver.Packet) testserver.Verdict {
		if p.ToServer && strings.Contains(string(p.Data), word) {
			s.reached.Store(true)
			<-held.Done()
		}
		return testserver.Forward
	})
	return s
}

// stalledRun returns a process whose first batch is on its way to the table.
func stalledRun(f *flow, args ...string) (*process, *stall) {
	const word = "hold this row"
	f.query("ALTER TABLE %s ADD COLUMN note String DEFAULT ''")
	f.produced++
	f.Produce(f.t, `{"id":1,"note":"`+word+`"}`)
	s := stallAt(f, word)
	p := start(f.t, s.config, append([]string{"run"}, args...)...)
	p.await("the insert", s.reached.Load)
	p.Signal(syscall.SIGTERM)
	p.awaitLog("a second signal", 1)
	return p, s
}

func TestSignalFinishesTheBatchAndLeavesTheGroup(t *testing.T) {
	t.Parallel()
	f := newFlow(t, kafkatest.Shared(t))
	p, s := stalledRun(f)
	s.release()
	p.exits(0)
	if !f.complete() || len(members(f)) != 0 {
		t.Errorf("complete: %v, members: %v", f.complete(), members(f))
	}
	start(t, f.config(), "status").exits(0, "lag 0\n")
}

func TestInterruptedDrainIsNoSuccess(t *testing.T) {
	t.Parallel()
	p, s := stalledRun(newFlow(t, kafkatest.NewFake(t).Broker), "--drain")
	s.release()
	p.exits(1, "stopped before reaching the end")
}

func TestSecondSignalLeavesAtOnceAndSafely(t *testing.T) {
	t.Parallel()
	f := newFlow(t, kafkatest.Shared(t))
	p, s := stalledRun(f)
	p.Signal(syscall.SIGINT)
	p.exits(1, "left at once")
	s.release()
	start(t, f.config(), "status").exits(0, "  intent ", f.Name+"/0 0-0")
	evictMembers(f)
	start(t, f.config(), "run", "--drain").exits(0)
	if !f.complete() {
		t.Error("the row is missing or repeated")
	}
}

func TestSettle(t *testing.T) {
	t.Parallel()
	// The row never arrives, so the table shows which answer was acted on.
	for answer, rows := range map[string]string{"--stored": "0", "--not-stored": "1"} {
		f := newFlow(t, kafkatest.Shared(t))
		p, _ := stalledRun(f)
		p.Kill()
		evictMembers(f)
		status := start(t, f.config(), "status").exits(0).output()
		intent := regexp.MustCompile(`intent (\S+),`).FindStringSubmatch(status)
		if intent == nil {
			t.Fatal("status shows no intent")
		}
		start(t, f.config(), "settle", "--pipeline", f.Name, "--intent", intent[1], answer).exits(0, "is settled")
		start(t, f.config(), "run", "--drain").exits(0)
		if got := f.query("SELECT count() FROM %s"); got != rows {
			t.Errorf("%s: %s rows", answer, got)
		}
	}
}

func TestFailedPipelineLeavesTheOtherRunning(t *testing.T) {
	t.Parallel()
	broker, address := kafkatest.NewFake(t).Broker, freeAddress(t)
	good, bad := newFlow(t, broker), newFlow(t, broker)
	bad.query("ALTER TABLE %s MODIFY SETTING non_replicated_deduplication_window = 0")
	bad.produce(5)
	good.produce(10)
	config := fmt.Sprintf("memory = '200MB'\nhttp.listen = %q\n", address) + good.config() + bad.pipeline()
	start(t, config, "run", "--drain").exits(1, fmt.Sprintf("pipeline %q", bad.Name), "ALTER TABLE")
	if !good.complete() {
		t.Error("the good pipeline did not drain")
	}

	p := start(t, config, "run")
	p.awaitLog("pipeline failed", 1)
	good.produce(10)
	p.await("the good pipeline's rows", good.complete)
	p.awaitPage(address, "/healthz", "ok")
	p.awaitPage(address, "/metrics", "millrace_memory_budget_bytes 1e+08\n")
	p.awaitPage(address, "/metrics", "go_gc_gomemlimit_bytes 1.6e+08\n")
	p.awaitPage(address, "/readyz", "not ready: "+bad.Name+"\n")
	p.awaitPage(address, "/metrics", fmt.Sprintf(`millrace_rows_total{pipeline=%q,table=`, good.Name))
	p.awaitPage(address, "/metrics", fmt.Sprintf(`millrace_partition_committed_offset{partition="1",pipeline=%[1]q,topic=%[1]q} 10`, good.Name))

	bad.query("ALTER TABLE %s MODIFY SETTING non_replicated_deduplication_window = 10000")
	p.reload(config)
	p.await("the repaired pipeline's rows", bad.complete)
	p.awaitPage(address, "/readyz", "ok")
	p.Signal(syscall.SIGTERM)
	p.exits(0)
}

func TestReload(t *testing.T) {
	t.Parallel()
	broker := kafkatest.Shared(t)
	kept, changed, removed, added := newFlow(t, broker), newFlow(t, broker), newFlow(t, broker), newFlow(t, broker)
	flowing := func(p *process, flows ...*flow) {
		t.Helper()
		for _, f := range flows {
			f.produce(10)
			p.await("the rows of "+f.Name, f.complete)
		}
	}
	p := start(t, kept.config()+changed.pipeline()+removed.pipeline(), "run")
	flowing(p, kept, changed, removed)
	keptMember, changedMember := members(kept)[0], members(changed)[0]

	for i, bad := range []string{"not TOML", strings.Replace(kept.config(), `table = "`, `table = "no_`, 1), strings.Replace(kept.config(), "json", "csv", 1)} {
		p.reload(bad)
		p.awaitLog("the old one stays in force", i+1)
		flowing(p, kept, changed, removed)
	}

	p.reload(kept.config() + added.pipeline() + changed.pipeline() + "batch_rows = 1000\n")
	p.awaitLog("config reloaded", 1)
	p.await("the removed pipeline to leave", func() bool { return len(members(removed)) == 0 })
	p.await("the changed pipeline to restart", func() bool { return !slices.Contains(members(changed), changedMember) })
	flowing(p, kept, changed, added)
	if got := members(kept); !slices.Equal(got, []string{keptMember}) {
		t.Errorf("the unchanged pipeline was restarted: member %s became %s", keptMember, got)
	}
	p.Signal(syscall.SIGTERM)
	p.exits(0)
}
