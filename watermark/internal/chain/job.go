package chain

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// A chain is also a job, which takes targets and probes, one request at a time.

// step is a chain's next request: for ends, or if those are nil for the stage's probes.
type step struct {
	due   time.Time
	stage *stage // Nil for the held topic's ends.
	ends  *topicEnds
}

// Run starts or stops the job. A chain that is stopped keeps only its proofs.
func (c *Chain) Run(running bool, now time.Time) {
	c.running = running
	c.reset()
	c.Advance(now)
}

// DueAt returns when to call Begin.
func (c *Chain) DueAt(now time.Time) time.Time {
	if !c.running || c.inFlight {
		return pace.Never
	}
	if c.due.IsZero() {
		c.due = c.next(now).due
	}
	return pace.Latest(c.due, c.rate.AllowedAt())
}

func (c *Chain) next(now time.Time) step {
	// The further behind a group is, the fewer targets it takes to keep its steps even.
	var lag time.Duration
	for _, s := range c.stages {
		if pending := s.pending(); len(pending) > 0 {
			lag = max(lag, now.Sub(pending[0].takenAt))
		}
	}
	quick := c.limits.Spacing(4)
	// Ends are read even with no candidate, to prove a tail before retention deletes it.
	idle, first := max(time.Second, quick), step{due: pace.Never}
	readEnds := func(s *stage, ends *topicEnds, pause time.Duration) {
		if ends.fault != nil {
			pause = max(ledger.Retry, quick)
		}
		if due := ends.askedAt.Add(min(pause, idle)); due.Before(first.due) {
			first = step{due, s, ends}
		}
	}

	switch held, ok := c.source.(*heldEnds); {
	case !ok:
	case held.offsets == nil || !held.askedAt.After(held.wantedAt):
		readEnds(nil, &held.topicEnds, quick)
	case c.waiters > 0:
		readEnds(nil, &held.topicEnds, max(2*quick, lag/8))
	default:
		readEnds(nil, &held.topicEnds, idle)
	}
	for _, s := range c.stages {
		switch {
		case !s.needsTarget():
			readEnds(s, &s.ends, idle)
		case c.catchingUp():
			readEnds(s, &s.ends, lag/64)
		default:
			readEnds(s, &s.ends, max(quick, lag/64))
		}
		if due := s.probeDue(quick, now); due.Before(first.due) {
			first = step{due: due, stage: s}
		}
	}
	return first
}

// Begin returns the next request.
func (c *Chain) Begin(now time.Time) reading.Request {
	c.step, c.inFlight, c.due = c.next(now), true, time.Time{}
	c.rate.Take(now)
	s, asked := c.step.stage, reading.Asked{At: now}
	if c.step.ends == nil {
		return &reading.ReadProbes{Asked: asked, Topic: s.Topic.Name, Probes: s.probes(now), SkipDeleted: c.catchingUp()}
	}
	if c.step.ends.ask(now); s != nil {
		s.beginTarget()
	}
	return &reading.ReadTarget{
		Describe: reading.Describe{Asked: asked, Topics: []string{c.step.ends.topic.Name}},
		// The held topic's ends become the watermark. A new leader may give the offsets
		// above the high watermark to later messages, which no target has covered.
		Replicated: s == nil,
	}
}

// Discard follows an answer that can't be used.
func (c *Chain) Discard() { c.inFlight = false }

// RecordProbes takes the answer to a ReadProbes.
func (c *Chain) RecordProbes(r reading.ProbesRead, now time.Time) {
	c.inFlight = false
	c.step.stage.recordProbes(r.Results, now)
}

// RecordTarget takes the answer to a ReadTarget. If a stage's ends have fallen, it
// returns that stage's commits, which may lie above them and have to be read again.
func (c *Chain) RecordTarget(r reading.TargetRead, now time.Time) (doubted *ledger.Commits) {
	c.inFlight = false
	s := c.step.stage
	before := c.step.ends.offsets
	ok, fell := c.step.ends.record(r)
	if fell {
		// A new leader has cut the log back. No group may ever reach the old targets,
		// and the offsets above the new ends will be given to other records.
		for _, s := range c.stages {
			s.reset()
		}
	}
	switch {
	case s != nil && fell:
		s.dropProofs(before)
		return s.Commits
	case s != nil && ok:
		s.addTarget(now)
		s.noteWaits(c.waiters > 0 && !c.catchingUp(), now)
	}
	return nil
}
