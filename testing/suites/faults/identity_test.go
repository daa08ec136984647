package faults_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// trackerOn returns a tracker with a network of its own.
func trackerOn(t *testing.T, network *faulty.Network, brokers ...string) *watermark.Tracker {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = network
	return rig.WatchedTracker(t, watermark.Config{Brokers: brokers, OverwriteSaramaConfig: config})
}

// mirror returns another cluster with the pipeline's topic, on which the dependency
// is at the end. Its brokers give the ID, which may be nil, and answer for any group.
func (p *pipeline) mirror(id *string) *faulty.Cluster {
	mirror := faulty.Start(p.t, nil, kfake.SeedTopics(1, p.topic))
	rig.Connect(p.t, mirror.ListenAddrs()...).Produce(p.t, p.topic, 0, int(p.ends[0]))
	rig.OnTrackerReply(mirror, func(_ faulty.Call, reply *kmsg.MetadataResponse) error {
		reply.ClusterID = id
		return nil
	})
	rig.OnTrackerReply(mirror, func(_ faulty.Call, reply *kmsg.OffsetFetchResponse) error {
		commit := kmsg.OffsetFetchResponseTopicPartition{Offset: p.ends[0]}
		reply.ErrorCode = 0
		reply.Topics = []kmsg.OffsetFetchResponseTopic{{Topic: p.topic, Partitions: []kmsg.OffsetFetchResponseTopicPartition{commit}}}
		return nil
	})
	return mirror
}

func TestEveryAddressPassesToAnotherCluster(t *testing.T) {
	t.Parallel()
	for detail, id := range map[string]*string{"mirror": new("mirror"), "no cluster ID": nil} {
		t.Run(detail, func(t *testing.T) {
			rig.InBubbles(t, func(t *testing.T, f rig.Form) {
				cluster, p := embedded(t, 1)
				mirror, network := p.mirror(id), &faulty.Network{}
				s := p.serve(f, setup{tracker: trackerOn(t, network, p.kafka.Brokers()...)})
				ours := s.tracker.ClusterID()
				require.NotEmpty(t, ours)
				p.advance(5)

				for i, addr := range cluster.ListenAddrs() {
					network.Route(addr, mirror.ListenAddrs()[i])
				}
				p.withholds(0, 5, rig.Promptly)
				p.holds(0, 5, watermark.StateWrongCluster)
				assert.Contains(t, s.standing(0).Detail, detail)
				assert.Contains(t, s.standing(0).Detail, ours)
				assert.Equal(t, ours, s.tracker.ClusterID())
				assert.Zero(t, rig.TrafficSince(mirror, time.Time{}).ByKind()["OffsetFetch"])

				for _, addr := range cluster.ListenAddrs() {
					network.Route(addr, addr)
				}
				p.holds(0, 5, watermark.StateBehind)
				p.finish()
			})
		})
	}
}

func TestTheCoordinatorsAddressPassesToAnotherCluster(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		victim, spared := singleOut(cluster, p)
		mirror, network := p.mirror(new("mirror")), &faulty.Network{}
		s := p.serve(f, setup{group: spared(), tracker: trackerOn(t, network, p.kafka.Brokers()...)})
		other := p.beside(spared())
		other.serve(f, setup{group: spared(), tracker: s.tracker})
		p.advance(5)

		network.Route(cluster.ListenAddrs()[victim.ID], mirror.ListenAddrs()[victim.ID])
		p.withholds(0, 5, rig.Promptly)
		p.holds(0, 5, watermark.StateWrongCluster)
		other.finish()

		cluster.MoveCoordinator(p.dependency, s.group)
		p.holds(0, 5, watermark.StateBehind)
		p.finish()
	})
}

func TestAClusterWithNoIDWorksAndTheFirstIDIsPinned(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 1)
		var id atomic.Pointer[string]
		rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.MetadataResponse) error {
			reply.ClusterID = id.Load()
			return nil
		})
		s := p.serve(rig.AsMiddleware, setup{})
		p.advance(5)
		assert.Empty(t, s.tracker.ClusterID())

		id.Store(new("upgraded"))
		require.Eventually(t, func() bool { return s.tracker.ClusterID() == "upgraded" }, rig.Patience, rig.Tick)
		p.advance(10)

		// A proxy changes what lies behind it, and keeps the connections.
		id.Store(new("mirror"))
		p.holds(0, 10, watermark.StateWrongCluster)
		id.Store(new("upgraded"))
		p.finish()
	})
}

// A Redpanda from before mid-2023 gives this in place of its ID until it has one.
func TestAClusterThatIsInitializingHasNoID(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 1)
		var id atomic.Pointer[string]
		id.Store(new("redpanda.initializing"))
		rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.MetadataResponse) error {
			reply.ClusterID = id.Load()
			return nil
		})
		tracker := rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers()})
		s := p.serve(rig.AsSubscriber, setup{tracker: tracker})
		p.advance(5)
		assert.Empty(t, tracker.ClusterID())

		id.Store(new("redpanda.5f1c"))
		p.stayFresh(5 * time.Second)
		assert.Equal(t, "redpanda.5f1c", tracker.ClusterID())
		assert.Zero(t, s.failedReadings())
		p.finish()
	})
}
