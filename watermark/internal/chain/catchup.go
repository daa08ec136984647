package chain

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// CatchUp returns the chain for callers that wait for all that its topics held when they called.
// A caller's query has no message: only NotBefore, the time of the call.
func CatchUp(stages []*ledger.Commits, limits pace.Limits, now time.Time) *Chain {
	return newChain(&callers{epoch: now}, stages, limits)
}

// catchingUp reports whether the chain is from [CatchUp]. Such a chain takes its
// targets at once and passes over what was deleted, so it has no proof worth keeping.
func (c *Chain) catchingUp() bool {
	_, ok := c.source.(*callers)
	return ok
}

// callers is the source for catching up. Its candidate is the time of the latest call,
// so all who call while a target is being read share the next one.
type callers struct {
	epoch  time.Time
	latest []int64
}

// turn returns a caller's place among the candidates, which serves as its offset.
func (s *callers) turn(q reading.Query) int64 { return int64(q.NotBefore.Sub(s.epoch)) }

func (s *callers) candidate(time.Time) []int64 { return s.latest }
func (s *callers) reset()                      { s.latest = nil }

func (s *callers) judge(_ reading.Query, next reading.Verdict, _ time.Time) reading.Verdict {
	return next
}

func (s *callers) demand(q reading.Query) bool {
	s.latest = []int64{s.turn(q) + 1}
	return true
}
