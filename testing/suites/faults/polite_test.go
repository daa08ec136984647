package faults_test

import (
	"context"
	"fmt"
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
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/testdata/faulty"
	"github.com/headgate/headgate/watermark"
)

// traffic is what a tracker sent in a stretch of time.
type traffic struct {
	calls   []faulty.Call
	seconds float64
}

func trafficSince(cluster *faulty.Cluster, start time.Time) traffic {
	calls := slices.DeleteFunc(cluster.Calls(trackerID), func(call faulty.Call) bool { return call.At.Before(start) })
	return traffic{calls, time.Since(start).Seconds()}
}

func trafficFor(cluster *faulty.Cluster, d time.Duration) traffic {
	start := time.Now()
	time.Sleep(d)
	return trafficSince(cluster, start)
}

func (t traffic) byKind() map[string]int {
	counts := map[string]int{}
	for _, call := range t.calls {
		counts[kmsg.NameForKey(call.Request.Key())]++
	}
	return counts
}

func (t traffic) rate() float64        { return float64(len(t.calls)) / t.seconds }
func (t traffic) readingRate() float64 { return float64(t.byKind()["OffsetFetch"]) / t.seconds }
func (t traffic) String() string       { return fmt.Sprintf("%v in %.1f s", t.byKind(), t.seconds) }

func TestTheTrackerOnlyReads(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		cluster, p := embedded(t, 3)
		s := p.serve(f, setup{})
		p.advance(5)
		cluster.MoveCoordinator(p.dependency, s.group)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, s.tracker.Wait(ctx, watermark.Position{Topic: "misspelt"}, watermark.Dependency{Topic: "misspelt", Group: "unheard-of"}), watermark.ErrHeld)
		p.finish()

		calls := cluster.Calls(trackerID)
		require.NotEmpty(t, calls)
		for _, call := range calls {
			switch request := call.Request.(type) {
			case *kmsg.ApiVersionsRequest, *kmsg.FindCoordinatorRequest, *kmsg.ListOffsetsRequest:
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
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, dialer
	// Functions can't be compared, but their addresses print.
	before := fmt.Sprintf("%#v", *config)

	s := p.serve(middleware, setup{tracker: newTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), OverwriteSaramaConfig: config})})
	p.advance(5)
	once(t, cluster, func(*kmsg.OffsetFetchResponse) error { return errReset })()
	p.finish()
	require.NoError(t, s.tracker.Close())

	assert.Equal(t, before, fmt.Sprintf("%#v", *config))
	assert.Empty(t, config.MetricRegistry.GetAll())
	calls := cluster.Calls(trackerID)
	require.NotEmpty(t, calls)
	for _, call := range calls {
		_, dialled := dialer.from.Load(call.From)
		require.True(t, dialled, "%s went around the user's dialer", kmsg.NameForKey(call.Request.Key()))
	}
}

func TestAnIdleTrackerReadsAboutOnceASecond(t *testing.T) {
	t.Parallel()
	cluster, p := embedded(t, 3)
	s := p.serve(subscriber, setup{})
	p.finish()
	time.Sleep(2 * time.Second)

	idle := trafficFor(cluster, 8*time.Second)
	t.Log(idle)
	assert.InDelta(t, 1.1, idle.readingRate(), 0.5, idle)
	assert.LessOrEqual(t, idle.rate(), 3.5, idle)

	require.NoError(t, s.tracker.Close())
	time.Sleep(500 * time.Millisecond) // A request may be on its way.
	assert.Empty(t, trafficFor(cluster, 2*time.Second).calls, "after Close")
}

// crowd starts six gates on one tracker, each with a handler of its own.
func (p *pipeline) crowd(with setup) {
	with.tracker = newTracker(p.t, watermark.Config{Brokers: p.kafka.Brokers()})
	for range 3 {
		p.serve(middleware, with)
		p.serve(subscriber, with)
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
			onTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.ListOffsetsResponse) error {
				for i := range reply.Topics[0].Partitions {
					reply.Topics[0].Partitions[i].ErrorCode = kerr.OffsetNotAvailable.Code
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, p := embedded(t, 3)
			for _, b := range cluster.Brokers {
				require.NoError(t, cluster.MoveTopicPartition(p.topic, b.ID, b.ID))
			}
			stop(cluster, p)
			s := p.serve(subscriber, setup{})
			require.Eventually(t, func() bool { return s.standing(0).Holding }, patience, tick)
			time.Sleep(15 * time.Second)

			slowed := trafficFor(cluster, 4*time.Second)
			t.Log(slowed)
			// Metadata is read for the whole tracker, however many groups it has.
			surveys := float64(slowed.byKind()["Metadata"]) / slowed.seconds
			assert.LessOrEqual(t, surveys, 2.0, slowed)
			assert.LessOrEqual(t, slowed.rate()-surveys, 10.0, slowed)
			assert.Positive(t, slowed.readingRate())
		})
	}
}

func TestRequestsDoNotGrowWithPartitionsHandlersOrGates(t *testing.T) {
	t.Parallel()
	const partitions = 24
	largeCluster, large := embedded(t, partitions)
	large.crowd(setup{})
	smallCluster, small := embedded(t, 1)
	small.serve(subscriber, setup{})
	large.advance(5)
	small.advance(5)

	// Both dependencies commit on one partition, at the same times, and hold all the others.
	start := time.Now()
	for offset := range int64(10) {
		large.commit(0, 6+offset)
		small.commit(0, 6+offset)
		time.Sleep(500 * time.Millisecond)
	}
	many, few := trafficSince(largeCluster, start), trafficSince(smallCluster, start)
	t.Logf("%d held messages: %s; one: %s", 6*partitions, many, few)
	assert.Less(t, many.rate(), 2*few.rate())

	connections := map[string]bool{}
	for _, call := range many.calls {
		connections[call.From] = true
	}
	assert.LessOrEqual(t, len(connections), 3*len(largeCluster.Brokers))
	large.finish()
	small.finish()
}

func TestRequestsDoNotGrowWithMessages(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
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
		drain := trafficSince(cluster, start)
		t.Logf("%d messages: %s", messages, drain)
		assert.LessOrEqual(t, float64(len(drain.calls)), 5+4*drain.seconds, drain)
	})
}

func TestMaxReadsPerSecondHolds(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		const limit = 8
		cluster, p := embedded(t, 4)
		var mended atomic.Bool
		var resends atomic.Int32
		// Each resend wants a reading of its own, and partition 0 waits for a busy dependency.
		p.serve(f, setup{
			tracker:  newTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), MaxReadsPerSecond: limit}),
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
		busy := trafficSince(cluster, start)
		t.Logf("%d resends: %s", resends.Load(), busy)
		assert.LessOrEqual(t, float64(busy.byKind()["OffsetFetch"]), limit*busy.seconds+2, busy)
		assert.Greater(t, busy.readingRate(), limit/2.0, "the limit was never in reach")
		mended.Store(true)
		p.finish()
	})
}

func TestAnOldClientConfigCreatesNoTopic(t *testing.T) {
	t.Parallel()
	cluster, p := embedded(t, 1)
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Version, config.ApiVersionsRequest = sarama.V0_10_2_0, false
	s := p.serve(middleware, setup{tracker: newTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), OverwriteSaramaConfig: config})})
	p.finish()

	require.NoError(t, cluster.DeleteTopic(p.topic))
	p.shows(0, watermark.StateTopicMissing, patience)
	assert.Nil(t, cluster.TopicInfo(p.topic), s.standing(0).Detail)
}
