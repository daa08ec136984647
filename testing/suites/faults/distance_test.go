package faults_test

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// distance is a network on which connecting takes one round trip, and so does each request.
type distance struct {
	faulty.Network

	roundTrip atomic.Int64
}

func (d *distance) set(roundTrip time.Duration) { d.roundTrip.Store(int64(roundTrip)) }

// config returns Watermill's default config on this network.
func (d *distance) config() *sarama.Config {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = d
	return config
}

func (d *distance) Dial(network, addr string) (net.Conn, error) {
	time.Sleep(time.Duration(d.roundTrip.Load()))
	conn, err := d.Network.Dial(network, addr)
	if err != nil {
		return nil, err
	}
	open, closed := context.WithCancel(context.Background())
	return &distantConn{Conn: conn, distance: d, open: open, closed: closed}, nil
}

type distantConn struct {
	net.Conn

	distance *distance
	open     context.Context
	closed   context.CancelFunc
}

// Write takes half of the round trip before the broker has the request, and half after.
func (c *distantConn) Write(request []byte) (int, error) {
	c.travel()
	defer c.travel()
	return c.Conn.Write(request)
}

func (c *distantConn) travel() {
	select {
	case <-time.After(time.Duration(c.distance.roundTrip.Load()) / 2):
	case <-c.open.Done():
	}
}

func (c *distantConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// distantTracker returns a tracker that has connected, and whose brokers are then a round trip away.
func distantTracker(t *testing.T, brokers []string, roundTrip time.Duration) (*watermark.Tracker, *distance) {
	network := &distance{}
	tracker := rig.WatchedTracker(t, watermark.Config{Brokers: brokers, OverwriteSaramaConfig: network.config()})
	network.set(roundTrip)
	return tracker, network
}

// awaitAll waits for an offset behind each of the groups at once, and returns how long that took.
func (p *pipeline) awaitAll(tracker *watermark.Tracker, groups []string, offset int64) time.Duration {
	ctx, cancel := context.WithTimeout(p.t.Context(), rig.Patience)
	defer cancel()
	began := time.Now()
	var waits sync.WaitGroup
	for _, group := range groups {
		waits.Go(func() {
			position := watermark.Position{Topic: p.topic, Offset: offset}
			assert.NoError(p.t, tracker.Wait(ctx, position, watermark.Dependency{Topic: p.topic, Group: group}))
		})
	}
	waits.Wait()
	return time.Since(began)
}

// commitToRelease commits offset 6 for a group that is at 5, and returns how long a message then waits.
func (p *pipeline) commitToRelease(tracker *watermark.Tracker, group string) time.Duration {
	p.kafka.Commit(p.t, group, p.topic, 0, 6)
	return p.awaitAll(tracker, []string{group}, 5)
}

func TestManyGroupsOfOneDistantCoordinatorAreAllRead(t *testing.T) {
	t.Parallel()
	for roundTrip, count := range map[time.Duration]int{300 * time.Millisecond: 30, time.Second: 10} {
		t.Run(roundTrip.String(), func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				cluster, p := embedded(t, 1)
				groups := p.neighbourGroups(cluster, count)
				tracker, _ := distantTracker(t, p.kafka.Brokers(), roundTrip)
				others := p.awaitNeighbours(tracker, groups)

				// A lookup, a reading and the end each need a connection, which takes three round trips.
				first := p.awaitAll(tracker, groups, 4)
				t.Log("all were read after", first)
				assert.LessOrEqual(t, first, 18*roundTrip)
				assert.LessOrEqual(t, p.commitToRelease(tracker, groups[0]), 2*roundTrip)
				others.finish(p)
			})
		})
	}
}

func TestTheRoundTripRisesWhileManyGroupsWait(t *testing.T) {
	t.Parallel()
	for roundTrip, count := range map[time.Duration]int{300 * time.Millisecond: 30, time.Second: 10} {
		t.Run(roundTrip.String(), func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				cluster, p := embedded(t, 1)
				tracker, network := distantTracker(t, p.kafka.Brokers(), 0)
				others := p.neighbours(cluster, tracker, count)
				p.awaitAll(tracker, others.groups, 4)

				network.set(roundTrip)
				time.Sleep(10 * time.Second)
				for _, group := range others.groups[:5] {
					assert.LessOrEqual(t, p.commitToRelease(tracker, group), 2*roundTrip)
				}
				others.finish(p)
			})
		})
	}
}

func TestTwoHundredDistantGroupsHaveAConnectionEach(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const count, roundTrip = 200, 50 * time.Millisecond
		cluster, p := embedded(t, 1)
		groups := p.neighbourGroups(cluster, count)
		tracker, network := distantTracker(t, p.kafka.Brokers(), roundTrip)
		others := p.awaitNeighbours(tracker, groups)

		first := p.awaitAll(tracker, groups, 4)
		assert.LessOrEqual(t, first, 2*time.Second)

		var delays []time.Duration
		for _, group := range groups[:11] {
			time.Sleep(7 * time.Millisecond) // The commits fall at different points of a reading.
			delays = append(delays, p.commitToRelease(tracker, group))
		}
		slices.Sort(delays)
		t.Log("all were read after", first, "and commit to release took", delays)
		assert.LessOrEqual(t, delays[len(delays)/2], 2*roundTrip)
		others.finish(p)

		// Metadata and ListOffsets have one connection each, and lookups have six.
		coordinator := cluster.ListenAddrs()[cluster.CoordinatorFor(p.dependency)]
		assert.InDelta(t, count+4, network.MostOpen(coordinator), 4)
	})
}

func TestCatchUpWaitsOnlyOnceForASilentBroker(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 1)
		alive := cluster.CoordinatorFor(p.dependency)
		require.NoError(t, cluster.MoveTopicPartition(p.topic, 0, alive))
		silent, absent := cluster.Brokers[(alive+1)%3], (alive+2)%3
		leaveOut(cluster, absent)
		p.commit(0, p.ends[0])
		tracker := trackerOn(t, &faulty.Network{}, cluster.ListenAddrs()[alive])
		catchUp := func() time.Duration {
			began := time.Now()
			require.NoError(t, tracker.CatchUp(t.Context(), watermark.Dependency{Topic: p.topic, Group: p.dependency}))
			return time.Since(began)
		}
		catchUp()

		silent.Freeze()
		defer silent.Revive()
		assert.LessOrEqual(t, catchUp(), trackerTimeout+100*time.Millisecond)
		for range 20 {
			// The silent broker gets 200 ms for each question, and a call may wait for two.
			assert.LessOrEqual(t, catchUp(), 400*time.Millisecond)
			time.Sleep(700 * time.Millisecond)
		}
	})
}

// Nothing repeats this call, so it must not give up on a connection that takes longer than Timeout.
func TestReadWaiversWaitsForASlowConnection(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		_, p := embedded(t, 1)
		network := &distance{}
		network.set(time.Second)
		config := watermark.Config{Brokers: p.kafka.Brokers(), OverwriteSaramaConfig: network.config(), WaiverTopic: p.topic}
		_, history, err := watermark.ReadWaivers(t.Context(), config)
		require.NoError(t, err)
		assert.Len(t, history, int(p.ends[0]))
	})
}
