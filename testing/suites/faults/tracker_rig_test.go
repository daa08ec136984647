package faults_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/testdata/faulty"
	"github.com/headgate/headgate/watermark"
)

// bare is a tracker with no router in front of it, on a cluster of its own.
type bare struct {
	admin

	t       *testing.T
	cluster *faulty.Cluster
	tracker *watermark.Tracker
}

func newBare(t *testing.T, config watermark.Config) *bare {
	t.Helper()
	cluster := faulty.Start(t, nil)
	config.Brokers = cluster.ListenAddrs()
	return &bare{admin: newAdmin(t, config.Brokers), t: t, cluster: cluster, tracker: newTracker(t, config)}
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
	cursor, err := watch.NewCursor(topic, partition, nil)
	require.NoError(b.t, err)
	return cursor
}

// pendingCall is a call that blocks, made in the background.
type pendingCall struct {
	t      *testing.T
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

func inBackground(t *testing.T, call func(context.Context) error) *pendingCall {
	ctx, cancel := context.WithCancel(t.Context())
	c := &pendingCall{t: t, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		c.err = call(ctx)
	}()
	t.Cleanup(func() { <-c.ended })
	return c
}

// deliver has a message arrive at a cursor, and wait if it must.
func (b *bare) deliver(cursor *watermark.Cursor, offset int64) *pendingCall {
	delivery, passed := cursor.Arrive(offset)
	return inBackground(b.t, func(ctx context.Context) (err error) {
		if !passed {
			_, err = delivery.Wait(ctx, time.Time{})
		}
		return err
	})
}

func (b *bare) wait(d watermark.Dependency, partition int32, offset int64) *pendingCall {
	return inBackground(b.t, func(ctx context.Context) error {
		return b.tracker.Wait(ctx, watermark.Position{Topic: d.Topic, Partition: partition, Offset: offset}, d)
	})
}

func (c *pendingCall) result() error {
	c.t.Helper()
	select {
	case <-c.ended:
	case <-time.After(patience):
		c.cancel()
		<-c.ended
		require.FailNow(c.t, "the call never returned", "%v", c.err)
	}
	return c.err
}

func (c *pendingCall) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *pendingCall) passes() {
	c.t.Helper()
	require.NoError(c.t, c.result())
}

func (c *pendingCall) staysFor(d time.Duration) {
	c.t.Helper()
	select {
	case <-c.ended:
		require.FailNow(c.t, "the call returned, and should have been held", "its error: %v", c.err)
	case <-time.After(d):
	}
}

// giveUp ends a call that must still be held, and returns its error.
func (c *pendingCall) giveUp() error {
	c.t.Helper()
	c.cancel()
	err := c.result()
	require.ErrorIs(c.t, err, watermark.ErrHeld)
	return err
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
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		s = standingOn(watch, partition)
		assert.Equal(c, state, s.State, s)
		assert.Equal(c, stage, s.Stage)
	}, patience, tick)
	return s
}

// sees waits until the tracker has read a commit.
func (b *bare) sees(watch *watermark.Watch, partition int32, committed int64) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		assert.Equal(c, committed, standingOn(watch, partition).Committed)
	}, patience, tick)
}

// partitionsRead returns the partitions that a reading names, by topic, and nil for any other request.
func partitionsRead(call faulty.Call) map[string][]int32 {
	request, ok := call.Request.(*kmsg.OffsetFetchRequest)
	if !ok {
		return nil
	}
	named := map[string][]int32{}
	for _, topic := range request.Topics {
		named[topic.Topic] = topic.Partitions
	}
	for _, group := range request.Groups {
		for _, topic := range group.Topics {
			named[topic.Topic] = topic.Partitions
		}
	}
	return named
}

// namesIn returns the topics and groups that a request is about.
func namesIn(call faulty.Call) (names []string) {
	for topic := range partitionsRead(call) {
		names = append(names, topic)
	}
	switch request := call.Request.(type) {
	case *kmsg.OffsetFetchRequest:
		names = append(names, request.Group)
		for _, group := range request.Groups {
			names = append(names, group.Group)
		}
	case *kmsg.FindCoordinatorRequest:
		names = append(append(names, request.CoordinatorKey), request.CoordinatorKeys...)
	case *kmsg.MetadataRequest:
		for _, topic := range request.Topics {
			names = append(names, *topic.Topic)
		}
	case *kmsg.ListOffsetsRequest:
		for _, topic := range request.Topics {
			names = append(names, topic.Topic)
		}
	case *kmsg.FetchRequest:
		for _, topic := range request.Topics {
			names = append(names, topic.Topic)
		}
	}
	return names
}

// stopsAsking waits until the tracker, which has asked about these topics and
// groups, has named none for longer than it pauses when idle.
func (b *bare) stopsAsking(names ...string) {
	b.t.Helper()
	const silence = 2500 * time.Millisecond
	require.Eventually(b.t, func() bool {
		for _, call := range slices.Backward(b.cluster.Calls(trackerID)) {
			if slices.ContainsFunc(namesIn(call), func(name string) bool { return slices.Contains(names, name) }) {
				return time.Since(call.At) > silence
			}
		}
		return false
	}, patience, 10*tick, "the tracker still asks about one of %q, or never did", names)
}
