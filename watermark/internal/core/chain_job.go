package core

import (
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// A chain is also a job, which takes targets and probes, one request at a time.

// chainStep is a chain's next request: for ends, or if those are nil for the stage's probes.
type chainStep struct {
	due   time.Time
	stage *stage // Nil for the held topic's ends.
	ends  *topicEnds
}

// run starts or stops the job. A chain that is stopped keeps only its proofs.
func (c *chain) run(running bool, now time.Time) {
	c.running = running
	c.reset()
	c.advance(now)
}

func (c *chain) dueAt(now time.Time) time.Time {
	if c.due.IsZero() {
		c.due = Never
		if c.running && !c.inFlight {
			c.due = latest(c.next(now).due, c.rate.allowedAt())
		}
	}
	return c.due
}

func (c *chain) next(now time.Time) chainStep {
	// The further behind a group is, the fewer targets it takes to keep its steps even.
	var lag time.Duration
	for _, s := range c.stages {
		if pending := s.pending(); len(pending) > 0 {
			lag = max(lag, now.Sub(pending[0].takenAt))
		}
	}
	quick := c.limits.spacing(4)
	// Ends are read even with no candidate, to prove a tail before retention deletes it.
	idle, first := max(time.Second, quick), chainStep{due: Never}
	readEnds := func(s *stage, ends *topicEnds, pause time.Duration) {
		if ends.fault != nil {
			pause = max(checkRetry, quick)
		}
		if due := ends.askedAt.Add(min(pause, idle)); due.Before(first.due) {
			first = chainStep{due, s, ends}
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
		case c.catchUp:
			readEnds(s, &s.ends, lag/64)
		default:
			readEnds(s, &s.ends, max(quick, lag/64))
		}
		if due := s.probeDue(quick, now); due.Before(first.due) {
			first = chainStep{due: due, stage: s}
		}
	}
	return first
}

func (c *chain) begin(now time.Time) Request {
	step := c.next(now)
	c.step, c.inFlight, c.due = step, true, time.Time{}
	c.rate.take(now)
	if step.ends == nil {
		return &ReadProbes{Asked: Asked{At: now}, Topic: step.stage.Topic, Probes: step.stage.probes(now), SkipDeleted: c.catchUp}
	}
	step.ends.ask(now)
	if step.stage != nil {
		step.stage.beginTarget()
	}
	return &ReadTarget{Describe: describe(now, step.ends.topic.name)}
}

// answered follows every answer, usable or not.
func (c *chain) answered() { c.inFlight, c.due = false, time.Time{} }

func (c *chain) recordTarget(r TargetRead, now time.Time) {
	s := c.step.stage
	ok, fell := c.step.ends.record(r)
	if fell {
		// The offsets above the new ends will be given to other records.
		for _, s := range c.stages {
			s.reset()
		}
	}
	switch {
	case s != nil && fell:
		s.endsFell(now)
	case s != nil && ok:
		s.addTarget(now)
	}
}
