package rig_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestMain(m *testing.M) { rig.Main(m, 8) }

func TestDelaysAndSilencesTakeFakeTime(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		k := rig.NewFaulty(t)
		topic := k.TopicWith(t, 5)
		k.Commit(t, "graph", topic, 0, 1)
		tracker := rig.WatchedTracker(t, watermark.Config{Brokers: k.Brokers()})
		wait := func(offset int64) *rig.Call {
			return rig.Go(t, func(ctx context.Context) error {
				return tracker.Wait(ctx, watermark.Position{Topic: topic, Offset: offset}, watermark.Dependency{Group: "graph", Topic: topic})
			})
		}

		faulty.OnReply(k.Faulty, func(faulty.Call, *kmsg.OffsetFetchResponse) error {
			time.Sleep(300 * time.Millisecond)
			return nil
		})
		start := time.Now()
		wait(0).Passes()
		assert.Equal(t, 300*time.Millisecond, time.Since(start))

		coordinator := k.Faulty.Brokers[k.Faulty.CoordinatorFor("graph")]
		k.Commit(t, "graph", topic, 0, 0)
		time.Sleep(time.Minute)
		coordinator.Freeze()
		held := wait(1)
		held.StaysFor(time.Minute)
		coordinator.Kill()
		held.StaysFor(time.Minute)
		coordinator.Revive()
		k.Commit(t, "graph", topic, 0, 2)
		held.Passes()
	})
}

func TestALoginWorksInABubble(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		k := rig.NewSecured(t)
		topic := k.Topic(t, 1)
		k.Produce(t, topic, 0, 1)
		k.Commit(t, "graph", topic, 0, 1)
		k.Grant(t, rig.Right(kadm.OpDescribe).Topics(topic).Groups("graph"))
		tracker := rig.Tracker(t, k.TrackerConfig(), nil)
		rig.Go(t, func(ctx context.Context) error {
			return tracker.Wait(ctx, watermark.Position{Topic: topic}, watermark.Dependency{Group: "graph", Topic: topic})
		}).Passes()
	})
}

// With so many partitions, the group's coordinator leads one of them.
func TestAConsumerGroupLetsTheClockRun(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		k := rig.NewFaulty(t)
		topic := k.Topic(t, 12)
		tracker := rig.Tracker(t, watermark.Config{Brokers: k.Brokers()}, nil)
		gate, err := headgate.New(headgate.Config{Tracker: tracker, Groups: []string{"graph"}}, nil)
		require.NoError(t, err)
		service := gated.Start(t, gated.Config{Form: form, Gate: gate, Subscriber: rig.SubscriberConfig(k.Brokers(), "aml"), Topic: topic})

		msg := k.Message(t, topic, 3, nil)
		headgatetest.AwaitHeld(t, gate, "graph", msg)
		time.Sleep(time.Minute)
		require.Zero(t, service.Count())
		k.CommitPast(t, "graph", msg)
		k.AwaitCommit(t, "aml", topic, 3, 1)
		assert.Equal(t, []int64{0}, service.Offsets(3))
	})
}
