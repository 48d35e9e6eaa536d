package soak

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"millrace/internal/testserver"
	"millrace/internal/testserver/kafkatest"
)

// sessionTimeout is short so that the group gets over a crash quickly.
const sessionTimeout = time.Second

// startLine is logged once a process has its signal handlers.
const startLine = "starting the pipeline"

// A broker is Apache Kafka with a listener that is reached through a proxy.
type broker struct {
	*kafkatest.Server
	proxy *testserver.Proxy
}

func newBroker(t testing.TB, options kafkatest.Options) *broker {
	port, err := testserver.FreePort()
	testserver.Check(t, err)
	proxy := testserver.NewProxy(t, testserver.Addr(port), testserver.ProxyOptions{Split: kafkatest.Frames})
	options.Listeners = []kafkatest.Listener{{Name: "PROXIED", Port: port, AdvertisedPort: proxy.Port}}
	return &broker{kafkatest.New(t, options), proxy}
}

// A fleet is the ingestd processes of one pipeline.
type fleet struct {
	t       testing.TB
	binary  string
	dir     string // has the config, the log and the traps
	env     []string
	members []*testserver.Child
	log     *os.File
}

// newFleet takes the lines of the pipeline's config that are its own.
func newFleet(t testing.TB, binary, brokerAddr, topic, url, settings string) *fleet {
	f := &fleet{t: t, binary: binary, dir: t.TempDir()}
	config := fmt.Sprintf(`
		[kafka]
		brokers = [%q]
		session_timeout = %q
		[[pipeline]]
		name = %[3]q
		topics = [%[3]q]
		to = %q
		table = "events"
		%s`, brokerAddr, sessionTimeout, topic, url, settings)
	testserver.Check(t, os.WriteFile(filepath.Join(f.dir, "config.toml"), []byte(config), 0o600))
	var err error
	f.log, err = os.OpenFile(filepath.Join(f.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	testserver.Check(t, err)
	t.Cleanup(func() {
		for _, m := range f.members {
			m.Kill()
		}
		if f.log.Close(); t.Failed() {
			text := f.logged()
			t.Logf("the end of ingestd's log:\n%s", text[max(0, len(text)-8000):])
		}
	})
	return f
}

func (f *fleet) logged() string {
	text, err := os.ReadFile(f.log.Name())
	testserver.Check(f.t, err)
	return string(text)
}

func (f *fleet) start(flags ...string) *testserver.Child {
	cmd := exec.Command(f.binary, append([]string{"run", "--config", filepath.Join(f.dir, "config.toml")}, flags...)...)
	cmd.Env = append(append(os.Environ(), "MILLRACE_TRAPS="+f.dir), f.env...)
	cmd.Stdout, cmd.Stderr = f.log, f.log
	child, err := testserver.StartChild(cmd)
	testserver.Check(f.t, err)
	return child
}

// join starts a member, and waits until it can take a signal.
func (f *fleet) join() {
	before := strings.Count(f.logged(), startLine)
	f.members = append(f.members, f.start())
	waitFor(f.t, "a member to start", func() bool { return strings.Count(f.logged(), startLine) > before })
}

// leave stops a member as an operator would, and requires a clean exit.
func (f *fleet) leave(i int) {
	member := f.members[i]
	member.Signal(syscall.SIGCONT) // on a busy machine a pause can begin late
	member.Signal(syscall.SIGTERM)
	f.awaitExit(member)
	f.members = append(f.members[:i], f.members[i+1:]...)
}

func (f *fleet) awaitExit(member *testserver.Child) {
	select {
	case <-member.Done:
		testserver.Check(f.t, member.Wait())
	case <-time.After(testserver.Patience):
		member.Signal(syscall.SIGQUIT) // for the stacks in its log
		<-member.Done
		f.t.Fatal("ingestd did not exit")
	}
}

// replaceKilled starts a member for each that was killed. Any other exit fails the test.
func (f *fleet) replaceKilled() {
	for i := len(f.members) - 1; i >= 0; i-- {
		if !dead(f.members[i]) {
			continue
		}
		if state := f.members[i].Cmd.ProcessState; state.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
			f.t.Fatalf("ingestd stopped by itself: %v", state)
		}
		f.members = append(f.members[:i], f.members[i+1:]...)
		f.join()
	}
}

func dead(member *testserver.Child) bool {
	select {
	case <-member.Done:
		return true
	default:
		return false
	}
}

// drain stops the members and has one more store whatever is left.
func (f *fleet) drain() {
	f.replaceKilled()
	for len(f.members) > 0 {
		f.leave(0)
	}
	f.awaitExit(f.start("--drain"))
}

// spring sets a trap, and waits for a member to fall into it.
func (f *fleet) spring(name string) {
	path := f.set(name)
	waitFor(f.t, "a member to reach "+name, func() bool { return !exists(path) })
}

func (f *fleet) set(trap string) string {
	path := filepath.Join(f.dir, trap)
	testserver.Check(f.t, os.WriteFile(path, nil, 0o600))
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func waitFor(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testserver.Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// once has a proxy give the verdict on the first packet that matches, and waits for that.
func once(t testing.TB, proxy *testserver.Proxy, verdict testserver.Verdict, matches func(testserver.Packet) bool) {
	var (
		mu    sync.Mutex
		fired bool
	)
	proxy.SetHook(func(p testserver.Packet) testserver.Verdict {
		mu.Lock()
		defer mu.Unlock()
		if fired || !matches(p) {
			return testserver.Forward
		}
		fired = true
		return verdict
	})
	defer proxy.SetHook(nil)
	waitFor(t, "a packet to cut", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return fired
	})
}
