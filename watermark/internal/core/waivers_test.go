package core_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// waiverWorld is a waiver topic as Kafka has it.
type waiverWorld struct {
	id         byte
	partitions int
	records    []reading.WaiverEntry
	failing    bool
}

// allows is the rule, with no state: the topic is fit for use, and the last word on the group waives it.
func (w *waiverWorld) allows(group string) (until time.Time) {
	for _, r := range slices.Backward(w.records) {
		if w.failing || w.partitions != 1 || r.Err != nil {
			break
		}
		if r.Gate == "aml" && r.Group == group {
			return r.Until
		}
	}
	return time.Time{}
}

// answer gives at most that many records.
func (w *waiverWorld) answer(q *reading.ReadWaivers, most int) reading.WaiversRead {
	if w.failing {
		return reading.WaiversRead{ReadWaivers: q, Info: reading.TopicInfo{Err: errInjected}}
	}
	answer := reading.WaiversRead{ReadWaivers: q, Info: reading.TopicInfo{ID: [16]byte{w.id}, Partitions: w.partitions}}
	if w.partitions == 1 {
		end, start := int64(len(w.records)), q.From
		if start > end {
			start = 0
		}
		next := min(end, start+int64(most))
		answer.WaiverBatch = reading.WaiverBatch{Records: w.records[start:next], Start: start, Next: next, End: end}
	}
	return answer
}

func (w *waiverWorld) change(random *rand.Rand, now time.Time) {
	record := reading.WaiverEntry{Offset: int64(len(w.records)), WaiverTerms: reading.WaiverTerms{
		Gate: []string{"aml", "aml", "fraud"}[random.IntN(3)], Group: []string{"graph", "rules"}[random.IntN(2)], Since: now,
	}}
	switch n := random.IntN(20); {
	case n == 0 || w.partitions > 1:
		*w = waiverWorld{id: w.id + 1, partitions: 1}
		return
	case n == 1:
		w.partitions++
		return
	case n == 2 || w.failing:
		w.failing = !w.failing
		return
	case n == 3:
		record.Err = errInjected
	case n < 15:
		record.Until = now.Add(time.Duration(random.Int64N(int64(30 * time.Second))))
	}
	w.records = append(w.records, record)
}

// A tracker starts at a random moment. Its answers are cut short, and take up to 100 ms or, now and then, longer than MaxAge.
func TestAWaiverIsInForceOnlyIfTheTopicJustSaidSoAndWithinASecondOfThat(t *testing.T) {
	const step = 20 * time.Millisecond
	var waivedSteps, settledSteps int
	waiverSeeds := seeds(60)
	for seed := range uint64(waiverSeeds) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Unix(1e9, 0)
		world := &waiverWorld{id: 1, partitions: 1}
		for range random.IntN(12) {
			world.change(random, now)
		}
		tracker, watch := core.NewMachine(pace.Limits{MaxAge: rigMaxAge, ReadsPerSecond: 100}), core.NewWatchState(0)
		watch.FollowWaivers(tracker.FollowWaivers("waivers", now), "aml")

		var answer reading.Answer
		var arrives time.Time
		calmSince, allowedAt := now, map[string]time.Time{}
		unsettle := func(until time.Time) { calmSince = slices.MaxFunc([]time.Time{calmSince, until}, time.Time.Compare) }
		for range 3000 {
			now = now.Add(step)
			if random.IntN(100) == 0 {
				world.change(random, now)
				unsettle(now)
			}
			if answer != nil && !now.Before(arrives) {
				tracker.Step(answer, now)
				answer = nil
			}
			for _, request := range tracker.Ready(now).Requests {
				require.Nil(t, answer, "two readings at once")
				read := world.answer(request.(*reading.ReadWaivers), 1+random.IntN(3))
				answer, arrives = read, now.Add(time.Duration(random.IntN(6))*step)
				slow := random.IntN(50) == 0
				if slow {
					arrives = now.Add(rigMaxAge + time.Second)
				}
				if slow || read.Next < read.End {
					unsettle(arrives)
				}
			}
			for _, group := range []string{"graph", "rules"} {
				allowed, waived := now.Before(world.allows(group)), watch.Waived(group, now)
				if allowed {
					allowedAt[group] = now
				}
				if waived {
					waivedSteps++
					require.LessOrEqual(t, now.Sub(allowedAt[group]), rigMaxAge, "seed %d: %s is waived", seed, group)
					i := slices.IndexFunc(watch.Waivers(now), func(w reading.WaiverTerms) bool { return w.Group == group })
					require.True(t, i >= 0 && now.Before(watch.Waivers(now)[i].Until), "seed %d: %s is waived, and that isn't shown", seed, group)
				}
				if now.Sub(calmSince) >= time.Second {
					settledSteps++
					require.Equal(t, allowed, waived, "seed %d: %s, a second after the last change", seed, group)
				}
			}
		}
	}
	assert.Greater(t, waivedSteps, 500*waiverSeeds)
	assert.Greater(t, settledSteps, 1700*waiverSeeds)
}

func TestAWaiverThatLapsedForASlowReadingWakesWhatWasHeldMeanwhile(t *testing.T) {
	r := newRig()
	g := r.gate("graph")
	g.watch.FollowWaivers(r.FollowWaivers("waivers", r.tick()), "aml")
	world := waiverWorld{id: 1, partitions: 1, records: []reading.WaiverEntry{
		{WaiverTerms: reading.WaiverTerms{Gate: "aml", Group: "graph", Since: r.now, Until: r.now.Add(time.Hour)}},
	}}
	nextAnswer := func() reading.Answer {
		r.inFlight = nil
		await[*reading.ReadWaivers](r)
		i := slices.IndexFunc(r.inFlight, func(s sent) bool { _, ok := s.Request.(*reading.ReadWaivers); return ok })
		return world.answer(r.inFlight[i].Request.(*reading.ReadWaivers), 1)
	}
	r.step(nextAnswer())
	slow := nextAnswer()
	r.now = r.now.Add(rigMaxAge - time.Millisecond)
	hold := core.NewMessage(g.cursor(0), reading.Query{Since: r.now}, time.Time{})
	_, released := r.Release(hold, r.tick())
	require.False(t, released)
	r.step(slow)
	assert.True(t, r.woken[hold])
}

func TestARefusalIsShownForAsLongAsAWaiverCanLast(t *testing.T) {
	written := time.Unix(1e9, 0)
	for age, shown := range map[time.Duration]bool{23 * time.Hour: true, 25 * time.Hour: false} {
		now, tracker := written.Add(age), core.NewMachine(pace.Limits{MaxAge: rigMaxAge, ReadsPerSecond: 100})
		topic := tracker.FollowWaivers("waivers", now)
		world := waiverWorld{id: 1, partitions: 1, records: []reading.WaiverEntry{{WaiverTerms: reading.WaiverTerms{Since: written}, Err: errInjected}}}
		tracker.Step(world.answer(tracker.Ready(now).Requests[0].(*reading.ReadWaivers), 1), now)
		voided, recent := topic.Voided(now)
		assert.ErrorIs(t, voided.Cause, errInjected)
		assert.Equal(t, shown, recent, age)
	}
}
