// Package chain judges a dependency that reaches over other topics, and decides which of
// their ends and records to read. It imports reading, pace and ledger.
package chain

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Chain carries candidates for the watermark, each an offset for every partition of the
// held topic, from a source through its stages.
//
// A stage that is given a candidate reads its topic's ends afterwards. All that
// was derived from the candidate lies below this target, so once the stage's group
// has passed it, the candidate moves on. What leaves the last stage is the watermark.
//
// A candidate is never changed, only replaced.
type Chain struct {
	source  source
	stages  []*targetStage
	waiters int // waiters counts the messages that the chain holds.

	// These fields are the job's; see job.go.
	limits   pace.Limits
	rate     pace.Rate
	running  bool
	inFlight bool
	step     step // The latest request was for this step.
	// due is the time of the next step, or zero if that has to be worked out again. A step comes each second in any case.
	due time.Time
}

// Then returns the chain in which each stage reads what the one before made of the held topic.
// It takes two stages or more.
func Then(stages []*ledger.Commits, limits pace.Limits) *Chain {
	return newChain(&firstCommits{commits: stages[0]}, stages[1:], limits)
}

// Origin returns the chain whose first stage reads what the held topic is made from.
func Origin(held *ledger.Topic, stages []*ledger.Commits, limits pace.Limits) *Chain {
	return newChain(&heldEnds{topicEnds: topicEnds{topic: held}}, stages, limits)
}

func newChain(from source, stages []*ledger.Commits, limits pace.Limits) *Chain {
	c := &Chain{source: from, limits: limits, rate: pace.NewRate(limits)}
	for _, commits := range stages {
		c.stages = append(c.stages, &targetStage{Commits: commits, ends: topicEnds{topic: commits.Topic}})
	}
	return c
}

// Watermark returns the first offset of a partition that has yet to leave the last stage, or None.
func (c *Chain) Watermark(p int32) int64 { return at(c.stages[len(c.stages)-1].output(), p) }

// HeldEnd returns where a chain from [Origin] last saw a partition of the held topic end, or None.
func (c *Chain) HeldEnd(p int32) int64 { return at(c.source.(*heldEnds).offsets, p) }

// Advance moves each candidate as far as the readings allow.
func (c *Chain) Advance(now time.Time) {
	candidate := c.source.candidate(now)
	for _, s := range c.stages {
		s.follow(candidate, now)
		candidate = s.output()
	}
	c.due = time.Time{}
}

// reset drops every candidate.
func (c *Chain) reset() {
	c.source.reset()
	for _, s := range c.stages {
		s.reset()
	}
}

// Replaced drops all that rests on a topic which is gone.
func (c *Chain) Replaced(t *ledger.Topic) {
	c.reset()
	for _, s := range c.stages {
		if s.Topic == t {
			s.forgetEnds()
		}
	}
}

// Retract drops what rests on a target taken at the given time or later. A candidate's
// targets are taken in order, so one that a later stage had by then is sound throughout.
// Those stay, or a stage with a long backlog would have to reach the live end first.
func (c *Chain) Retract(since time.Time) {
	var sound []int64
	for _, s := range slices.Backward(c.stages) {
		sound = s.retract(since, sound)
	}
}

// HasProof reports whether the chain knows something that couldn't be found out again.
func (c *Chain) HasProof() bool {
	return !c.catchingUp() && slices.ContainsFunc(c.stages, (*targetStage).hasProof)
}

// Demand takes a query that needs fresh readings.
func (c *Chain) Demand(q reading.Query, now time.Time) {
	if c.source.demand(q) {
		c.Advance(now)
	}
}

// Wait adds 1 or -1 to the number of messages that the chain holds. The job is quicker while there are any.
func (c *Chain) Wait(delta int) {
	wasIdle := c.waiters == 0
	c.waiters += delta
	if wasIdle || c.waiters == 0 {
		c.due = time.Time{}
	}
}

// Judge says whether a message may pass, and if not, which stage holds it.
func (c *Chain) Judge(q reading.Query, now time.Time) reading.Verdict {
	if callers, ok := c.source.(*callers); ok {
		q.Offset = callers.turn(q)
	}
	v := c.source.judge(q, c.stages[0].Good(q.NotBefore, now), now)
	// A stage that can't be read may have been rewound, so it holds even what it had passed.
	for _, s := range c.stages {
		if v.State != reading.Clear && v.State != reading.Behind {
			break
		}
		if later := s.Good(q.NotBefore, now); later.State != reading.Clear {
			return later
		}
	}
	needsMore := q.Offset != reading.None && q.Offset >= c.Watermark(q.Partition)
	if v.State != reading.Clear || !needsMore {
		return v
	}
	return c.blocker(q, v, now)
}

// blocker returns the verdict on a message at or above the watermark, given the source's.
// It names the furthest stage that a candidate above the message has reached.
func (c *Chain) blocker(q reading.Query, v reading.Verdict, now time.Time) reading.Verdict {
	for _, s := range slices.Backward(c.stages) {
		if t := s.targetFor(q.Partition, q.Offset); t != nil {
			return s.explain(t, q.Since, now)
		}
		if q.Offset < at(s.input, q.Partition) {
			return s.ends.awaited(s.Good(time.Time{}, now), len(s.targets) > 0)
		}
	}
	if held, ok := c.source.(*heldEnds); ok {
		return held.awaited(v, held.offsets != nil)
	}
	v.State = reading.Unread
	return v
}

// Pending says what the first offset beyond a partition's watermark waits for, if it waits for a stage.
func (c *Chain) Pending(p int32, otherwise reading.Verdict, now time.Time) reading.Verdict {
	for _, s := range slices.Backward(c.stages) {
		if t := s.targetFor(p, max(c.Watermark(p), 0)); t != nil {
			return s.explain(t, t.takenAt, now)
		}
	}
	return otherwise
}
