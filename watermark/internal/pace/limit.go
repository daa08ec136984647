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
	MaxAge         time.Duration // MaxAge is for how long a reading is believed.
	ReadsPerSecond int           // ReadsPerSecond limits the readings of one group.
	// Epoch is any moment of the tracker's own. Groups at the limit take their turns from it, so a fleet's differ.
	Epoch time.Time
}

// Spacing is the time that n readings take at the highest rate allowed.
func (l Limits) Spacing(n int) time.Duration {
	return time.Duration(n) * time.Second / time.Duration(l.ReadsPerSecond)
}

// Rate allows no more than ReadsPerSecond requests in any one second. A busy group gets nearly all of
// them evenly spaced, and a quiet one many at once. Each of those allowances keeps the limit by
// itself, and counts every request, so a request may go by either.
type Rate struct {
	busy, quiet allowance
	// aligned has all groups that are at the limit read at the same moments. A
	// message that waits for several then waits for one turn, and not for the last of many.
	aligned bool
	epoch   time.Time
}

// allowance gives a request every so often, and lets requests be ahead of that by a burst.
type allowance struct {
	every, burst time.Duration
	paidAt       time.Time // paidAt is when the requests so far would have ended, had they been evenly spaced.
}

// newAllowance returns an allowance that spaces all but extra of a second's requests evenly.
func newAllowance(perSecond, extra, burst int) allowance {
	every := time.Second/time.Duration(perSecond-extra) + 1
	return allowance{every: every, burst: time.Duration(burst) * every}
}

// at returns when the allowance gives its next request.
func (a *allowance) at() time.Time { return a.paidAt.Add(-a.burst) }

// take counts a request. It forgets a debt that would last beyond the coming second.
func (a *allowance) take(now time.Time) {
	from := Latest(a.paidAt, now)
	from = Earliest(from, now.Add(a.burst+time.Second))
	a.paidAt = from.Add(a.every)
}

// NewRate returns a rate of which nothing has been taken.
func NewRate(limits Limits) Rate {
	n := limits.ReadsPerSecond
	extra := min(n/10, max(n/20, 5))
	if extra < 5 {
		// A low limit has too small a burst to spare any for aligning.
		return Rate{busy: newAllowance(n, extra, extra), quiet: newAllowance(n, extra, extra)}
	}
	// Aligning takes one of the burst, and another is kept for a request that is sent late.
	return Rate{
		busy:    newAllowance(n, extra, extra-2),
		quiet:   newAllowance(n, n/5, n/5-2),
		aligned: true,
		epoch:   limits.Epoch,
	}
}

// AllowedAt returns when the next request may be begun.
func (r *Rate) AllowedAt() time.Time { return Earliest(r.busy.at(), r.quiet.at()) }

// Take counts a request.
func (r *Rate) Take(now time.Time) {
	r.quiet.take(now)
	if r.aligned {
		intoTurn := now.Sub(r.epoch) % r.busy.every
		now = now.Add(-intoTurn)
	}
	r.busy.take(now)
}
