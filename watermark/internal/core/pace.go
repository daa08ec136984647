package core

import "time"

const (
	// pollEvery is the pause while a message waits and nothing better is known.
	// After quietAfter with no commit it is a hundredth of the silence, up to slowPoll.
	pollEvery  = 14 * time.Millisecond
	quietAfter = 3 * time.Second
	slowPoll   = 160 * time.Millisecond
)

// pace decides when a group is read. It has no say in what is released.
type pace struct {
	idle time.Duration // Between readings while nothing waits.
	rate rateLimit

	askedAt time.Time
	before  time.Time // When the latest reading that was answered was begun.
	movedAt time.Time // When a commit was last seen.
	moved   bool      // The reading being recorded shows a commit.
	retryAt time.Time
	backoff time.Duration

	timer  timer
	prompt prompt
}

func newPace(now time.Time, maxAge time.Duration, readsPerSecond int) pace {
	return pace{
		idle:    min(time.Second, maxAge/3),
		rate:    newRateLimit(readsPerSecond),
		movedAt: now,
		prompt:  prompt{lag: notPrompt},
	}
}

// next returns when to begin the next reading. A message may be waiting for a
// commit, or may have demanded a reading begun after it arrived.
func (p *pace) next(waiting, demanded bool) time.Time {
	due := p.askedAt.Add(p.idle)
	switch {
	case p.backoff > 0:
		due = p.retryAt
	case demanded:
		due = p.askedAt
	case waiting:
		due = earliest(due, p.whileWaiting())
	}
	return latest(due, p.rate.allowedAt())
}

func (p *pace) whileWaiting() time.Time {
	if due, known := p.timer.next(p.askedAt); known {
		return due
	}
	poll := pollEvery
	if quiet := p.askedAt.Sub(p.movedAt); quiet > quietAfter {
		poll = min(quiet/100, slowPoll)
	}
	if due, known := p.prompt.next(p.askedAt, poll); known {
		return due
	}
	return p.askedAt.Add(poll)
}

func (p *pace) begun(now time.Time) {
	p.askedAt = now
	p.rate.take(now)
}

// saw takes one partition of the reading just answered, before c is updated.
func (p *pace) saw(c *cell, committed int64) {
	moved := committed != c.committed && !c.readAt.IsZero()
	p.timer.saw(c, moved, span{c.readAt, p.askedAt}, p.movedAt)
	p.moved = p.moved || moved
}

func (p *pace) finished(now time.Time, failed bool) {
	if failed {
		p.backoff = min(max(2*p.backoff, 25*time.Millisecond), 400*time.Millisecond)
		p.retryAt = now.Add(p.backoff)
		return
	}
	seen := span{p.before, p.askedAt}
	p.timer.finished(p.moved, seen, p.movedAt)
	if p.moved {
		p.prompt.committed(seen)
		p.movedAt = p.askedAt
	}
	p.before, p.moved, p.backoff = p.askedAt, false, 0
}

// span is all that is known of a commit's time: it lies between two readings.
type span struct{ from, to time.Time }

func (s span) width() time.Duration { return s.to.Sub(s.from) }
func (s span) middle() time.Time    { return s.from.Add(s.width() / 2) }

// rateLimit allows no more than its limit in any one second, of which a tenth may come at once.
type rateLimit struct {
	every, burst time.Duration
	paidAt       time.Time // When the readings so far would have ended, had they been evenly spaced.
}

func newRateLimit(perSecond int) rateLimit {
	extra := time.Duration(perSecond / 10)
	every := time.Second/(time.Duration(perSecond)-extra) + 1
	return rateLimit{every: every, burst: extra * every}
}

func (r *rateLimit) allowedAt() time.Time { return r.paidAt.Add(-r.burst) }
func (r *rateLimit) take(now time.Time)   { r.paidAt = latest(r.paidAt, now).Add(r.every) }

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
