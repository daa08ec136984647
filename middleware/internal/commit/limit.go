package commit

import "time"

// limit allows no more than so many commits in any one second. A twentieth of them may
// come at once, so that an ack just after another waits for no turn. The zero value allows all.
type limit struct {
	every     time.Duration // It is the time that one commit uses up.
	burst     time.Duration // It is how far commits may run ahead of an even spacing.
	usedUntil time.Time     // It is when the commits so far would have ended, had they been evenly spaced.
}

func newLimit(perSecond int) limit {
	if perSecond == 0 {
		return limit{}
	}
	extra := perSecond / 20
	every := time.Second/time.Duration(perSecond-extra) + 1
	// One of the burst is kept for a request that is sent late.
	return limit{every: every, burst: time.Duration(max(extra-1, 0)) * every}
}

// take counts a commit, and returns when the next may go.
func (l *limit) take(now time.Time) time.Time {
	// A commit that somebody waited for may have gone before its turn. That doesn't delay the next.
	ahead := min(max(l.usedUntil.Sub(now), 0), l.burst)
	l.usedUntil = now.Add(ahead + l.every)
	return l.usedUntil.Add(-l.burst)
}
