package headgate_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

var errRefused = errors.New("connection refused")

// outage is a detector that calls the graph's API, and has the same handler for payments and their copies.
type outage struct {
	*recheckFixture

	form    rig.Form
	silent  bool // Its handler reports nothing.
	down    atomic.Bool
	failed  atomic.Int64   // Calls to the API.
	full    *gated.Journal // Payments that were checked in full, at once or by their copies.
	partial *gated.Journal // Those that were scored without the graph.
}

// newOutage has the API down, and the graph's commits past every record.
func newOutage(t *testing.T, form rig.Form, records ...int) *outage {
	o := &outage{recheckFixture: newRecheckFixture(t, records...), form: form, full: &gated.Journal{}, partial: &gated.Journal{}}
	for p, n := range records {
		o.Commit(t, o.graph, o.topic, int32(p), int64(n))
	}
	o.down.Store(true)
	return o
}

func (o *outage) detect(msg *message.Message) error {
	ctx := msg.Context()
	if early, _ := headgate.EarlyFromCtx(ctx); early.Lacks(o.graph) {
		return o.partial.Handle(msg)
	}
	if o.down.Load() {
		if o.failed.Add(1); o.silent {
			return errRefused
		}
		err := headgate.Unavailable(ctx, o.graph, errRefused)
		assert.ErrorIs(o.t, err, headgate.ErrUnavailable)
		assert.ErrorIs(o.t, err, errRefused)
		return err
	}
	if original, isCopy := headgate.RecheckFromCtx(ctx); isCopy {
		o.full.Add(original.Partition, original.Offset)
		return nil
	}
	return o.full.Handle(msg)
}

// join starts an instance of the detector.
func (o *outage) join(config headgate.Config) (gate *headgate.Gate, stop func()) {
	gate = o.gate(config)
	live := o.subscriberConfig(o.detector)
	live.NackResendSleep = 10 * time.Millisecond
	router := rig.Router(o.form, gate)
	router.AddConsumerHandler("detect", o.topic, rig.Subscriber(o.t, o.form, gate, live, nil), o.detect)
	router.AddConsumerHandler("detect again", o.copies, rig.Subscriber(o.t, o.form, gate, o.subscriberConfig(o.rechecker), nil), o.detect)
	return gate, rig.Run(o.t, router)
}

func unavailable(status headgate.Status) (standings []watermark.Standing) {
	for _, p := range status.Partitions {
		for _, s := range p.Dependencies {
			if s.State == watermark.StateUnavailable {
				standings = append(standings, s)
			}
		}
	}
	return standings
}

func (o *outage) untilUnavailable(gate *headgate.Gate, partitions int) (standings []watermark.Standing) {
	o.t.Helper()
	rig.Until(o.t, fmt.Sprintf("the graph is unavailable on %d partitions", partitions), func() bool {
		standings = unavailable(gate.Status())
		return len(standings) == partitions
	})
	return standings
}

// untilCheckedInFull waits until each payment below a partition's end has had a full check.
func (o *outage) untilCheckedInFull(ends ...int64) {
	o.t.Helper()
	rig.Eventually(o.t, func(c *assert.CollectT) {
		for p, end := range ends {
			assert.Equal(c, rig.Offsets(0, end), slices.Compact(slices.Sorted(slices.Values(o.full.Offsets(int32(p))))), "partition %d", p)
		}
	})
}

// page returns the words of the status page, from its headline on.
func page(gate *headgate.Gate) string {
	request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set("Accept", "text/html")
	headgate.StatusHandler(gate).ServeHTTP(response, request)
	_, body, _ := strings.Cut(response.Body.String(), "</style>")
	return strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(body, "")), " ")
}

func TestADeadAPIIsOneUnbrokenHoldWithFewFailedCalls(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		o := newOutage(t, form, 1)
		gate, _ := o.join(headgate.Config{})
		first := o.untilUnavailable(gate, 1)[0]
		assert.Contains(t, first.Detail, errRefused.Error())
		for time.Since(first.Held.Since) < 10*time.Second {
			status := gate.Status()
			require.Len(t, unavailable(status), 1)
			require.Equal(t, first.Held.Since, unavailable(status)[0].Held.Since)
			require.False(t, slices.ContainsFunc(status.OwnHolds, func(h watermark.OwnHold) bool { return h.State == watermark.StateRedelivering }))
			time.Sleep(5 * rig.Tick)
		}
		assert.LessOrEqual(t, o.failed.Load(), int64(11))
		rig.Eventually(t, func(c *assert.CollectT) { // During a try the message is in the handler, and not held.
			assert.Regexp(c, "^"+o.graph+" holds .* unavailable: .*connection refused 1 partition of ", page(gate))
		})

		o.down.Store(false)
		o.untilCheckedInFull(1)
		o.untilUnavailable(gate, 0) // Though no message follows.
		assert.Zero(t, o.published())
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestAWaiverGetsPastAMessageThatADeadDependencyHadCommitted(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		o := newOutage(t, form, 20, 20, 20, 20)
		o.commit(o.graph, 1, 5, 20, 0) // Its consumer has died too.
		gate, _ := o.join(headgate.Config{})
		o.untilUnavailable(gate, 3)

		require.NoError(t, gate.Waive(o.graph))
		for p := range int32(4) {
			o.untilHandled(o.partial, p, rig.Offsets(0, 20))
		}
		assert.EqualValues(t, 80, gate.Status().Totals[0].EarlyWaived)
		assert.EqualValues(t, 80, o.published())

		o.commit(o.graph, 20, 20, 20, 20)
		rig.Until(t, "a copy is held", func() bool {
			return slices.ContainsFunc(unavailable(*gate.Status().Recheck), func(s watermark.Standing) bool { return s.Holding })
		})
		o.down.Store(false)
		o.untilCheckedInFull(20, 20, 20, 20)
		rig.Until(t, "no copy is held", func() bool { return len(unavailable(*gate.Status().Recheck)) == 0 })

		rig.Until(t, "a payment goes as usual, though the waiver stands", func() bool {
			o.Produce(t, o.topic, 0, 1)
			end := o.End(t, o.topic, 0)
			o.commit(o.graph, end)
			o.untilCheckedInFull(end)
			return !slices.ContainsFunc(unavailable(gate.Status()), func(s watermark.Standing) bool { return s.Partition == 0 })
		})
	})
}

func TestStalenessLiftsAnUnavailableDependency(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		o := newOutage(t, form, 3)
		o.join(headgate.Config{ReleaseStaleAfter: time.Second})
		o.untilHandled(o.partial, 0, rig.Offsets(0, 3))
		early, _ := o.partial.WentEarly(0)
		assert.Equal(t, watermark.EarlyStale, early.Reason)
		o.down.Store(false)
		o.untilCheckedInFull(3)
	})
}

func TestACloseAndARestartDuringAPauseLoseNothing(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		o := newOutage(t, form, 5)
		gate, stop := o.join(headgate.Config{})
		rig.Until(t, "the pauses are long", func() bool { return o.failed.Load() >= 6 })
		stop()
		o.untilUnavailable(gate, 0)
		assert.LessOrEqual(t, o.Committed(t, o.detector, o.topic, 0), int64(0))

		gate, _ = o.join(headgate.Config{})
		o.untilUnavailable(gate, 1)
		o.down.Store(false)
		o.untilHandled(o.full, 0, rig.Offsets(0, 5))
	})
}

func TestARebalanceDuringAPauseLosesNothing(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		o := newOutage(t, form, 5, 5, 5, 5)
		first, _ := o.join(headgate.Config{})
		o.untilUnavailable(first, 4)
		second, _ := o.join(headgate.Config{})
		o.AwaitMembers(t, o.detector, 2)
		o.untilUnavailable(second, 2)
		o.untilUnavailable(first, 2)
		o.down.Store(false)
		o.untilCheckedInFull(5, 5, 5, 5)
		o.untilUnavailable(first, 0)
		o.untilUnavailable(second, 0)
	})
}

func TestAHandlerThatReportsNothingShowsAsRedelivering(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		o := newOutage(t, form, 1, 1)
		o.silent = true
		gate, stop := o.join(headgate.Config{})
		hold := o.untilOwnHolds(gate, watermark.StateRedelivering, 2)[0]
		require.NoError(t, gate.Waive(o.graph)) // It doesn't help, and doesn't hide it.
		assert.GreaterOrEqual(t, time.Since(hold.Held.Since), 5*time.Second)
		assert.Greater(t, hold.Deliveries, 2)
		assert.LessOrEqual(t, int64(hold.Deliveries), o.failed.Load())
		assert.Regexp(t, `^A handler has failed on .* redelivering: .* delivered \d+ times.* 2 partitions of `, page(gate))
		stop()
		o.untilOwnHolds(gate, watermark.StateRedelivering, 0)

		gate, _ = o.join(headgate.Config{})
		o.untilOwnHolds(gate, watermark.StateRedelivering, 2)
		o.down.Store(false)
		o.untilCheckedInFull(1, 1)
		o.untilOwnHolds(gate, watermark.StateRedelivering, 0) // Though no message follows.
	})
}

func TestAReportStopsOnlyItsPartitionAndNotForGoodWhenARetryWorks(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 3, 3)
		r.commit(r.graph, 3, 3)
		var attempts atomic.Int64
		s := r.start(gatedService{form: form, inner: []message.HandlerMiddleware{middleware.Retry{MaxRetries: 1}.Middleware}, handler: func(msg *message.Message) error {
			if partition, _ := kafka.MessagePartitionFromCtx(msg.Context()); partition == 0 && attempts.Add(1)%2 == 0 {
				return nil
			}
			return headgate.Unavailable(msg.Context(), r.graph, nil)
		}})
		r.untilHandled(s.Journal, 0, []int64{0, 0, 1, 1, 2, 2})
		r.AwaitCommit(t, r.detector, r.topic, 0, 3)
		rig.Until(t, "the other has been tried twice", func() bool { return len(s.Offsets(1)) >= 6 })
		holding := slices.DeleteFunc(unavailable(s.gate.Status()), func(s watermark.Standing) bool { return !s.Holding })
		require.Len(t, holding, 1)
		assert.EqualValues(t, 1, holding[0].Partition)
	})
}

func TestUnavailableSaysWhatItCannotReport(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 1)
		r.commit(r.graph, 1)
		s := r.start(gatedService{form: form, handler: func(msg *message.Message) error {
			for want, err := range map[string]error{
				`group "grpah"`:                headgate.Unavailable(msg.Context(), "grpah", errRefused),
				"which a gate has let through": headgate.Unavailable(context.Background(), r.graph, errRefused),
			} {
				assert.ErrorContains(t, err, want)
				assert.ErrorIs(t, err, errRefused)
				assert.NotErrorIs(t, err, headgate.ErrUnavailable)
			}
			return nil
		}})
		r.AwaitCommit(t, r.detector, r.topic, 0, 1)
		s.finishes(1)
	})
}

func TestUnavailableWorksOnGochannel(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		o := newOutage(t, rig.AsMiddleware, 0)
		gate, pubSub := o.gate(headgate.Config{Position: headgatetest.Position}), gochannel.NewGoChannel(gochannel.Config{}, nil)
		router := rig.Router(o.form, gate)
		router.AddConsumerHandler("detect", o.topic, pubSub, o.detect)
		rig.Run(t, router)
		msg := o.Message(t, o.topic, 0, nil)
		o.CommitPast(t, o.graph, msg)
		require.NoError(t, pubSub.Publish(o.topic, msg))
		o.untilUnavailable(gate, 1)
		o.down.Store(false)
		o.untilUnavailable(gate, 0)
		assert.Len(t, o.full.Offsets(0), 1)
	})
}

func TestAWaivedGroupIsSaidToKeepUpAgainOnlyOnceItDoesAndAnswers(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		o := newOutage(t, form, 0)
		o.write(&kgo.Record{Timestamp: time.Now().Add(-time.Minute)})
		gate, _ := o.join(headgate.Config{Waived: []string{o.graph}})
		o.untilHandled(o.partial, 0, []int64{0})
		assert.NotContains(t, page(gate), "keeping up")

		// The graph is back, and stays a little behind the detector. Its API is still down.
		var end atomic.Int64
		end.Store(1)
		stop := every(100*time.Millisecond, func() {
			o.commit(o.graph, end.Load())
			o.Produce(t, o.topic, 0, 1)
			end.Add(1)
		})
		defer stop()
		rig.Until(t, "a copy has failed", func() bool { return o.failed.Load() > 2 })
		for range 30 {
			require.NotContains(t, page(gate), "keeping up")
			time.Sleep(100 * time.Millisecond)
		}

		o.down.Store(false)
		rig.Until(t, "the page says so", func() bool { return strings.Contains(page(gate), o.graph+" is keeping up again, and can be enforced") })
		o.log.Await(watermill.InfoLogLevel, "A waived dependency is keeping up again")
		require.NoError(t, gate.Enforce(o.graph))
		assert.NotContains(t, page(gate), "keeping up")
		stop()
		o.commit(o.graph, end.Load())
		o.untilCheckedInFull(end.Load())
	})
}
