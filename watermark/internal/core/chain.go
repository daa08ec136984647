package core

import (
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// chain is a dependency that reaches over other topics. It carries candidates
// for the watermark, each an offset for every partition of the held topic, from
// a source through its stages.
//
// A stage that is given a candidate reads its topic's ends afterwards. All that
// was derived from the candidate lies below this target, so once the stage's group
// has passed it, the candidate moves on. What leaves the last stage is the watermark.
//
// A candidate is never changed, only replaced.
type chain struct {
	source  source
	stages  []*stage
	catchUp bool
	waiters int

	// The job; see chain_job.go.
	limits   Limits
	rate     rateLimit
	running  bool
	inFlight bool
	step     chainStep // Of the latest request.
	due      time.Time // Zero if it has to be worked out again.
}

func newChain(from source, readers []reader, catchUp bool, limits Limits) *chain {
	c := &chain{source: from, catchUp: catchUp, limits: limits, rate: newRateLimit(limits)}
	for _, r := range readers {
		c.stages = append(c.stages, &stage{reader: r, ends: topicEnds{topic: r.topic}})
	}
	return c
}

func (c *chain) watermark() []int64 { return c.stages[len(c.stages)-1].output() }

// advance moves each candidate as far as the readings allow.
func (c *chain) advance(now time.Time) {
	candidate := c.source.candidate(now)
	for _, s := range c.stages {
		s.follow(candidate, now)
		candidate = s.output()
	}
	c.due = time.Time{}
}

// reset drops every candidate.
func (c *chain) reset() {
	c.source.reset()
	for _, s := range c.stages {
		s.reset()
	}
}

// replaced drops all that rests on a topic which is gone.
func (c *chain) replaced(t *topic) {
	c.reset()
	for _, s := range c.stages {
		if s.topic == t {
			s.forgetEnds()
		}
	}
}

// retract drops what rests on a target taken at the given time or later. A candidate's
// targets are taken in order, so one that a later stage had by then is sound throughout.
// Those stay, or a stage with a long backlog would have to reach the live end first.
func (c *chain) retract(since time.Time) {
	var sound []int64
	for _, s := range slices.Backward(c.stages) {
		sound = s.retract(since, sound)
	}
}

func (c *chain) hasProof() bool {
	return !c.catchUp && slices.ContainsFunc(c.stages, (*stage).hasProof)
}

func (c *chain) demand(q Query, now time.Time) {
	if c.source.demand(q) {
		c.advance(now)
	}
}

func (c *chain) wait(delta int) {
	if c.waiters += delta; c.waiters == max(delta, 0) {
		c.due = time.Time{}
	}
}

func (c *chain) judge(q Query, now time.Time) Verdict {
	v := c.source.judge(q, c.stages[0].good(q.NotBefore, now), now)
	// A stage that can't be read may have been rewound, so it holds even what it had passed.
	for _, s := range c.stages {
		if v.State != Clear && v.State != Behind {
			break
		}
		if later := s.good(q.NotBefore, now); later.State != Clear {
			return later
		}
	}
	if v.State != Clear || q.Offset == None || q.Offset < at(c.watermark(), q.Partition) {
		return v
	}
	// Name the furthest stage that a candidate above the message has reached.
	for _, s := range slices.Backward(c.stages) {
		if t := s.targetFor(q.Partition, q.Offset); t != nil {
			return s.short(t, q.Since, now)
		}
		if q.Offset < at(s.input, q.Partition) {
			return s.ends.awaited(s.good(time.Time{}, now), len(s.targets) > 0)
		}
	}
	return c.source.awaited(v)
}

// pending says what the first offset beyond a partition's watermark waits for, if it waits for a stage.
func (c *chain) pending(p int32, otherwise Verdict, now time.Time) Verdict {
	for _, s := range slices.Backward(c.stages) {
		if t := s.targetFor(p, max(at(c.watermark(), p), 0)); t != nil {
			return s.short(t, t.takenAt, now)
		}
	}
	return otherwise
}
