package core

import "time"

const (
	// pollEvery is the pause while a message waits and nothing better is known.
	// After quietAfter with no commit it is a hundredth of the silence, up to slowPoll.
	pollEvery  = 14 * time.Millisecond
	quietAfter = 3 * time.Second
	slowPoll   = 160 * time.Millisecond
)

// schedule decides when a group is read. It has no say in what is released.
type schedule struct {
	idle time.Duration // Between whole readings.
	rate rateLimit

	askedAt time.Time
	wholeAt time.Time // When the latest whole reading was begun.
	before  time.Time // When the latest reading that was answered was begun.
	movedAt time.Time // When a commit was last seen and placed.
	aliveAt time.Time // When one was last seen at all.
	// The reading being recorded shows a commit: at all, since the reading before, and where a message waits.
	alive, moved, awaited bool

	retryAt time.Time
	backoff time.Duration

	timer  timer
	prompt prompt
}

func newSchedule(limits Limits, now time.Time) schedule {
	return schedule{
		idle:    min(time.Second, limits.MaxAge/3),
		rate:    newRateLimit(limits.ReadsPerSecond),
		movedAt: now,
		aliveAt: now,
		timer:   timer{ticks: map[*commits][]time.Time{}},
		prompt:  prompt{lag: notPrompt},
	}
}

// next returns when to begin the next reading. A message may be waiting for a
// commit, or may have demanded a reading begun after it arrived.
func (s *schedule) next(waiting, demanded bool) time.Time {
	due := s.wholeAt.Add(s.idle)
	switch {
	case s.backoff > 0:
		due = s.retryAt
	case demanded:
		due = s.askedAt
	case waiting:
		due = earliest(due, s.whileWaiting())
	}
	return latest(due, s.rate.allowedAt())
}

func (s *schedule) whileWaiting() time.Time {
	if due, known := s.timer.next(s.askedAt); known {
		return due
	}
	poll := pollEvery
	if quiet := s.askedAt.Sub(s.aliveAt); quiet > quietAfter {
		poll = min(quiet/100, slowPoll)
	}
	if due, known := s.prompt.next(s.askedAt, poll); known {
		return due
	}
	return s.askedAt.Add(poll)
}

// wholeIsDue is true a little early, so that a reading which is taken anyway can serve.
func (s *schedule) wholeIsDue(now time.Time) bool { return now.Sub(s.wholeAt) >= s.idle*9/10 }

// missedTick reports whether a partition that was last read at readAt may have
// been committed since, with the next reading a good while off.
func (s *schedule) missedTick(readAt time.Time) bool {
	return s.timer.fits && readAt.Before(s.movedAt) && s.wholeAt.Before(s.movedAt)
}

func (s *schedule) begun(whole bool, now time.Time) {
	s.askedAt = now
	if whole {
		s.wholeAt = now
	}
	s.rate.take(now)
}

// saw takes one topic's part of the reading just answered, before c has it. A commit
// can be placed in time only on a partition that the reading before named as well.
func (s *schedule) saw(c *commits, partitions []int32, offsets []Offset) {
	ticks := s.timer.ticksOf(c)
	for i, p := range partitions {
		commit := &c.partitions[p]
		moved := offsets[i].Err == nil && max(offsets[i].Offset, None) != commit.offset && !commit.readAt.IsZero()
		s.timer.saw(&ticks[p], moved, span{commit.readAt, s.askedAt}, s.movedAt)
		if moved {
			s.alive, s.moved = true, s.moved || !commit.readAt.Before(s.before)
			s.awaited = s.awaited || c.waiters[p] > 0
		}
	}
}

func (s *schedule) finished(now time.Time, failed bool) {
	if failed {
		s.backoff = min(max(2*s.backoff, 25*time.Millisecond), 400*time.Millisecond)
		s.retryAt = now.Add(s.backoff)
		return
	}
	seen := span{s.before, s.askedAt}
	s.timer.finished(s.moved, seen, s.movedAt)
	if s.moved || s.awaited {
		s.prompt.committed(seen)
	}
	if s.moved {
		s.movedAt = s.askedAt
	}
	if s.alive {
		s.aliveAt = s.askedAt
	}
	s.before, s.backoff, s.alive, s.moved, s.awaited = s.askedAt, 0, false, false, false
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

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
