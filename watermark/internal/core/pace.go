package core

import "time"

// pace decides when a group is read. It has no say in what is released.
type pace struct {
	idle    time.Duration // Between readings while nothing waits.
	spacing time.Duration // Between readings at the highest rate allowed.

	askedAt time.Time
	movedAt time.Time // When a commit was last seen.
	retryAt time.Time
	backoff time.Duration
}

func newPace(now time.Time, maxAge time.Duration, readsPerSecond int) pace {
	return pace{
		idle:    min(time.Second, maxAge/3),
		spacing: time.Second / time.Duration(readsPerSecond),
		movedAt: now,
	}
}

// next returns when to begin the next reading. A message may be waiting for a
// commit, or may have demanded a reading begun after it arrived.
func (p *pace) next(now time.Time, waiting, demanded bool) time.Time {
	pause := p.idle
	switch {
	case p.backoff > 0:
		return latest(p.retryAt, p.askedAt.Add(p.spacing))
	case demanded:
		pause = 0
	case waiting && now.Sub(p.movedAt) < 3*time.Second:
		pause = 15 * time.Millisecond
	case waiting:
		pause = 160 * time.Millisecond
	}
	return p.askedAt.Add(max(min(pause, p.idle), p.spacing))
}

func (p *pace) begun(now time.Time) { p.askedAt = now }

// moved notes that the reading just answered shows a new commit on c, whose
// readAt is still that of the reading before.
func (p *pace) moved(_ *cell, now time.Time) { p.movedAt = now }

func (p *pace) finished(now time.Time, failed bool) {
	if !failed {
		p.backoff = 0
		return
	}
	p.backoff = min(max(2*p.backoff, 25*time.Millisecond), 400*time.Millisecond)
	p.retryAt = now.Add(p.backoff)
}
