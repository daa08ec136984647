package core

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	milli         = time.Millisecond
	paceRoundTrip = 500 * time.Microsecond
)

// paceCase is a dependency, and the traffic that it shares with a gate, on fake time.
type paceCase struct {
	length, warmUp time.Duration
	partitions     int     // The default is 12.
	rate           float64 // Messages a second, at random times. The default is 200.
	limit          int     // The default is 100.

	// Each member commits all that it has, at its own times. With none, each
	// message is committed lag after it was produced.
	members []paceMember
	lag     func(*rand.Rand) time.Duration
}

type paceMember func(random *rand.Rand, length time.Duration) []time.Duration

// ticking commits at phase and every period after it, each time late by what jitter gives.
func ticking(period, phase time.Duration, jitter func(*rand.Rand) time.Duration) paceMember {
	return func(random *rand.Rand, length time.Duration) (times []time.Duration) {
		for at := phase; at < length; at += period {
			times = append(times, at+jitter(random))
		}
		slices.Sort(times)
		return times
	}
}

// pausing commits after each pause.
func pausing(pause func(*rand.Rand) time.Duration) paceMember {
	return func(random *rand.Rand, length time.Duration) (times []time.Duration) {
		for at := pause(random); at < length; at += pause(random) {
			times = append(times, at)
		}
		return times
	}
}

// switching is one member until the given time, and another from then on.
func switching(before paceMember, at time.Duration, after paceMember) paceMember {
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

type paceMessage struct{ produced, committed time.Duration }

// paceResult covers the time after the warm-up.
type paceResult struct {
	readings []time.Duration
	delays   []time.Duration // From each message's commit to its release, sorted.
	commits  int
	seconds  float64
}

func (r paceResult) delay(quantile float64) time.Duration {
	return r.delays[int(quantile*float64(len(r.delays)-1))]
}
func (r paceResult) perCommit() float64 { return float64(len(r.readings)) / float64(r.commits) }
func (r paceResult) perSecond() float64 { return float64(len(r.readings)) / r.seconds }

func (c paceCase) traffic(random *rand.Rand) [][]paceMessage {
	var ticks [][]time.Duration
	for _, member := range c.members {
		ticks = append(ticks, append(member(random, c.length), 2*c.length))
	}
	log := make([][]paceMessage, cmp.Or(c.partitions, 12))
	gap := exponentially(time.Duration(float64(time.Second) / cmp.Or(c.rate, 200)))
	for at := gap(random); at < c.length; at += gap(random) {
		p, m := random.IntN(len(log)), paceMessage{produced: at}
		if len(ticks) > 0 {
			i, _ := slices.BinarySearch(ticks[p%len(ticks)], at)
			m.committed = ticks[p%len(ticks)][i]
		} else if m.committed = at + c.lag(random); len(log[p]) > 0 {
			m.committed = max(m.committed, log[p][len(log[p])-1].committed)
		}
		log[p] = append(log[p], m)
	}
	return log
}

// run plays the case through a real group, which oversleeps by up to a millisecond as Go's timers do.
func (c paceCase) run(seed uint64) paceResult {
	random := rand.New(rand.NewPCG(seed, 0))
	log := c.traffic(random)
	zero := time.Unix(1e9, 0)
	board := NewBoard(5*time.Second, cmp.Or(c.limit, 100))
	route := board.Route("t", false, []Stage{{"t", "g"}}, zero)
	board.Described("t", TopicInfo{Partitions: len(log)}, zero, zero)
	group := route.Groups()[0]

	result := paceResult{seconds: (c.length - c.warmUp).Seconds()}
	commits := map[time.Duration]bool{}
	heads, waiters := make([]int, len(log)), make([]*Waiter, len(log))
	for now := time.Nanosecond; now < c.length; {
		arrival := c.length
		for p, head := range heads {
			switch {
			case waiters[p] != nil || head == len(log[p]):
			case log[p][head].produced > now:
				arrival = min(arrival, log[p][head].produced)
			default:
				waiters[p] = &Waiter{Query: Query{Partition: int32(p), Offset: int64(head)}}
				route.Park(waiters[p], Behind, zero.Add(now))
			}
		}
		if due := group.Due(zero.Add(now)).Sub(zero); due > now {
			if now = min(due+evenly(0, milli)(random), arrival); now < due {
				continue
			}
		}

		if now >= c.warmUp {
			result.readings = append(result.readings, now)
		}
		reading := group.Begin(zero.Add(now))
		for p := range log {
			for ; heads[p] < len(log[p]) && log[p][heads[p]].committed <= now+paceRoundTrip/2; heads[p]++ {
				if committed := log[p][heads[p]].committed; committed >= c.warmUp {
					commits[committed] = true
					result.delays = append(result.delays, now+paceRoundTrip-committed)
				}
				route.Unpark(waiters[p])
				waiters[p] = nil
			}
			reading.Offsets["t"][p].Offset = int64(heads[p])
		}
		now += paceRoundTrip
		group.Finish(reading, zero.Add(now))
	}
	slices.Sort(result.delays)
	result.commits = len(commits)
	return result
}
