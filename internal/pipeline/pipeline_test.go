package pipeline

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"millrace/batch"
)

const jobBytes = 100

type job struct {
	number int
	held   *atomic.Int64
}

func (j *job) Size() (rows, bytes int) { return 1, jobBytes }
func (j *job) Release()                { j.held.Add(-1) }

// A rig is a pipeline of numbered jobs whose stages take random times.
type rig struct {
	Pipeline[*job]
	read, held atomic.Int64
	mu         sync.Mutex
	batches    map[int][]int
}

func newRig(seed uint64, jobs int) *rig {
	random := rand.New(rand.NewPCG(seed, 1))
	pause := func(n int) { time.Sleep(time.Duration(rand.New(rand.NewPCG(seed, uint64(n))).IntN(1000))) }
	r := &rig{batches: map[int][]int{}}
	r.Pipeline = Pipeline[*job]{
		Read: func(context.Context, int) (*job, error) {
			if int(r.read.Load()) == jobs {
				return nil, io.EOF
			}
			r.held.Add(1)
			return &job{int(r.read.Add(1)) - 1, &r.held}, nil
		},
		Decode: func(_ int, j *job) { pause(j.number) },
		Accept: func(*job) error { return nil },
		Write: func(_ context.Context, number int, jobs []*job) error {
			pause(number)
			r.mu.Lock()
			defer r.mu.Unlock()
			for _, j := range jobs {
				r.batches[number] = append(r.batches[number], j.number)
			}
			return nil
		},
		Workers: 1 + random.IntN(8), Writers: 1 + random.IntN(4),
		MaxRows: 1 + random.IntN(20), MaxBytes: 1 + random.IntN(20*jobBytes),
		Budget: batch.NewBudget(int64(1 + random.IntN(100*jobBytes))),
	}
	return r
}

// written returns how many jobs were written, which must be the first ones in order.
func (r *rig) written(t *testing.T) int {
	t.Helper()
	var all []int
	for number := range len(r.batches) {
		all = append(all, r.batches[number]...)
	}
	for i, number := range all {
		if number != i {
			t.Fatalf("the batches are %v", r.batches)
		}
	}
	if r.held.Load() != 0 || r.Budget.Used() != 0 {
		t.Fatalf("%d jobs and %d bytes were not released", r.held.Load(), r.Budget.Used())
	}
	return len(all)
}

func TestAnySizesWriteEveryJobInOrder(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(seed, 100)
			if err := r.Run(t.Context()); err != nil || r.written(t) != 100 {
				t.Fatalf("seed %d: wrote %v, with error %v", seed, r.batches, err)
			}
		})
	}
}

func TestNothingIsWrittenPastAFailure(t *testing.T) {
	failure := errors.New("bad row")
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			r, bad := newRig(seed, 100), int(seed%100)
			r.Accept = func(j *job) error {
				if j.number == bad {
					return failure
				}
				return nil
			}
			if err := r.Run(t.Context()); !errors.Is(err, failure) || r.written(t) > bad {
				t.Fatalf("seed %d: wrote %v, with error %v", seed, r.batches, err)
			}
		})
	}
}

func TestAStalledSinkHoldsReadingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, failure, resume := newRig(1, 1e6), errors.New("disk full"), make(chan struct{})
		r.Workers, r.Writers, r.MaxRows, r.MaxBytes, r.Budget = 1, 2, 1e6, 1e9, batch.NewBudget(30*jobBytes)
		r.Decode = func(int, *job) {}
		r.Write = func(context.Context, int, []*job) error { <-resume; return failure }
		done := make(chan error)
		go func() { done <- r.Run(t.Context()) }()
		synctest.Wait()
		if read := r.read.Load(); read > 30+int64(lineLength(r.Workers)) {
			t.Errorf("read %d jobs on a budget for 30", read)
		}
		close(resume)
		if err := <-done; !errors.Is(err, failure) || r.written(t) != 0 {
			t.Errorf("got error %v", err)
		}
	})
}

func TestJobsAsLargeAsTheBudgetGoOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(1, 50)
		r.Workers, r.Writers, r.Budget = 4, 4, batch.NewBudget(jobBytes)
		r.Decode = func(_ int, j *job) {
			if held := r.held.Load(); held > 1 {
				t.Errorf("%d jobs are held with job %d", held, j.number)
			}
		}
		if err := r.Run(t.Context()); err != nil || r.written(t) != 50 {
			t.Errorf("wrote %v, with error %v", r.batches, err)
		}
	})
}

func TestAQuietSourceIsFlushedOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(1, 3), time.Now()
		r.Workers, r.MaxRows, r.MaxBytes, r.MaxWait, r.Budget = 1, 100, 1e9, time.Second, batch.NewBudget(1e9)
		read, write := r.Read, r.Write
		r.Read = func(ctx context.Context, worker int) (*job, error) {
			if r.read.Load() == 2 {
				time.Sleep(time.Hour)
			}
			return read(ctx, worker)
		}
		var after []time.Duration
		r.Write = func(ctx context.Context, number int, jobs []*job) error {
			after = append(after, time.Since(start).Round(time.Second))
			return write(ctx, number, jobs)
		}
		if err := r.Run(t.Context()); err != nil || r.written(t) != 3 || !slices.Equal(after, []time.Duration{time.Second, time.Hour}) {
			t.Errorf("wrote %v after %v, with error %v", r.batches, after, err)
		}
	})
}
