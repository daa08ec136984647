package faults_test

import (
	"context"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func trafficFor(cluster *faulty.Cluster, d time.Duration) rig.Traffic {
	start := time.Now()
	time.Sleep(d)
	return rig.TrafficSince(cluster, start)
}

// spreadLeaders gives each broker one of the pipeline's three partitions.
func spreadLeaders(cluster *faulty.Cluster, p *pipeline) {
	for _, b := range cluster.Brokers {
		require.NoError(p.t, cluster.MoveTopicPartition(p.topic, b.ID, b.ID))
	}
}

func TestTheTrackerOnlyReads(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 3)
		s := p.serve(f, setup{})
		p.advance(5)
		cluster.MoveCoordinator(p.dependency, s.group)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, s.tracker.Wait(ctx, watermark.Position{Topic: "misspelt"}, watermark.Dependency{Topic: "misspelt", Group: "unheard-of"}), watermark.ErrHeld)
		p.finish()

		calls := cluster.Calls(rig.TrackerID)
		require.NotEmpty(t, calls)
		for _, call := range calls {
			switch request := call.Request.(type) {
			case *kmsg.ApiVersionsRequest, *kmsg.FindCoordinatorRequest, *kmsg.ListOffsetsRequest:
			case *kmsg.DescribeConfigsRequest: // The retention, if a slow run has let a message grow old.
			case *kmsg.OffsetFetchRequest:
				assert.False(t, request.RequireStable)
			case *kmsg.MetadataRequest:
				assert.GreaterOrEqual(t, request.Version, int16(4), "older versions always create topics")
				assert.False(t, request.AllowAutoTopicCreation)
				assert.NotNil(t, request.Topics, "it asks for every topic in the cluster")
			default:
				t.Errorf("the tracker sent %s", kmsg.NameForKey(request.Key()))
			}
		}
		assert.Nil(t, cluster.TopicInfo("misspelt"))
		assert.Nil(t, cluster.GroupInfo("unheard-of"))
	})
}

// recordingDialer stands for a proxy.
type recordingDialer struct{ from sync.Map }

func (d *recordingDialer) Dial(network, addr string) (net.Conn, error) {
	conn, err := net.Dial(network, addr)
	if err == nil {
		d.from.Store(conn.LocalAddr().String(), true)
	}
	return conn, err
}

func TestTheTrackerUsesTheUsersConfigAndLeavesItUnchanged(t *testing.T) {
	t.Parallel()
	cluster, p := embedded(t, 3)
	dialer := &recordingDialer{}
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = dialer
	// Functions can't be compared, but their addresses print.
	before := fmt.Sprintf("%#v", *config)

	s := p.serve(rig.AsMiddleware, setup{tracker: rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), OverwriteSaramaConfig: config})})
	p.advance(5)
	rig.Once(t, cluster, func(*kmsg.OffsetFetchResponse) error { return rig.ErrReset })()
	p.finish()
	require.NoError(t, s.tracker.Close())

	assert.Equal(t, before, fmt.Sprintf("%#v", *config))
	assert.Empty(t, config.MetricRegistry.GetAll())
	calls := cluster.Calls(rig.TrackerID)
	require.NotEmpty(t, calls)
	for _, call := range calls {
		_, dialled := dialer.from.Load(call.From)
		require.True(t, dialled, "%s went around the user's dialer", kmsg.NameForKey(call.Request.Key()))
	}
}

func TestAnIdleTrackerReadsAboutOnceASecond(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 3)
		spreadLeaders(cluster, p)
		s := p.serve(rig.AsSubscriber, setup{})
		p.finish()
		time.Sleep(2*time.Second + time.Microsecond) // No request falls on the edge of the count.

		// Each of three leaders is asked for its starts every 1.5 s, and for its ends every 5 s.
		idle := trafficFor(cluster, 30*time.Second)
		assert.Equal(t, map[string]int{"OffsetFetch": 30, "Metadata": 40, "ListOffsets": 3 * (20 + 6)}, idle.ByKind())

		require.NoError(t, s.tracker.Close())
		time.Sleep(time.Nanosecond) // A request may have been sent at the same instant.
		assert.Empty(t, trafficFor(cluster, 2*time.Second).Calls, "after Close")
	})
}

// crowd starts six gates on one tracker, each with a handler of its own.
func (p *pipeline) crowd(with setup) {
	with.tracker = rig.WatchedTracker(p.t, watermark.Config{Brokers: p.kafka.Brokers()})
	for range 3 {
		p.serve(rig.AsMiddleware, with)
		p.serve(rig.AsSubscriber, with)
	}
}

func TestAStoppedDependencyCostsTenRequestsASecondAtMost(t *testing.T) {
	t.Parallel()
	failing := func(key kmsg.Key, err *kerr.Error) func(*faulty.Cluster, *pipeline) {
		return func(cluster *faulty.Cluster, p *pipeline) {
			cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Group: p.dependency, Err: err, Count: -1})
		}
	}
	for name, stop := range map[string]func(*faulty.Cluster, *pipeline){
		"it has stopped":    func(_ *faulty.Cluster, p *pipeline) { p.commit(0, 5) },
		"it never commits":  func(*faulty.Cluster, *pipeline) {},
		"it is far too far": func(_ *faulty.Cluster, p *pipeline) { p.falseCommit(0, 1<<40) },
		"it is denied":      failing(kmsg.OffsetFetch, kerr.GroupAuthorizationFailed),
		"its end is unknown": func(cluster *faulty.Cluster, p *pipeline) {
			p.commit(0, 5)
			rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.ListOffsetsResponse) error {
				for i := range reply.Topics[0].Partitions {
					reply.Topics[0].Partitions[i].ErrorCode = kerr.OffsetNotAvailable.Code
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				cluster, p := embedded(t, 3)
				spreadLeaders(cluster, p)
				stop(cluster, p)
				s := p.serve(rig.AsSubscriber, setup{})
				require.Eventually(t, func() bool { return s.standing(0).Holding }, rig.Patience, rig.Tick)
				time.Sleep(15 * time.Second)

				slowed := trafficFor(cluster, 15*time.Second)
				t.Log(slowed)
				// Metadata is read for the whole tracker, however many groups it has.
				metadata := slowed.ByKind()["Metadata"]
				assert.InDelta(t, 20, metadata, 1, slowed)
				assert.LessOrEqual(t, len(slowed.Calls)-metadata, 10*15, slowed)
				assert.Positive(t, slowed.ReadingRate())
			})
		})
	}
}

func TestRequestsDoNotGrowWithPartitionsHandlersOrGates(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const partitions = 24
		largeCluster, large := embedded(t, partitions)
		large.crowd(setup{})
		smallCluster, small := embedded(t, 1)
		small.serve(rig.AsSubscriber, setup{})
		large.advance(5)
		small.advance(5)

		// Both dependencies commit on one partition, at the same times, and hold all the others.
		start := time.Now()
		for offset := range int64(10) {
			large.commit(0, 6+offset)
			small.commit(0, 6+offset)
			time.Sleep(500 * time.Millisecond)
		}
		many, few := rig.TrafficSince(largeCluster, start), rig.TrafficSince(smallCluster, start)
		t.Logf("%d held messages: %s; one: %s", 6*partitions, many, few)
		// The small topic has one leader to ask for its ends and starts, and the large one has three.
		assert.LessOrEqual(t, many.ByKind()["ListOffsets"], 3*few.ByKind()["ListOffsets"]+3)
		assert.Less(t, many.Rate(), 1.25*few.Rate())

		connections := map[string]bool{}
		for _, call := range many.Calls {
			connections[call.From] = true
		}
		// Each broker has one for Metadata and one for ListOffsets, and the group and the retention have one each.
		assert.LessOrEqual(t, len(connections), 2*len(largeCluster.Brokers)+2)
		large.finish()
		small.finish()
	})
}

func TestRequestsDoNotGrowWithMessages(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		const messages = 10_000
		cluster, p := embedded(t, 1)
		p.produce(0, messages)
		p.commit(0, p.ends[0])
		handler := pauseAt(0, 0)
		p.serve(f, setup{handle: handler.handle})
		handler.await(t, 1)

		start := time.Now()
		handler.resume()
		p.finish()
		drain := rig.TrafficSince(cluster, start)
		t.Logf("%d messages: %s", messages, drain)
		assert.LessOrEqual(t, float64(len(drain.Calls)), 5+4*drain.Seconds, drain)
	})
}

func TestMaxReadsPerSecondHolds(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		const limit = 8
		cluster, p := embedded(t, 4)
		var mended atomic.Bool
		var resends atomic.Int32
		// Each resend wants a reading of its own, and partition 0 waits for a busy dependency.
		p.serve(f, setup{
			tracker:  rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), MaxReadsPerSecond: limit}),
			consumer: func(c *kafka.SubscriberConfig) { c.NackResendSleep = time.Millisecond },
			handle: func(_ context.Context, partition int32, offset int64) error {
				if partition == 0 || offset < 5 || mended.Load() {
					return nil
				}
				resends.Add(1)
				return errNack
			},
		})
		p.advance(5)
		for partition := range int32(3) {
			p.commit(1+partition, 20)
		}

		start := time.Now()
		for offset := range int64(15) {
			p.commit(0, 6+offset)
			time.Sleep(250 * time.Millisecond)
		}
		busy := rig.TrafficSince(cluster, start)
		t.Logf("%d resends: %s", resends.Load(), busy)
		assert.LessOrEqual(t, float64(busy.ByKind()["OffsetFetch"]), limit*math.Ceil(busy.Seconds), busy)
		assert.Greater(t, busy.ReadingRate(), limit/2.0, "the limit was never in reach")
		mended.Store(true)
		p.finish()
	})
}

func TestAnOldClientConfigCreatesNoTopic(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 1)
		config := kafka.DefaultSaramaSubscriberConfig()
		config.Version = sarama.V0_10_2_0
		config.ApiVersionsRequest = false
		s := p.serve(rig.AsMiddleware, setup{tracker: rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), OverwriteSaramaConfig: config})})
		p.finish()

		require.NoError(t, cluster.DeleteTopic(p.topic))
		p.shows(0, watermark.StateTopicMissing, rig.Patience)
		assert.Nil(t, cluster.TopicInfo(p.topic), s.standing(0).Detail)
	})
}
