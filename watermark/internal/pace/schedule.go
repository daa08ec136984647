package pace

import "time"

const (
	// pollEvery is the pause while a message waits and nothing better is known. Where
	// commits are far apart it is a 24th of the shortest recent gap, up to coarsePoll.
	// After quietAfter with no commit it is a 75th of the silence, up to silentPoll,
	// which leaves half of a stopped group's ten requests a second for its partitions' starts and ends.
	pollEvery  = 14 * time.Millisecond
	coarsePoll = 40 * time.Millisecond
	quietAfter = 3 * time.Second
	silentPoll = 200 * time.Millisecond
	// pollCost makes that pause longer for a silent group with many waiters, so that
	// all such groups together are polled for 250,000 partitions a second at most.
	pollCost = 4 * time.Microsecond
)

// Schedule decides when a group is read.
//
// A whole reading names every partition, and is taken about once a second. Those
// in between name only the partitions that messages wait on.
type Schedule struct {
	// idle is the time between whole readings.
	idle time.Duration
	// skew shortens that while the group is silent, so that many such groups are not all read at once.
	skew time.Duration
	rate Rate

	askedAt  time.Time // askedAt is when the latest reading was begun.
	wantedAt time.Time // A reading begun after wantedAt is needed.
	wholeAt  time.Time // wholeAt is when the latest whole reading was begun.
	before   time.Time // before is when the latest reading that was answered was begun.
	movedAt  time.Time // movedAt is when a commit was last seen that could be placed in time.
	aliveAt  time.Time // aliveAt is when any commit was last seen.
	shows    shown

	retryAt time.Time
	backoff time.Duration

	timer  timer
	tickAt time.Time // tickAt is when the timer would have the next reading begun, or zero if it isn't known.
	prompt prompt
}

// shown is what the reading being recorded shows.
type shown struct {
	alive   bool // The group has committed.
	moved   bool // It has done so since the reading before.
	awaited bool // It has done so where a message waits.
}

// NewSchedule returns the schedule of a group that nothing is known of, beside so many others.
func NewSchedule(limits Limits, others int, now time.Time) Schedule {
	idle := min(time.Second, limits.MaxAge/3)
	return Schedule{
		idle:    idle,
		skew:    idle * time.Duration(others%100) / 1000,
		rate:    NewRate(limits),
		movedAt: now,
		aliveAt: now,
		prompt:  prompt{lag: notPrompt},
	}
}

// Next returns when to begin the next reading, given how many messages wait for this group and how many groups are waited for.
func (s *Schedule) Next(waiters, groups int) time.Time {
	due := s.wholeAt.Add(s.idle)
	if s.silent() {
		due = due.Add(-s.skew)
	}
	switch {
	case s.backoff > 0:
		due = s.retryAt
	case !s.askedAt.After(s.wantedAt):
		due = s.askedAt
	case waiters > 0:
		due = Earliest(due, s.whileWaiting(time.Duration(waiters*groups)*pollCost))
	}
	return Latest(due, s.rate.AllowedAt())
}

// whileWaiting returns when the next reading is due while a message waits. A silent group is read no more often than share allows.
func (s *Schedule) whileWaiting(share time.Duration) time.Time {
	if !s.tickAt.IsZero() {
		return s.tickAt
	}
	poll := min(max(pollEvery, s.timer.shortestGap/24), coarsePoll)
	if s.silent() {
		poll = max(min(s.askedAt.Sub(s.aliveAt)/75, silentPoll), share)
	}
	if due, known := s.prompt.next(s.askedAt, poll); known {
		return due
	}
	return s.askedAt.Add(poll)
}

// silent reports whether the group has committed nothing for quietAfter.
func (s *Schedule) silent() bool { return s.askedAt.Sub(s.aliveAt) > quietAfter }

// Demand asks for a reading that is begun after now.
func (s *Schedule) Demand(now time.Time) { s.wantedAt = now }

// Waiting notes that a message has begun to wait.
func (s *Schedule) Waiting(now time.Time) { s.prompt.waiting(now) }

// WholeIsDue reports whether a whole reading is due. It says so a little early, so that a reading which is taken anyway can serve.
func (s *Schedule) WholeIsDue(now time.Time) bool { return now.Sub(s.wholeAt) >= s.idle*9/10 }

// Missed reports whether a partition that was last read at the given time has missed the
// latest commit, which only partial readings have seen, with the next reading a good while off.
func (s *Schedule) Missed(readAt time.Time) bool {
	return s.timer.fits && s.wholeAt.Before(s.movedAt) && readAt.Before(s.movedAt)
}

// Begun notes a reading.
func (s *Schedule) Begun(whole bool, now time.Time) {
	s.askedAt = now
	if whole {
		s.wholeAt = now
	}
	s.rate.Take(now)
	s.tickAt = s.timer.next(now)
}

// Saw takes one partition of the reading just answered: when it was read before, and whether its commit has
// moved since. A commit can be placed in time only on a partition that the reading before named as well.
func (s *Schedule) Saw(p *Partition, readAt time.Time, moved bool) {
	if moved && !readAt.IsZero() {
		p.tickAt = s.timer.moved(p.tickAt, span{from: readAt, to: s.askedAt}, s.movedAt)
		s.shows.alive = true
		s.shows.moved = s.shows.moved || !readAt.Before(s.before)
		s.shows.awaited = s.shows.awaited || p.waiters > 0
	}
	s.timer.saw(p.tickAt, s.askedAt)
}

// Failed ends a reading that failed as a whole.
func (s *Schedule) Failed(now time.Time) {
	s.backoff = min(max(2*s.backoff, 25*time.Millisecond), 400*time.Millisecond)
	s.retryAt = now.Add(s.backoff)
}

// Finished ends a reading that was answered. It is called after Saw has had each partition.
func (s *Schedule) Finished() {
	seen := span{from: s.before, to: s.askedAt}
	s.timer.finished(s.shows.moved, seen, s.movedAt)
	if s.shows.moved || s.shows.awaited {
		s.prompt.committed(seen)
	}
	if s.shows.moved {
		s.movedAt = s.askedAt
	}
	if s.shows.alive {
		s.aliveAt = s.askedAt
	}
	s.before = s.askedAt
	s.backoff = 0
	s.shows = shown{}
	s.tickAt = s.timer.next(s.askedAt)
}

// span is all that is known of a commit's time: it lies between two readings.
type span struct{ from, to time.Time }

func (s span) width() time.Duration { return s.to.Sub(s.from) }
func (s span) middle() time.Time    { return s.from.Add(s.width() / 2) }
