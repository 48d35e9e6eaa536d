package pipeline

import (
	"sync"

	"millrace/batch"
)

// A gate holds reading back while large jobs are on their way. The number of
// places in line and of writers bounds memory only as long as jobs are small.
type gate struct {
	budget  *batch.Budget
	changed sync.Cond
	// moving counts the bytes that will be written with no more reading: all but the open batch.
	moving int
	// unsized counts the jobs that are not yet decoded, and last is the size of the last that was.
	unsized, last int
}

func newGate(budget *batch.Budget) *gate {
	return &gate{budget: budget, changed: sync.Cond{L: new(sync.Mutex)}}
}

// enter waits until there is room for one more job like the last, or nothing to wait for.
func (g *gate) enter() {
	const whileDecoding = 3 // the input, the block, and what growing them leaves behind
	g.changed.L.Lock()
	defer g.changed.L.Unlock()
	for g.moving+g.unsized > 0 && int64(g.moving+whileDecoding*g.last*(g.unsized+1)) > g.budget.Share() {
		g.changed.Wait()
	}
	g.unsized++
}

// expect takes account of the input of a job that has entered.
func (g *gate) expect(bytes int) {
	g.changed.L.Lock()
	defer g.changed.L.Unlock()
	g.last = max(g.last, bytes)
}

// sized ends what enter began.
func (g *gate) sized(bytes int) {
	g.changed.L.Lock()
	g.unsized, g.last = g.unsized-1, bytes
	g.changed.L.Unlock()
	g.move(bytes)
}

// move counts bytes that start moving, or stop if negative.
func (g *gate) move(bytes int) {
	g.changed.L.Lock()
	defer g.changed.L.Unlock()
	g.moving += bytes
	g.changed.Signal()
}
