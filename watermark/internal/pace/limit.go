// Package pace decides when to read, given only times, counts and booleans. It has
// no say in what is released, and imports nothing of ours.
package pace

import "time"

// Never is the due time of what has nothing to do.
var Never = time.Unix(1<<40, 0)

// Earliest returns the earlier of two times.
func Earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Limits are a tracker's settings.
type Limits struct {
	MaxAge         time.Duration // For which a reading is believed.
	ReadsPerSecond int           // Of one group, at most.
	// Epoch is any moment of the tracker's own. Groups at the limit take their turns from it, so a fleet's differ.
	Epoch time.Time
}

// Spacing is the time that n readings take at the highest rate allowed.
func (l Limits) Spacing(n int) time.Duration {
	return time.Duration(n) * time.Second / time.Duration(l.ReadsPerSecond)
}

// Rate allows no more than ReadsPerSecond requests in any one second, of which a few may come at once.
type Rate struct {
	every, burst time.Duration
	paidAt       time.Time // When the requests so far would have ended, had they been evenly spaced.
	// aligned has all groups that are at the limit read at the same moments. A
	// message that waits for several then waits for one turn, and not for the last of many.
	aligned bool
	epoch   time.Time
}

// NewRate returns a rate of which nothing has been taken.
func NewRate(limits Limits) Rate {
	perSecond := time.Duration(limits.ReadsPerSecond)
	extra := min(perSecond/10, max(perSecond/20, 5))
	every := time.Second/(perSecond-extra) + 1
	if extra < 5 {
		return Rate{every: every, burst: extra * every}
	}
	// Aligning takes one of the burst, and another is kept for a request that is sent late.
	return Rate{every: every, burst: (extra - 2) * every, aligned: true, epoch: limits.Epoch}
}

// AllowedAt returns when the next request may be begun.
func (r *Rate) AllowedAt() time.Time { return r.paidAt.Add(-r.burst) }

// Take counts a request.
func (r *Rate) Take(now time.Time) {
	if r.aligned {
		now = now.Add(-(now.Sub(r.epoch) % r.every))
	}
	r.paidAt = Latest(r.paidAt, now).Add(r.every)
}
