package soak

import (
	"bytes"
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"millrace/internal/testserver"
	"millrace/internal/testserver/kafkatest"
)

var seed = flag.Uint64("seed", 1, "chooses the order of the faults and their victims")

// A trial is a pipeline under way, and the means to disturb it.
type trial struct {
	*fleet
	group    string
	broker   *broker
	db       *database
	producer *producer
	random   *rand.Rand
	altered  int
}

func newTrial(t *testing.T, b *broker, db *database, partitions, perSecond int) *trial {
	return newTrialOf(t, b, db, partitions, perSecond, `format = "json"`, message)
}

// newTrialOf takes the lines of config for a format, and the messages in it.
func newTrialOf(t *testing.T, b *broker, db *database, partitions, perSecond int, format string, message func(id int) []byte) *trial {
	topic := b.NewTopic(t, partitions)
	binary := testserver.Binary(t, "ingestd", "faults")
	return &trial{
		fleet: newFleet(t, binary, b.proxy.Addr, topic.Name, db.url, "flush_interval = '200ms'\n"+format),
		group: topic.Name, broker: b, db: db, producer: startProducer(t, topic, perSecond, message), random: rand.New(rand.NewPCG(*seed, 0)),
	}
}

// A fault returns once it has happened.
type fault struct {
	name  string
	cause func()
}

// deck has every kind of fault once, except the broker's restart, which is dear.
func (tr *trial) deck() []fault {
	faults := []fault{
		{"kill at any moment", func() { tr.victim().Kill() }},
		{"pause at any moment", func() { tr.victim().Signal(syscall.SIGSTOP); tr.resumeLate() }},
		{"one member joins, another leaves", func() { tr.join(); tr.progress(); tr.leave(tr.random.IntN(len(tr.members))) }},
		{"cut before the rows end", func() { once(tr.t, tr.db.proxy, testserver.Cut, carriesRows) }},
		{"cut before the acknowledgement", tr.loseAcknowledgement},
		{"lose a commit", func() { once(tr.t, tr.broker.proxy, testserver.Cut, isCommit) }},
		{"lose a commit's reply", func() { once(tr.t, tr.broker.proxy, testserver.ForwardThenDeaf, isCommit) }},
		{"cut every connection", func() { tr.broker.proxy.CutAll(); tr.db.proxy.CutAll() }},
		{"crash the database", func() { testserver.Check(tr.t, tr.db.restart()) }},
		{"alter the table", tr.alter},
		{"alter the table after a crash", func() { tr.kill(tr.db.steps[len(tr.db.steps)/2]); tr.alter() }},
	}
	for _, step := range tr.db.steps {
		faults = append(faults,
			fault{"kill at " + step, func() { tr.kill(step) }},
			fault{"pause at " + step, func() { tr.spring(step + ".pause"); tr.resumeLate() }})
	}
	if slices.Contains(tr.db.steps, "intent-written") {
		faults = append(faults,
			fault{"kill all, and forget the group", tr.forgetGroup},
			fault{"kill before a replay's insert", func() { tr.interruptReplay("intent-written", "replaying.kill") }},
			fault{"kill after a replay's insert", func() { tr.interruptReplay("intent-written", "replayed.kill") }},
			fault{"pause in a replay", func() { tr.interruptReplay("rows-stored", "replaying.pause"); tr.resumeLate() }})
	}
	tr.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

func (tr *trial) victim() *testserver.Child { return tr.members[tr.random.IntN(len(tr.members))] }

func (tr *trial) kill(step string) {
	tr.spring(step + ".kill")
	tr.awaitDeath()
}

func (tr *trial) awaitDeath() {
	waitFor(tr.t, "a member to die", func() bool { return slices.ContainsFunc(tr.members, dead) })
	tr.replaceKilled()
}

// forgetGroup is a crash in the middle of a batch, and then a stop that outlasts the group's offsets.
func (tr *trial) forgetGroup() {
	tr.spring("rows-stored.kill")
	for _, m := range tr.members {
		m.Kill()
	}
	admin := kadm.NewClient(tr.broker.Client(tr.t))
	waitFor(tr.t, "the group to be empty", func() bool {
		deleted, err := admin.DeleteGroup(tr.t.Context(), tr.group)
		return err == nil && deleted.Err == nil
	})
	tr.replaceKilled()
}

// resumeLate wakes a paused member once the group has gone on without it.
func (tr *trial) resumeLate() {
	time.Sleep(2 * sessionTimeout)
	for _, m := range tr.members {
		m.Signal(syscall.SIGCONT)
	}
}

func (tr *trial) interruptReplay(step, trap string) {
	tr.kill(step)
	path := tr.set(trap)
	// On a busy machine the replay can be over before the trap is set.
	for began := time.Now(); exists(path); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 10*sessionTimeout && os.Remove(path) == nil {
			tr.interruptReplay(step, trap)
			return
		}
	}
	if strings.HasSuffix(trap, ".kill") {
		tr.awaitDeath()
	}
}

func carriesRows(p testserver.Packet) bool { return p.ToServer && bytes.Contains(p.Data, []byte(note)) }

func (tr *trial) loseAcknowledgement() {
	inserting := map[int]bool{}
	once(tr.t, tr.db.proxy, testserver.Cut, func(p testserver.Packet) bool {
		inserting[p.Conn] = inserting[p.Conn] || carriesRows(p)
		return inserting[p.Conn] && !p.ToServer && tr.db.acknowledges(p.Data)
	})
}

func isCommit(p testserver.Packet) bool {
	const offsetCommit = 8
	return p.ToServer && binary.BigEndian.Uint16(p.Data[4:]) == offsetCommit
}

// alter widens a column once, and then adds and drops one that the messages have a field for.
func (tr *trial) alter() {
	change := []string{"DROP COLUMN late", "ADD COLUMN late integer"}[tr.altered%2]
	if tr.altered == 0 {
		change = tr.db.widen
	}
	tr.altered++
	_, err := tr.db.do("ALTER TABLE events " + change)
	testserver.Check(tr.t, err)
}

// progress waits until some member has stored a batch, so that each fault strikes a live pipeline.
func (tr *trial) progress() {
	path := tr.set("committed.pass")
	waitFor(tr.t, "a batch to be stored", func() bool {
		tr.replaceKilled()
		return !exists(path)
	})
}

// run causes whole decks of faults until there have been at least so many, and checks every message.
func (tr *trial) run(faults, messages int) {
	for range 3 {
		tr.join()
	}
	caused := 0
	for decks := 0; caused < faults; decks++ {
		deck := tr.deck()
		if decks%2 == 0 {
			restart := fault{"crash the broker", func() { testserver.Check(tr.t, tr.broker.Restart()) }}
			deck = slices.Insert(deck, tr.random.IntN(len(deck)), restart)
		}
		for _, f := range deck {
			tr.progress()
			began := time.Now()
			f.cause()
			caused++
			tr.t.Logf("fault %d: %s (%s)", caused, f.name, time.Since(began).Round(10*time.Millisecond))
		}
	}
	tr.progress()
	tr.expectExact(messages)
	tr.t.Logf("seed %d: %d faults, %d messages, %d replays", *seed, caused, tr.producer.count, strings.Count(tr.logged(), "replaying"))
}

func (tr *trial) finish(messages int) []string {
	count := tr.producer.finish(messages)
	tr.drain()
	return tr.db.verify(tr.t, count)
}

func (tr *trial) expectExact(messages int) {
	for _, problem := range tr.finish(messages) {
		tr.t.Error(problem)
	}
}

var databases = map[string]func(testing.TB) *database{"ClickHouse": newClickHouse, "PostgreSQL": newPostgreSQL}

// The subtests share a broker, which is slow to start.
func TestExactlyOnce(t *testing.T) {
	b := newBroker(t, kafkatest.Options{})
	for name, newDatabase := range databases {
		t.Run("through faults/"+name, func(t *testing.T) { newTrial(t, b, newDatabase(t), 6, 3000).run(1, 0) })
	}

	// Without any one safeguard the same check must fail, or it proves nothing.
	for _, tc := range []struct {
		safeguard, database string
		fault               func(*trial)
	}{
		{"token", "ClickHouse", func(tr *trial) { tr.kill("rows-stored") }},
		{"replay", "ClickHouse", func(tr *trial) { tr.kill("rows-stored") }},
		{"backup", "ClickHouse", (*trial).forgetGroup},
		{"offsets", "PostgreSQL", func(tr *trial) { tr.kill("transaction-committed") }},
	} {
		t.Run("fails without the "+tc.safeguard, func(t *testing.T) {
			tr := newTrial(t, b, databases[tc.database](t), 6, 3000)
			tr.env = []string{"MILLRACE_DISABLE=" + tc.safeguard}
			tr.join()
			tr.progress()
			tc.fault(tr)
			problems := strings.Join(tr.finish(0), "\n")
			if !strings.Contains(problems, "repeated") {
				t.Errorf("the check found no repeats, only %q", problems)
			}
		})
	}

	t.Run("rolling restart", func(t *testing.T) {
		tr := newTrial(t, b, newClickHouse(t), 24, 3000)
		for range 3 {
			tr.join()
		}
		shared := func(times int) {
			waitFor(t, "three members to share the topic", func() bool { return strings.Count(tr.logged(), "partitions=8") >= 3*times })
			tr.progress()
		}
		for restarts := range 3 {
			shared(restarts + 1)
			tr.leave(0)
			tr.progress()
			tr.join()
		}
		shared(4)
		tr.expectExact(0)
	})
}
