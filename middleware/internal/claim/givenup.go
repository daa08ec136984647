package claim

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// A claim starts again after a pause that doubles between these. Each restart may rebalance the group.
const (
	firstRestartPause   = time.Second
	longestRestartPause = 16 * time.Second
)

// givenUpOffsets has a gate's givenUp for each group and partition. They outlast a lease, as a deduplicator's keys do.
type givenUpOffsets struct {
	mu       sync.Mutex
	byReader map[judge.Reader]*givenUp
}

func (o *givenUpOffsets) of(r judge.Reader) *givenUp {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byReader == nil {
		o.byReader = map[judge.Reader]*givenUp{}
	}
	if o.byReader[r] == nil {
		o.byReader[r] = &givenUp{}
	}
	return o.byReader[r]
}

// givenUp is the offsets of a partition that the middleware gave up, and has not let through since.
// Middleware outside it has seen them, and may take them for duplicates when they come again.
type givenUp struct {
	// any is false while there are none, which spares most messages the lock. It is set under mu.
	any atomic.Bool

	mu          sync.Mutex
	first, last int64
	pause       time.Duration
}

func (g *givenUp) add(offset int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.any.Load() {
		g.first = min(g.first, offset)
		g.last = max(g.last, offset)
		return
	}
	g.first = offset
	g.last = offset
	g.any.Store(true)
}

// passed forgets the offsets up to one that has passed the gate, and reports whether there were any.
func (g *givenUp) passed(offset int64) bool {
	if !g.any.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.first = max(g.first, offset+1)
	g.pause = 0
	g.any.Store(g.first <= g.last)
	return true
}

// isDue reports whether an offset has yet to pass the gate.
func (g *givenUp) isDue(offset int64) bool {
	if !g.any.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.first <= offset && offset <= g.last
}

func (g *givenUp) nextPause() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pause = min(max(2*g.pause, firstRestartPause), longestRestartPause)
	return g.pause
}
