package headgate_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// keeping makes a topic with one partition and a retention.ms. It has n records of the given age.
func (r *fixture) keeping(retention, age time.Duration, n int) (topic string) {
	topic = r.Topic(r.t, 1)
	altered, err := r.Admin.AlterTopicConfigs(r.t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new(fmt.Sprint(retention.Milliseconds()))}}, topic)
	require.NoError(r.t, errors.Join(err, altered[0].Err))
	for range n {
		r.write(&kgo.Record{Topic: topic, Timestamp: time.Now().Add(-age)})
	}
	return topic
}

func (r *fixture) untilStatusHolds(status func() headgate.Status, state watermark.State) {
	r.t.Helper()
	rig.Until(r.t, "a message is held as "+string(state), func() bool {
		return slices.ContainsFunc(status().Partitions, func(p watermark.PartitionStatus) bool {
			return p.Dependencies[0].Holding && p.Dependencies[0].State == state
		})
	})
}

func TestWhatADependencySkippedGoesMarkedAndCountedWithNoCopy(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 100)
		r.commit(r.graph, 10)
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{})})
		s.holds(10)
		r.DeleteBelow(t, r.topic, 0, 60)
		r.untilStatusHolds(s.gate.Status, watermark.StateDeletedUnread)
		assert.Regexp(t, "^"+r.graph+" holds .* deleted_unread: .* 1 partition of ", page(s.gate))

		r.commit(r.graph, 61) // The whole step is marked, since a reset to the newest offset looks the same.
		s.holds(61)
		r.commit(r.graph, 100)
		s.finishes(100)
		for offset := range int64(100) {
			early, marked := s.WentEarly(offset)
			if assert.Equal(t, offset >= 10 && offset <= 60, marked, "offset %d", offset) && marked {
				assert.Equal(t, watermark.EarlySkipped, early.Reason)
				assert.True(t, early.Lacks(r.graph))
			}
		}
		assert.EqualValues(t, 51, s.gate.Status().Totals[0].EarlySkipped)
		assert.Zero(t, r.published())
		r.log.Await(watermill.ErrorLogLevel, "Releasing messages that a dependency skipped")
		assert.Regexp(t, `^Nothing is held up now, but see the notices below .* 51 deliveries of \S+ went without`, page(s.gate))
	})
}

func TestACopyWhoseOriginalWasSkippedCarriesTheMark(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 10)
		r.commit(r.graph, 2)
		gate := r.gate(headgate.Config{})
		s := r.start(gatedService{form: form, gate: gate})
		s.holds(2)
		require.NoError(t, gate.Waive(r.graph))
		s.finishes(10)
		copies, router := &gated.Journal{}, rig.Router(form, gate)
		router.AddConsumerHandler("detect again", r.copies, rig.Subscriber(t, rig.AsSubscriber, gate, r.subscriberConfig(r.rechecker), nil), copies.Handle)
		rig.Run(t, router)
		r.DeleteBelow(t, r.topic, 0, 6)
		r.untilStatusHolds(func() headgate.Status { return *gate.Status().Recheck }, watermark.StateDeletedUnread)

		r.commit(r.graph, 6)
		r.untilHandled(copies, 0, rig.Offsets(0, 4))
		r.commit(r.graph, 10)
		r.untilHandled(copies, 0, rig.Offsets(0, 8))
		for offset := range int64(8) { // The copy at 0 is of the payment at 2.
			early, _ := copies.WentEarly(offset)
			assert.Equal(t, offset < 4, early.Reason == watermark.EarlySkipped && early.Lacks(r.graph), "the copy at %d", offset)
		}
		r.log.Await(watermill.ErrorLogLevel, "Recheck: Releasing messages that a dependency skipped")
		assert.Contains(t, page(gate), "4 rechecks of "+r.topic+" went without")
	})
}

// The dependency is slow and never stops, so no hold is long.
func TestTheWarningFollowsTheAgeOfTheMessageAtTheGate(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 0)
		r.topic = r.keeping(240*time.Hour, 200*time.Hour-30*time.Minute, 500)
		committed := int64(1)
		r.commit(r.graph, committed) // Or the page could lead with never_committed.
		stop := every(200*time.Millisecond, func() {
			committed++
			r.commit(r.graph, committed)
		})
		defer stop()
		gate := r.start(gatedService{form: form}).gate
		r.log.Await(watermill.ErrorLogLevel, "Retention may delete held messages")
		assert.Regexp(t, `^See the notices below .* in 1d 16h, on partition 0`, page(gate))
		assert.NotContains(t, page(gate), "Stage's partition")
	})
}

func TestCopiesThatRetentionTakesAreForetoldAndThenCounted(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		o := newOutage(t, form, 0)
		o.copies = o.keeping(8*time.Second, 0, 0)
		o.Produce(t, o.topic, 0, 100)
		o.down.Store(false)
		gate, stop := o.join(headgate.Config{Waived: []string{o.graph}})
		o.untilHandled(o.partial, 0, rig.Offsets(0, 100))
		assert.Equal(t, o.copies, o.log.Await(watermill.ErrorLogLevel, "Recheck: Retention may delete held messages").Fields["topic"])
		assert.Contains(t, page(gate), "retention may delete the oldest held message of "+o.copies)

		stop()
		o.DeleteBelow(t, o.copies, 0, 100)
		o.commit(o.graph, 100)
		gate, _ = o.join(headgate.Config{})
		rig.Eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, []watermark.Lost{{Topic: o.copies, ConsumerGroup: o.rechecker, Offsets: 100}}, gate.Status().Recheck.Lost)
		})
		assert.False(t, slices.ContainsFunc(gate.Status().Lost, func(l watermark.Lost) bool { return l.Offsets > 0 }))
		assert.NotContains(t, page(gate), "All is well")
		assert.Contains(t, page(gate), "retention has deleted 100 offsets of "+o.copies)
	})
}

func TestAMessageThatAwaitsItsCopyIsWarnedOf(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 0)
		r.topic = r.keeping(240*time.Hour, 200*time.Hour, 1)
		r.hang()
		gate := r.start(gatedService{form: form, gate: r.waivedGate()}).gate
		r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)
		r.log.Await(watermill.ErrorLogLevel, "Retention may delete held messages")
	})
}
