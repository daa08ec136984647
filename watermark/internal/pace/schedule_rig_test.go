package pace

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	milli     = time.Millisecond
	roundTrip = 500 * time.Microsecond
)

// scheduleCase is a dependency, and the traffic that it shares with a gate, on fake time.
type scheduleCase struct {
	length, warmUp time.Duration
	partitions     int     // The default is 12.
	rate           float64 // Messages a second, at random times. The default is 200.
	limit          int     // The default is 100.

	// Each member commits all that it has, at its own times. With none, each
	// message is committed lag after it was produced.
	members []committer
	lag     func(*rand.Rand) time.Duration
}

type committer func(random *rand.Rand, length time.Duration) []time.Duration

// ticking commits at phase and every period after it, each time late by what jitter gives.
func ticking(period, phase time.Duration, jitter func(*rand.Rand) time.Duration) committer {
	return func(random *rand.Rand, length time.Duration) (times []time.Duration) {
		for at := phase; at < length; at += period {
			times = append(times, at+jitter(random))
		}
		slices.Sort(times)
		return times
	}
}

// pausing commits after each pause.
func pausing(pause func(*rand.Rand) time.Duration) committer {
	return func(random *rand.Rand, length time.Duration) (times []time.Duration) {
		for at := pause(random); at < length; at += pause(random) {
			times = append(times, at)
		}
		return times
	}
}

// switching is one member until the given time, and another from then on.
func switching(before committer, at time.Duration, after committer) committer {
	return func(random *rand.Rand, length time.Duration) []time.Duration {
		times := before(random, at)
		for _, t := range after(random, length-at) {
			times = append(times, at+t)
		}
		return times
	}
}

func evenly(from, to time.Duration) func(*rand.Rand) time.Duration {
	return func(r *rand.Rand) time.Duration { return from + time.Duration(r.Int64N(int64(to-from))) }
}

func exponentially(mean time.Duration) func(*rand.Rand) time.Duration {
	return func(r *rand.Rand) time.Duration { return time.Duration(r.ExpFloat64() * float64(mean)) }
}

type scheduleMessage struct{ produced, committed time.Duration }

// scheduleResult covers the time after the warm-up.
type scheduleResult struct {
	readings []time.Duration
	delays   []time.Duration // From each message's commit to its release, sorted.
	commits  int
	seconds  float64
}

func (r scheduleResult) delay(quantile float64) time.Duration {
	return r.delays[int(quantile*float64(len(r.delays)-1))]
}
func (r scheduleResult) perCommit() float64 { return float64(len(r.readings)) / float64(r.commits) }
func (r scheduleResult) perSecond() float64 { return float64(len(r.readings)) / r.seconds }

func (c scheduleCase) traffic(random *rand.Rand) [][]scheduleMessage {
	var ticks [][]time.Duration
	for _, member := range c.members {
		ticks = append(ticks, append(member(random, c.length), 2*c.length))
	}
	log := make([][]scheduleMessage, cmp.Or(c.partitions, 12))
	gap := exponentially(time.Duration(float64(time.Second) / cmp.Or(c.rate, 200)))
	for at := gap(random); at < c.length; at += gap(random) {
		p, m := random.IntN(len(log)), scheduleMessage{produced: at}
		if len(ticks) > 0 {
			i, _ := slices.BinarySearch(ticks[p%len(ticks)], at)
			m.committed = ticks[p%len(ticks)][i]
		} else {
			m.committed = at + c.lag(random)
			if len(log[p]) > 0 {
				m.committed = max(m.committed, log[p][len(log[p])-1].committed)
			}
		}
		log[p] = append(log[p], m)
	}
	return log
}

// run plays the case as a group does, which oversleeps by up to a millisecond as Go's timers do.
func (c scheduleCase) run(seed uint64) scheduleResult {
	random := rand.New(rand.NewPCG(seed, 0))
	log := c.traffic(random)
	zero := time.Unix(1e9, 0)
	s := NewSchedule(Limits{MaxAge: 5 * time.Second, ReadsPerSecond: cmp.Or(c.limit, 100)}, 0, zero)
	var on Waiting
	var waiters int
	wantWhole, readAt := true, make([]time.Time, len(log))

	result := scheduleResult{seconds: (c.length - c.warmUp).Seconds()}
	commits := map[time.Duration]bool{}
	heads, waiting := make([]int, len(log)), make([]bool, len(log))
	for now := time.Nanosecond; now < c.length; {
		arrival := c.length
		for p, head := range heads {
			switch {
			case waiting[p] || head == len(log[p]):
			case log[p][head].produced > now:
				arrival = min(arrival, log[p][head].produced)
			default:
				waiting[p] = true
				waiters++
				s.Waiting(zero.Add(now))
				if on.Add(int32(p), +1); s.Missed(readAt[p]) {
					s.Demand(zero.Add(now))
					wantWhole = true
				}
			}
		}
		if due := s.Next(waiters, 1).Sub(zero); due > now {
			now = min(due+evenly(0, milli)(random), arrival)
			if now < due {
				continue
			}
		}

		if now >= c.warmUp {
			result.readings = append(result.readings, now)
		}
		askedAt := zero.Add(now + 1)
		named := on.Names(len(log), &s, askedAt)
		if wantWhole || s.WholeIsDue(askedAt) {
			named, wantWhole = nil, false
			for p := range int32(len(log)) {
				named = append(named, p)
			}
		}
		s.Begun(len(named) == len(log), askedAt)
		var released []int32
		for _, p := range named {
			before := heads[p]
			for ; heads[p] < len(log[p]) && log[p][heads[p]].committed <= now+roundTrip/2; heads[p]++ {
				if committed := log[p][heads[p]].committed; committed >= c.warmUp {
					commits[committed] = true
					result.delays = append(result.delays, now+roundTrip-committed)
				}
				if waiting[p] {
					waiting[p], released = false, append(released, p)
				}
			}
			s.Saw(on.Partition(p), readAt[p], heads[p] != before)
			readAt[p] = askedAt
		}
		now += roundTrip
		s.Finished()
		for _, p := range released {
			on.Add(p, -1)
			waiters--
		}
	}
	slices.Sort(result.delays)
	result.commits = len(commits)
	return result
}
