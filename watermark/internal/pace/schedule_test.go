package pace

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var punctual = evenly(0, milli)

// steady plays twelve periods to learn from, and then forty.
func steady(period time.Duration, members ...committer) scheduleCase {
	return scheduleCase{warmUp: 12 * period, length: 52 * period, members: members}
}

func TestTheScheduleFollowsATimer(t *testing.T) {
	for _, p := range []time.Duration{100 * milli, 300 * milli, time.Second, 2 * time.Second} {
		for name, c := range map[string]scheduleCase{
			"one member":              steady(p, ticking(p, p/7, punctual)),
			"three members":           steady(p, ticking(p, p/7, punctual), ticking(p, p*2/5, punctual), ticking(p, p*5/6, punctual)),
			"three that tick at once": steady(p, ticking(p, 0, punctual), ticking(p, 3*milli, punctual), ticking(p, 11*milli, punctual)),
			"behind a long poll":      steady(p, ticking(p, 0, exponentially(5*milli))),
		} {
			t.Run(fmt.Sprint(p, " ", name), func(t *testing.T) {
				r := c.run(1)
				assert.LessOrEqual(t, r.delay(0.5), roundTrip+4*milli)
				assert.LessOrEqual(t, r.perCommit(), 8.0, "the rest of ten is for metadata and ends")
			})
		}
	}
}

func TestTheScheduleFollowsATimerThroughPartitionsThatSkipTicks(t *testing.T) {
	c := steady(time.Second, ticking(time.Second, 0, punctual))
	c.partitions, c.rate = 200, 100
	r := c.run(1)
	assert.LessOrEqual(t, r.delay(0.5), roundTrip+4*milli)
	assert.LessOrEqual(t, r.perCommit(), 10.0)
}

func TestTheScheduleFollowsASlowOrWanderingTimer(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		period time.Duration
		member committer
	}{
		"5 s":           {5 * s, ticking(5*s, s, punctual)},
		"30 s":          {30 * s, ticking(30*s, s, punctual)},
		"wanders":       {s, ticking(s, 0, evenly(0, 30*milli))},
		"drifts":        {s, pausing(evenly(s-15*milli, s+15*milli))},
		"5 s, and late": {5 * s, pausing(evenly(5*s, 5*s+100*milli))},
	} {
		t.Run(name, func(t *testing.T) {
			played := steady(c.period, c.member)
			played.partitions, played.rate = 3, 20
			r := played.run(1)
			assert.LessOrEqual(t, r.delay(0.5), max(c.period/100, 15*milli))
			assert.LessOrEqual(t, r.perSecond(), 12.0, "the rest of fifteen is for metadata and ends")
		})
	}
}

func TestTheSchedulePollsForRandomCommits(t *testing.T) {
	for name, c := range map[string]struct {
		pause func(*rand.Rand) time.Duration
		limit time.Duration
	}{
		"often":           {exponentially(100 * milli), roundTrip + 15*milli/2},
		"within a second": {evenly(200*milli, time.Second), roundTrip + 15*milli/2},
		"seldom":          {evenly(3*time.Second, 30*time.Second), 150 * milli},
	} {
		t.Run(name, func(t *testing.T) {
			r := scheduleCase{length: 300 * time.Second, partitions: 3, rate: 50, members: []committer{pausing(c.pause)}}.run(1)
			assert.LessOrEqual(t, r.delay(0.5), c.limit)
		})
	}
}

// On a quiet topic a Watermill member's commit queues behind its fetch, and strays too far for a timer.
func TestTheSchedulePollsLessForCommitsThatAreFarApart(t *testing.T) {
	r := scheduleCase{warmUp: 10 * time.Second, length: 200 * time.Second, rate: 5, members: []committer{pausing(evenly(600*milli, 1600*milli))}}.run(1)
	assert.LessOrEqual(t, r.perSecond(), 35.0)
	assert.LessOrEqual(t, r.delay(0.5), 20*milli)
}

func TestTheScheduleLearnsAChangedTimerWithinFiveCommits(t *testing.T) {
	const s = time.Second
	for _, c := range []struct{ before, after, phase time.Duration }{
		{s, 300 * milli, 300 * milli}, {s, 500 * milli, 500 * milli}, {300 * milli, s, s}, {s, 2 * s, 2 * s},
		{s, 1100 * milli, 1100 * milli}, {s, s, 60 * milli}, {s, s, 400 * milli}, {s, s, 900 * milli},
		// Every other commit falls on a tick of the old timer.
		{400 * milli, s, s}, {s, 1500 * milli, 1500 * milli},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			change := 10 * c.before
			learnt := change + c.phase + 4*c.after + 20*milli
			member := switching(ticking(c.before, 0, punctual), change+milli, ticking(c.after, c.phase, punctual))
			r := scheduleCase{warmUp: learnt, length: learnt + 5*c.after, members: []committer{member}}.run(1)
			assert.LessOrEqual(t, r.delay(0.5), roundTrip+5*milli)
			assert.LessOrEqual(t, r.perCommit(), 10.0)
		})
	}
}

// A change can cost two commits that are too vague to learn from, which leaves two gaps among five.
func TestATimerIsLearntFromThreeGapsAndReplacedByTwo(t *testing.T) {
	var timer timer
	periodAfter := func(gap time.Duration, times int) time.Duration {
		for range times {
			timer.fits = timer.learn(gap)
		}
		return timer.period
	}
	assert.Zero(t, periodAfter(400*milli, 2))
	assert.Equal(t, 400*milli, periodAfter(400*milli, 1))
	assert.Equal(t, 400*milli, periodAfter(400*milli, 5))
	assert.Equal(t, 400*milli, periodAfter(800*milli, 2), "skipped ticks are no change")
	assert.Equal(t, 400*milli, periodAfter(time.Second, 1))
	assert.Equal(t, time.Second, periodAfter(time.Second, 1))
}

func TestTheScheduleFollowsCommitsAfterEachMessage(t *testing.T) {
	for _, rate := range []float64{5, 200, 1000} {
		r := scheduleCase{warmUp: 10 * time.Second, length: 15 * time.Second, rate: rate, limit: 5000, lag: evenly(milli/2, 2*milli)}.run(1)
		assert.LessOrEqual(t, r.delay(0.5), roundTrip+milli, "at %v a second", rate)
		assert.LessOrEqual(t, r.perCommit(), 2.0, "at %v a second", rate)
	}
}

func TestPromptCommitsAreLearntFromTwentyFive(t *testing.T) {
	for seed := range uint64(5) {
		r := scheduleCase{warmUp: 5 * time.Second, length: 10 * time.Second, rate: 5, lag: evenly(milli/2, 2*milli)}.run(seed)
		assert.Less(t, r.delay(0.8), 3*milli, "seed %d", seed)
	}
}

func TestAQuietGroupWaitsForNoTurn(t *testing.T) {
	r := scheduleCase{warmUp: 5 * time.Second, length: time.Minute, rate: 50, lag: evenly(milli, 3*milli)}.run(1)
	assert.Less(t, r.delay(0.98), 4*milli)
}

func TestManySilentGroupsAreNotAllReadAtOnce(t *testing.T) {
	const groups, partitions = 200, 2000
	zero, readings := time.Unix(1e9, 0), map[time.Duration]int{}
	for others := range groups {
		s, at := NewSchedule(Limits{MaxAge: 5 * time.Second, ReadsPerSecond: 100}, others, zero), zero
		for at.Sub(zero) < 20*time.Second {
			s.Begun(true, at)
			s.Finished()
			next := s.Next(partitions, groups)
			require.LessOrEqual(t, next.Sub(at), time.Second)
			require.True(t, s.WholeIsDue(next) || at.Sub(zero) <= quietAfter)
			at = next
		}
		readings[at.Sub(zero).Truncate(100*milli)]++
	}
	for _, together := range readings {
		assert.Less(t, together, groups/4)
	}
}

func TestTheScheduleKeepsItsLimitInEverySecond(t *testing.T) {
	for _, limit := range []int{1, 2, 9, 10, 25, 50, 100} {
		// The pauses let the allowance for a burst build up.
		bursts := func(r *rand.Rand) time.Duration {
			if r.IntN(500) == 0 {
				return 4 * time.Second
			}
			return 3 * milli
		}
		for _, c := range []scheduleCase{{lag: punctual}, {members: []committer{pausing(bursts)}}} {
			c.length, c.limit = 20*time.Second, limit
			readings := c.run(1).readings
			require.Greater(t, len(readings), 5*limit)
			for i, at := range readings[limit:] {
				require.GreaterOrEqual(t, at-readings[i], time.Second, "limit %d", limit)
			}
		}
	}
}

func TestTheScheduleSlowsDownForAStoppedGroup(t *testing.T) {
	never := func(*rand.Rand, time.Duration) []time.Duration { return nil }
	for _, period := range []time.Duration{100 * milli, time.Second, 10 * time.Second} {
		stop := 10 * period
		member := switching(ticking(period, 0, punctual), stop, never)
		r := scheduleCase{warmUp: stop + 15*time.Second, length: stop + 40*time.Second, rate: 20, members: []committer{member}}.run(1)
		assert.InDelta(t, 5.5, r.perSecond(), 1, "after a timer of %s", period)
	}
}

func TestTheScheduleReadsOnceASecondWhileNothingWaits(t *testing.T) {
	r := scheduleCase{length: time.Minute, rate: 1e-6, lag: punctual}.run(1)
	assert.InDelta(t, 1, r.perSecond(), 0.05)
}
