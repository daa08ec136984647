package watermark_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// bare is a tracker with no router in front of it, on a cluster of its own.
type bare struct {
	*rig.Kafka

	t       *testing.T
	tracker *watermark.Tracker
}

func newBare(t *testing.T, config watermark.Config) *bare {
	t.Helper()
	k := rig.NewFaulty(t)
	config.Brokers = k.Brokers()
	return &bare{Kafka: k, t: t, tracker: rig.WatchedTracker(t, config)}
}

// stage returns a new topic with 20 records on each partition, and a new group that has committed the offset on each.
func (b *bare) stage(partitions int, committed int64) watermark.Stage {
	b.t.Helper()
	s := watermark.Stage{Topic: b.Topic(b.t, partitions), Group: b.Group(b.t, "group")}
	for partition := range int32(partitions) {
		b.Produce(b.t, s.Topic, partition, 20)
		b.commit(s, partition, committed)
	}
	return s
}

func (b *bare) commit(s watermark.Stage, partition int32, offset int64) {
	b.t.Helper()
	b.Commit(b.t, s.Group, s.Topic, partition, offset)
}

func dependencyOn(first watermark.Stage, then ...watermark.Stage) watermark.Dependency {
	return watermark.Dependency{Topic: first.Topic, Group: first.Group, Then: then}
}

func (b *bare) watch(config watermark.WatchConfig) *watermark.Watch {
	b.t.Helper()
	watch, err := b.tracker.NewWatch(config, nil)
	require.NoError(b.t, err)
	return watch
}

func (b *bare) watchOn(dependencies ...watermark.Dependency) *watermark.Watch {
	b.t.Helper()
	return b.watch(watermark.WatchConfig{Dependencies: dependencies})
}

func (b *bare) cursor(watch *watermark.Watch, topic string, partition int32) *watermark.Cursor {
	b.t.Helper()
	cursor, err := watch.NewCursorFor(watermark.Waiter{}, topic, partition)
	require.NoError(b.t, err)
	return cursor
}

// deliver has a message arrive at a cursor, and wait if it must.
func (b *bare) deliver(cursor *watermark.Cursor, offset int64) *rig.Call {
	delivery, passed := cursor.ArriveAt(offset, time.Time{})
	return rig.Go(b.t, func(ctx context.Context) (err error) {
		if !passed {
			_, err = delivery.Wait(ctx, time.Time{})
		}
		return err
	})
}

func (b *bare) wait(d watermark.Dependency, partition int32, offset int64) *rig.Call {
	return rig.Go(b.t, func(ctx context.Context) error {
		return b.tracker.Wait(ctx, watermark.Position{Topic: d.Topic, Partition: partition, Offset: offset}, d)
	})
}

// standingOn returns how a watch's first dependency stands on a partition of the only topic that it covers.
func standingOn(watch *watermark.Watch, partition int32) watermark.Standing {
	for _, p := range watch.Status().Partitions {
		if p.Partition == partition {
			return p.Dependencies[0]
		}
	}
	return watermark.Standing{}
}

// shows waits until a stage is in the given state for a partition of the held topic.
func (b *bare) shows(watch *watermark.Watch, partition int32, state watermark.State, stage watermark.Stage) (s watermark.Standing) {
	b.t.Helper()
	rig.Eventually(b.t, func(c *assert.CollectT) {
		s = standingOn(watch, partition)
		assert.Equal(c, state, s.State, s)
		assert.Equal(c, stage, s.Stage)
	})
	return s
}

// sees waits until the tracker has read a commit.
func (b *bare) sees(watch *watermark.Watch, partition int32, committed int64) {
	b.t.Helper()
	rig.Eventually(b.t, func(c *assert.CollectT) {
		assert.Equal(c, committed, standingOn(watch, partition).Committed)
	})
}
