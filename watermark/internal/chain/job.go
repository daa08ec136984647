package chain

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// A chain is also a job, which takes targets and probes, one request at a time.

// step is a chain's next request. It reads ends, or the stage's probes if ends is nil.
type step struct {
	due   time.Time
	stage *targetStage // It is nil when the ends are the held topic's.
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

// next returns the step that is due first. Among those due at once, it is the first along the chain.
func (c *Chain) next(now time.Time) step {
	first := step{due: pace.Never}
	consider := func(other step) {
		if other.due.Before(first.due) {
			first = other
		}
	}
	lag := c.lag(now)
	if held, ok := c.source.(*heldEnds); ok {
		consider(step{due: c.endsDue(&held.topicEnds, c.heldPause(held, lag)), ends: &held.topicEnds})
	}
	for _, s := range c.stages {
		consider(step{due: c.endsDue(&s.ends, c.targetPause(s, lag)), stage: s, ends: &s.ends})
		consider(step{due: s.probeDue(c.quickPause(), now), stage: s})
	}
	return first
}

// lag returns the age of the oldest target that a stage has yet to pass.
// The further behind a group is, the fewer targets it takes to keep its steps even.
func (c *Chain) lag(now time.Time) time.Duration {
	var lag time.Duration
	for _, s := range c.stages {
		if pending := s.pending(); len(pending) > 0 {
			lag = max(lag, now.Sub(pending[0].takenAt))
		}
	}
	return lag
}

// quickPause is the time between two requests of one kind while a release may wait for them.
func (c *Chain) quickPause() time.Duration { return c.limits.Spacing(4) }

// idlePause is the longest time between two readings of a topic's ends. They are
// read even with no candidate, to prove a tail before retention deletes it.
func (c *Chain) idlePause() time.Duration { return max(time.Second, c.quickPause()) }

// heldPause returns the time between two readings of the held topic's ends.
func (c *Chain) heldPause(held *heldEnds, lag time.Duration) time.Duration {
	switch {
	case held.offsets == nil || !held.askedAt.After(held.wantedAt):
		return c.quickPause()
	case c.waiters > 0:
		return max(2*c.quickPause(), lag/8)
	default:
		return c.idlePause()
	}
}

// targetPause returns the time between two readings of a stage's ends.
func (c *Chain) targetPause(s *targetStage, lag time.Duration) time.Duration {
	switch {
	case !s.needsTarget():
		return c.idlePause()
	case c.catchingUp():
		return lag / 64
	default:
		return max(c.quickPause(), lag/64)
	}
}

// endsDue returns when to read the ends again: after the pause, or after a pause of its own if the last reading failed.
func (c *Chain) endsDue(ends *topicEnds, pause time.Duration) time.Time {
	if ends.fault != nil {
		pause = max(ledger.Retry, c.quickPause())
	}
	return ends.askedAt.Add(min(pause, c.idlePause()))
}

// Begin returns the next request.
func (c *Chain) Begin(now time.Time) reading.Request {
	c.step = c.next(now)
	c.inFlight = true
	c.due = time.Time{}
	c.rate.Take(now)
	s := c.step.stage
	asked := reading.Asked{At: now}
	if c.step.ends == nil {
		return &reading.ReadProbes{Asked: asked, Topic: s.Topic.Name, Probes: s.beginProbes(now), SkipDeleted: c.catchingUp()}
	}
	c.step.ends.ask(now)
	if s != nil {
		s.beginTarget()
	}
	return &reading.ReadTarget{
		ReadMetadata: reading.ReadMetadata{Asked: asked, Topics: []string{c.step.ends.topic.Name}},
		// The held topic's ends become the watermark. A new leader may give the offsets
		// above the high watermark to later messages, which no target has covered.
		Replicated: s == nil,
	}
}

// Discard is called in place of recording an answer that can't be used.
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
	usable, fell := c.step.ends.record(r)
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
	case s != nil && usable:
		s.addTarget(now)
		s.noteWaits(c.waiters > 0 && !c.catchingUp(), now)
	}
	return nil
}
