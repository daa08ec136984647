package faults_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/internal/bubble"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// kit is what a pipeline needs of headgatetest.Cluster.
type kit interface {
	Brokers() []string
	Topic(t testing.TB, partitions int) string
	Group(t testing.TB, name string) string
	Produce(t testing.TB, topic string, partition int32, n int)
	Commit(t testing.TB, group, topic string, partition int32, offset int64)
	Committed(t testing.TB, group, topic string, partition int32) int64
}

// embedded returns a pipeline on a cluster of its own, with 20 records on each partition.
func embedded(t *testing.T, partitions int) (*faulty.Cluster, *pipeline) {
	t.Helper()
	cluster := faulty.Start(t, nil)
	p := newPipeline(t, rig.Connect(t, cluster.ListenAddrs()...), partitions)
	p.produceAll(20)
	return cluster, p
}

// onEmbedded runs in each form a scenario that Apache Kafka can run too.
func onEmbedded(t *testing.T, scenario func(*pipeline, rig.Form)) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		_, p := embedded(t, 1)
		scenario(p, f)
	})
}

// pipeline is a topic, a dependency that the test plays, and the services behind
// it. It knows the truth by itself, and fails the test when a message is early.
type pipeline struct {
	t          *testing.T
	kafka      kit
	topic      string
	dependency string
	services   []*service

	ends []int64
	done []atomic.Int64 // How far the dependency's work really goes.
}

func newPipeline(t *testing.T, k kit, partitions int) *pipeline {
	return &pipeline{
		t: t, kafka: k, topic: k.Topic(t, partitions), dependency: k.Group(t, "graph"),
		ends: make([]int64, partitions), done: make([]atomic.Int64, partitions),
	}
}

// beside returns a pipeline on the same records, with another dependency.
func (p *pipeline) beside(dependency string) *pipeline {
	return &pipeline{t: p.t, kafka: p.kafka, topic: p.topic, dependency: dependency, ends: p.ends, done: make([]atomic.Int64, len(p.ends))}
}

func (p *pipeline) produce(partition int32, n int) {
	p.t.Helper()
	p.kafka.Produce(p.t, p.topic, partition, n)
	p.ends[partition] += int64(n)
}

func (p *pipeline) produceAll(n int) {
	p.t.Helper()
	for partition := range p.ends {
		p.produce(int32(partition), n)
	}
}

// commit moves the dependency, forwards or back, and returns the time by which Kafka had the commit.
func (p *pipeline) commit(partition int32, offset int64) time.Time {
	p.t.Helper()
	p.done[partition].Store(offset)
	p.kafka.Commit(p.t, p.dependency, p.topic, partition, offset)
	return time.Now()
}

// advance commits an offset on every partition, and waits until the services hold it.
func (p *pipeline) advance(offset int64) {
	p.t.Helper()
	for partition := range p.ends {
		p.commit(int32(partition), offset)
	}
	for partition := range p.ends {
		p.holds(int32(partition), offset, watermark.StateBehind)
	}
}

// holds waits until every service holds the offset in that state, having handled all before it.
func (p *pipeline) holds(partition int32, offset int64, state watermark.State) {
	p.t.Helper()
	states := []watermark.State{state}
	if state == watermark.StateBehind && !bubble.Inside() {
		states = append(states, watermark.StateStalled) // On real time, a busy machine may take that long.
	}
	for _, s := range p.services {
		rig.Eventually(p.t, func(c *assert.CollectT) {
			status := s.status(partition)
			require.Len(c, status.Held, 1)
			assert.Equal(c, offset, status.Held[0].Offset)
			assert.Contains(c, states, status.Dependencies[0].State)
			assert.True(c, status.Dependencies[0].Holding)
			s.handledBelow(c, partition, offset)
		}, "the %s should hold partition %d offset %d as %s", s.form, partition, offset, state)
	}
}

// shows waits until every service's status has the partition in that state.
// The limit holds on fake time. On real time a busy machine could break it, so there it is rig.Patience.
func (p *pipeline) shows(partition int32, state watermark.State, limit time.Duration) {
	p.t.Helper()
	if !bubble.Inside() {
		limit = rig.Patience
	}
	require.EventuallyWithT(p.t, func(c *assert.CollectT) {
		for _, s := range p.services {
			assert.Equal(c, state, s.standing(partition).State, "the %s", s.form)
		}
	}, limit, rig.Tick)
}

// withholds checks that no service handles the offset in the given time, although the dependency may be past it.
func (p *pipeline) withholds(partition int32, offset int64, d time.Duration) {
	p.t.Helper()
	time.Sleep(d)
	for _, s := range p.services {
		require.Zero(p.t, s.handledAt(partition, offset), "the %s released partition %d offset %d", s.form, partition, offset)
	}
}

// releasesBy checks that every service handles the offset. On fake time it must do so before the deadline.
func (p *pipeline) releasesBy(partition int32, offset int64, deadline time.Time) {
	p.t.Helper()
	for _, s := range p.services {
		require.Eventually(p.t, func() bool { return !s.handledAt(partition, offset).IsZero() }, rig.Patience, rig.Tick,
			"the %s never released partition %d offset %d", s.form, partition, offset)
		if bubble.Inside() {
			assert.LessOrEqual(p.t, s.handledAt(partition, offset).Sub(deadline), time.Duration(0), "the %s was late", s.form)
		}
	}
}

// finish lets the dependency catch up. Every service must then handle every
// message, commit the end, and show all clear.
func (p *pipeline) finish() {
	p.t.Helper()
	for partition, end := range p.ends {
		p.commit(int32(partition), end)
	}
	for _, s := range p.services {
		for i, end := range p.ends {
			partition := int32(i)
			rig.Eventually(p.t, func(c *assert.CollectT) {
				s.handledBelow(c, partition, end)
				assert.Equal(c, watermark.StateClear, s.standing(partition).State)
				assert.Equal(c, end, s.status(partition).Watermark)
			}, "the %s on partition %d", s.form, partition)
			p.awaitCommit(s, partition, end)
		}
	}
}

// awaitCommit waits until a service's own group has committed the offset.
func (p *pipeline) awaitCommit(s *service, partition int32, offset int64) {
	p.t.Helper()
	for deadline := time.Now().Add(rig.Patience); p.kafka.Committed(p.t, s.group, p.topic, partition) != offset; time.Sleep(rig.Tick) {
		require.True(p.t, time.Now().Before(deadline), "the %s never committed %d on partition %d", s.form, offset, partition)
	}
}

// pause keeps handlers inside one message, so that a test can act before the next delivery.
type pause struct {
	partition int32
	offset    int64
	entered   atomic.Int32
	resumed   chan struct{}
	resume    func()
}

func pauseAt(partition int32, offset int64) *pause {
	resumed := make(chan struct{})
	return &pause{partition: partition, offset: offset, resumed: resumed, resume: sync.OnceFunc(func() { close(resumed) })}
}

func (p *pause) handle(ctx context.Context, partition int32, offset int64) error {
	if partition != p.partition || offset != p.offset {
		return nil
	}
	p.entered.Add(1)
	select {
	case <-p.resumed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *pause) await(t *testing.T, handlers int32) {
	t.Helper()
	require.Eventually(t, func() bool { return p.entered.Load() >= handlers }, rig.Patience, rig.Tick, "offset %d never reached the handler", p.offset)
}
