package headgate_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// watchedTracker returns a tracker, and a check that it comes to read no group for longer than an idle reading's period.
func watchedTracker(r *members.Cluster) (tracker *watermark.Tracker, untilNothingIsRead func()) {
	settings := r.Config().OverwriteSaramaConfig
	settings.ClientID = "watched"
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: r.ListenAddrs(), OverwriteSaramaConfig: settings}, nil)
	require.NoError(r.T, err)
	r.T.Cleanup(func() { assert.NoError(r.T, tracker.Close()) })
	return tracker, func() {
		r.T.Helper()
		rig.Until(r.T, "no group is read", func() bool {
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
	r := members.New(t, 2)
	r.Produce(3)
	r.Commit(members.Dependency, 0)
	tracker, untilNothingIsRead := watchedTracker(r)
	gate, err := headgate.New(headgate.Config{Tracker: tracker, Groups: []string{members.Dependency}}, nil)
	require.NoError(t, err)
	noGroup := r.Config()
	noGroup.ConsumerGroup = ""
	grouped, ungrouped := r.Subscriber(gate, r.Config()), r.Subscriber(gate, noGroup)

	ctx, end := context.WithCancel(t.Context())
	messages, err := grouped.Subscribe(ctx, members.Topic)
	require.NoError(t, err)
	rig.Until(r.T, "both partitions are held", func() bool { return members.HeldAt(gate, 0) == 2 })
	stopOther := r.Join(r.Gate(), r.Config()) // A rebalance gives a partition a new cursor.
	rig.Until(r.T, "one is held", func() bool { return members.HeldAt(gate, 0) == 1 })
	stopOther()
	rig.Until(r.T, "both are held again", func() bool { return members.HeldAt(gate, 0) == 2 })
	r.Consume(ungrouped, members.Topic)
	end()
	require.Nil(t, <-messages)
	r.Commit(members.Dependency, 2)
	r.AwaitHandled(0, 2) // The other subscription goes on.

	require.NoError(t, ungrouped.Close())
	_, err = ungrouped.Subscribe(t.Context(), members.Topic)
	require.ErrorContains(t, err, "closed")
	assert.Empty(t, gate.Status().Partitions)
	assert.Empty(t, gate.Status().Totals)
	untilNothingIsRead()
}

// Topics that are named in Dependencies are read for as long as their gate is open.
func TestOneCallClosesItsGateOnASharedTracker(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := members.New(t, 1)
		r.Produce(1)
		r.Commit(members.Dependency, 1)
		tracker, untilNothingIsRead := watchedTracker(r)
		subscriber, err := headgate.NewSubscriber(r.Config(), headgate.Config{
			Tracker: tracker, Dependencies: []watermark.Dependency{{Topic: members.Topic, Group: members.Dependency}},
		}, nil)
		require.NoError(t, err)
		r.Consume(subscriber, members.Topic)
		r.AwaitHandled(0, 1)
		require.NoError(t, subscriber.Close())
		untilNothingIsRead()
	})
}
