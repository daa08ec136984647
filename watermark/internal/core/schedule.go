package core

import (
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// pollEvery is the pause while a message waits and nothing better is known. Where
	// commits are far apart it is a 24th of the shortest recent gap, up to coarsePoll.
	// After quietAfter with no commit it is a hundredth of the silence, up to slowPoll.
	pollEvery  = 14 * time.Millisecond
	coarsePoll = 40 * time.Millisecond
	quietAfter = 3 * time.Second
	slowPoll   = 160 * time.Millisecond
	// pollCost makes that pause longer for a silent group with many waiters, so that
	// all such groups together are polled for 250,000 partitions a second at most.
	pollCost = 4 * time.Microsecond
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
		rate:    newRateLimit(limits),
		movedAt: now,
		aliveAt: now,
		timer:   timer{ticks: map[*commits][]time.Time{}},
		prompt:  prompt{lag: notPrompt},
	}
}

// next returns when to begin the next reading. Messages may be waiting for a commit of
// this and of other groups, or one may have demanded a reading begun after it arrived.
func (s *schedule) next(waiters, groups int, demanded bool) time.Time {
	due := s.wholeAt.Add(s.idle)
	switch {
	case s.backoff > 0:
		due = s.retryAt
	case demanded:
		due = s.askedAt
	case waiters > 0:
		due = earliest(due, s.whileWaiting(time.Duration(waiters*groups)*pollCost))
	}
	return latest(due, s.rate.allowedAt())
}

func (s *schedule) whileWaiting(share time.Duration) time.Time {
	if due, known := s.timer.next(s.askedAt); known {
		return due
	}
	poll := min(max(pollEvery, s.timer.shortestGap()/24), coarsePoll)
	if quiet := s.askedAt.Sub(s.aliveAt); quiet > quietAfter {
		poll = max(min(quiet/100, slowPoll), share)
	}
	if due, known := s.prompt.next(s.askedAt, poll); known {
		return due
	}
	return s.askedAt.Add(poll)
}

// wholeIsDue is true a little early, so that a reading which is taken anyway can serve.
func (s *schedule) wholeIsDue(now time.Time) bool { return now.Sub(s.wholeAt) >= s.idle*9/10 }

// missedTick reports whether only partial readings have seen the latest commit, with the next reading a good while off.
func (s *schedule) missedTick() bool { return s.timer.fits && s.wholeAt.Before(s.movedAt) }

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
	ticks, activeSince := s.timer.ticksOf(c), s.askedAt.Add(-echoes*s.timer.period)
	for i, p := range partitions {
		commit := &c.partitions[p]
		if max(offsets[i].Offset, None) != commit.offset && offsets[i].Err == nil && !commit.readAt.IsZero() {
			ticks[p] = s.timer.moved(ticks[p], span{commit.readAt, s.askedAt}, s.movedAt)
			s.alive, s.moved = true, s.moved || !commit.readAt.Before(s.before)
			s.awaited = s.awaited || c.waiting.on(p)
		}
		if ticks[p].After(activeSince) {
			s.timer.active(ticks[p])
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

// rateLimit allows no more than its limit in any one second, of which a few may come at once.
type rateLimit struct {
	every, burst time.Duration
	paidAt       time.Time // When the readings so far would have ended, had they been evenly spaced.
	// aligned has all groups that are at the limit read at the same moments. A
	// message that waits for several then waits for one turn, and not for the last of many.
	aligned bool
	epoch   time.Time
}

func newRateLimit(limits Limits) rateLimit {
	perSecond := time.Duration(limits.ReadsPerSecond)
	extra := min(perSecond/10, max(perSecond/20, 5))
	every := time.Second/(perSecond-extra) + 1
	if extra < 5 {
		return rateLimit{every: every, burst: extra * every}
	}
	// Aligning takes one of the burst, and another is kept for a request that is sent late.
	return rateLimit{every: every, burst: (extra - 2) * every, aligned: true, epoch: limits.Epoch}
}

func (r *rateLimit) allowedAt() time.Time { return r.paidAt.Add(-r.burst) }

func (r *rateLimit) take(now time.Time) {
	if r.aligned {
		now = now.Add(-(now.Sub(r.epoch) % r.every))
	}
	r.paidAt = latest(r.paidAt, now).Add(r.every)
}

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
