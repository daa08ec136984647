package commits_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// watchedTracker returns a tracker, and a check that it comes to read no group for longer than an idle reading's period.
func (r *rig) watchedTracker() (tracker *watermark.Tracker, untilNothingIsRead func()) {
	settings := r.config().OverwriteSaramaConfig
	settings.ClientID = "watched"
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: r.ListenAddrs(), OverwriteSaramaConfig: settings}, nil)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, tracker.Close()) })
	return tracker, func() {
		r.t.Helper()
		r.until("no group is read", func() bool {
			var latest time.Time
			for _, call := range r.Calls("watched-headgate") {
				if call.Request.Key() == kmsg.OffsetFetch.Int16() {
					latest = call.At
				}
			}
			return !latest.IsZero() && time.Since(latest) > 3*time.Second
		})
	}
}

func TestEndedSubscriptionsAreForgotten(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.produce(3)
	r.commit(dependency, 0)
	tracker, untilNothingIsRead := r.watchedTracker()
	gate, err := headgate.New(headgate.Config{Tracker: tracker, Groups: []string{dependency}}, nil)
	require.NoError(t, err)
	noGroup := r.config()
	noGroup.ConsumerGroup = ""
	grouped, ungrouped := r.subscriber(gate, r.config()), r.subscriber(gate, noGroup)

	ctx, end := context.WithCancel(t.Context())
	messages, err := grouped.Subscribe(ctx, topic)
	require.NoError(t, err)
	r.until("both partitions are held", func() bool { return heldAt(gate, 0) == 2 })
	stopOther := r.join(r.gate(), r.config()) // A rebalance gives a partition a new cursor.
	r.until("one is held", func() bool { return heldAt(gate, 0) == 1 })
	stopOther()
	r.until("both are held again", func() bool { return heldAt(gate, 0) == 2 })
	r.consume(ungrouped, topic)
	end()
	require.Nil(t, <-messages)
	r.commit(dependency, 2)
	r.untilHandled(0, 2) // The other subscription goes on.

	require.NoError(t, ungrouped.Close())
	_, err = ungrouped.Subscribe(t.Context(), topic)
	require.ErrorContains(t, err, "closed")
	assert.Empty(t, gate.Status().Partitions)
	assert.Empty(t, gate.Status().Totals)
	untilNothingIsRead()
}

// Topics that are named in Dependencies are read for as long as their gate is open.
func TestOneCallClosesItsGateOnASharedTracker(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.produce(1)
	r.commit(dependency, 1)
	tracker, untilNothingIsRead := r.watchedTracker()
	subscriber, err := headgate.NewSubscriber(r.config(), headgate.Config{
		Tracker: tracker, Dependencies: []watermark.Dependency{{Topic: topic, Group: dependency}},
	}, nil)
	require.NoError(t, err)
	r.consume(subscriber, topic)
	r.untilHandled(0, 1)
	require.NoError(t, subscriber.Close())
	untilNothingIsRead()
}
