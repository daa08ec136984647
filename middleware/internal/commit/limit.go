package commit

import "time"

// limit allows no more than so many commits in any one second. A twentieth of them may
// come at once, so that an ack just after another waits for no turn. The zero value allows all.
type limit struct {
	every, burst time.Duration
	paidAt       time.Time // When the commits so far would have ended, had they been evenly spaced.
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
	// One that somebody waited for may have gone sooner. That is no debt for the next.
	l.paidAt = now.Add(min(max(l.paidAt.Sub(now), 0), l.burst) + l.every)
	return l.paidAt.Add(-l.burst)
}
