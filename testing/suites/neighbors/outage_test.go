package neighbors_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/sony/gobreaker"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// newOutage has the graph's API down, and its commit past so many records.
func newOutage(t *testing.T, records int) *service {
	s := newService(t, 1)
	s.produce(records)
	s.graphCommits(s.end)
	s.apiDown.Store(true)
	return s
}

func TestTwoWaivedAPIsThatHangDoNotBlockEachOther(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		s := newService(t, 1)
		groups := []string{s.graph, s.Group(t, "aggregates")}
		s.work = func(ctx context.Context) error {
			early, _ := headgate.EarlyFromCtx(ctx)
			for _, group := range groups {
				if !early.Lacks(group) {
					return headgate.Unavailable(ctx, group, workFor(ctx, time.Hour))
				}
			}
			return nil
		}
		s.produce(3)
		s.graphCommits(3)
		s.Commit(t, groups[1], s.topic, 0, 3)
		s.start(setup{form: form, inside: chain(middleware.Timeout(5 * time.Second)), gate: headgate.Config{Groups: groups, Waived: groups}})
		s.within(35*time.Second, "each has gone, after one call to each API at most", func() bool { return s.unhandled(0) == 0 })
	})
}

func TestAWaiverWorksBehindACircuitBreaker(t *testing.T) {
	for form, limit := range map[rig.Form]time.Duration{rig.AsMiddleware: time.Second, rig.AsBoth: time.Second, rig.AsSubscriber: time.Minute} {
		t.Run(string(form), func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				s := newOutage(t, 20)
				in := s.start(setup{form: form, outside: chain(middleware.NewCircuitBreaker(gobreaker.Settings{}).Middleware)})
				time.Sleep(15 * time.Second)
				require.NoError(t, in.gate.Waive(s.graph))
				s.within(limit, "all have gone", func() bool { return s.unhandled(0) == 0 })
			})
		})
	}
}

func TestADeadAPICostsNoMessageBehindADeduplicator(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		s := newOutage(t, 20)
		s.start(setup{form: form, outside: chain(deduplicator(time.Minute))})
		time.Sleep(10 * time.Second)
		s.apiDown.Store(false)
		s.handlesAll(0)
	}, rig.AsMiddleware, rig.AsBoth)
}

func TestAPoisonQueueOutsideTheGateTakesNothingInAnOutage(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		s := newOutage(t, 60)
		s.start(setup{form: form, outside: chain(s.poisonQueue(), middleware.Timeout(timeout), retry(10, 100*time.Millisecond))})
		time.Sleep(20 * time.Second)
		s.apiDown.Store(false)
		s.handlesAll(0)
	}, rig.AsMiddleware, rig.AsBoth)
}

func TestAPoisonQueueThatGetsTheReportsTakesFewAndIsNotAllWell(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		s := newOutage(t, 500)
		in := s.start(setup{form: form, inside: chain(s.poisonQueue())})
		rig.Until(t, "it has taken two", func() bool { return s.deadLetters.Load() >= 2 })
		for range 50 {
			require.True(t, in.shows(watermark.StateUnavailable))
			time.Sleep(100 * time.Millisecond)
		}
		assert.LessOrEqual(t, s.deadLetters.Load(), int64(10))
		s.apiDown.Store(false)
		s.settle()
		assert.False(t, in.shows(watermark.StateUnavailable))
	})
}

func TestAReportShowsInsideARetry(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		s := newOutage(t, 1)
		in := s.start(setup{form: form, inside: chain(retry(10, 2*time.Second))})
		rig.Until(t, "a call has failed", func() bool { return s.failedCalls.Load() > 0 })
		assert.True(t, in.shows(watermark.StateUnavailable))
		assert.Equal(t, 1, in.held())

		s.apiDown.Store(false)
		s.handlesAll(0)
		assert.False(t, in.shows(watermark.StateUnavailable), "though no message follows")
	})
}

func TestUnderAWaiverAHandlerThatSeldomCallsFailsNoMoreThanOneThatAlwaysDoes(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		failedCalls := func(oneIn int64) int64 {
			s := newService(t, 1)
			var messages, failed atomic.Int64
			s.work = func(ctx context.Context) error {
				time.Sleep(50 * time.Millisecond)
				if early, _ := headgate.EarlyFromCtx(ctx); early.Lacks(s.graph) || messages.Add(1)%oneIn != 0 {
					return nil
				}
				failed.Add(1)
				return headgate.Unavailable(ctx, s.graph, errRefused)
			}
			s.produce(300)
			s.graphCommits(300)
			s.start(setup{form: form, gate: headgate.Config{Waived: []string{s.graph}}})
			s.handlesAll(0)
			return failed.Load()
		}
		assert.LessOrEqual(t, failedCalls(10), failedCalls(1))
	})
}
