package faults_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// groupWhere returns a new group name that satisfies ok.
func (p *pipeline) groupWhere(name string, ok func(group string) bool) string {
	p.t.Helper()
	for range 200 {
		if group := p.kafka.Group(p.t, name); ok(group) {
			return group
		}
	}
	require.FailNow(p.t, "no group has the coordinator that the test needs")
	return ""
}

// singleOut returns the dependency's coordinator, and leaves it with no partition
// to lead. spared gives groups that other brokers coordinate. So a fault in that
// broker delays no consumer, and any delay is the gate's.
func singleOut(cluster *faulty.Cluster, p *pipeline) (victim *faulty.Broker, spared func() string) {
	victim = cluster.Brokers[cluster.CoordinatorFor(p.dependency)]
	for partition := range p.ends {
		require.NoError(p.t, cluster.MoveTopicPartition(p.topic, int32(partition), (victim.ID+1)%3))
	}
	return victim, func() string {
		return p.groupWhere("spared", func(group string) bool { return cluster.CoordinatorFor(group) != victim.ID })
	}
}

// without points the pipeline at all brokers but one, with a client that remembers nothing.
func (p *pipeline) without(brokers []string, victim int32) {
	p.kafka = rig.Connect(p.t, brokers[(victim+1)%3], brokers[(victim+2)%3])
}

func TestTheCoordinatorIsKilledAndItsSuccessorLoadsSlowly(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 2)
		victim, spared := singleOut(cluster, p)
		s := p.serve(f, setup{group: spared()})
		p.advance(5)

		victim.Kill()
		defer victim.Revive()
		p.holds(0, 5, watermark.StateUnreachable)

		loaded := rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.OffsetFetchResponse) error {
			reply.ErrorCode = kerr.CoordinatorLoadInProgress.Code
			return nil
		})
		cluster.MoveCoordinator(p.dependency, s.group)
		victim.Fence()
		p.without(cluster.ListenAddrs(), victim.ID)
		p.commit(0, 10)
		p.withholds(0, 5, 3*time.Second)
		p.holds(0, 5, watermark.StateUnreachable)
		assert.Contains(t, s.standing(0).Detail, "loading")

		loaded()
		p.releasesBy(0, 9, time.Now().Add(rig.Promptly))
		p.finish()
	})
}

func TestTheCoordinatorMovesAndNoBrokerLeaves(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		s := p.serve(f, setup{})
		p.advance(5)

		electing := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Group: p.dependency, Err: kerr.CoordinatorNotAvailable, Count: -1})
		cluster.MoveCoordinator(p.dependency, s.group)
		require.Eventually(t, func() bool { return electing.Hits() > 1 }, rig.Patience, rig.Tick)
		p.holds(0, 5, watermark.StateUnreachable)
		electing.Remove()
		p.releasesBy(0, 9, p.commit(0, 10).Add(rig.Promptly))
		p.finish()
	})
}

// stayFresh checks for the given time that the services' readings neither fail nor age.
func (p *pipeline) stayFresh(d time.Duration) {
	p.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(5 * rig.Tick) {
		for _, s := range p.services {
			standing := s.standing(0)
			require.Equal(p.t, watermark.StateBehind, standing.State, standing.Detail)
			require.Less(p.t, standing.ReadingAge, trackerTimeout)
		}
	}
}

// closesAtOnce checks that a tracker closes without waiting for its request to a frozen coordinator.
func closesAtOnce(t *testing.T, tracker *watermark.Tracker, topic, group string) (took time.Duration) {
	t.Helper()
	waited := make(chan error, 1)
	go func() {
		waited <- tracker.Wait(t.Context(), watermark.Position{Topic: topic, Offset: 19}, watermark.Dependency{Topic: topic, Group: group})
	}()
	time.Sleep(time.Second)
	began := time.Now()
	require.NoError(t, tracker.Close())
	assert.ErrorIs(t, <-waited, watermark.ErrClosed)
	// Its request would take a minute to time out.
	assert.Less(t, time.Since(began), rig.Patience)
	return time.Since(began)
}

// longTimeoutTracker returns a tracker whose requests would outlast any test.
func longTimeoutTracker(t *testing.T, brokers []string) *watermark.Tracker {
	return rig.WatchedTracker(t, watermark.Config{Brokers: brokers, MaxAge: time.Hour, Timeout: time.Minute})
}

func TestTheCoordinatorIsFrozen(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		victim, spared := singleOut(cluster, p)
		s := p.serve(f, setup{group: spared()})
		other := p.beside(spared())
		neighbour := other.serve(f, setup{group: spared(), tracker: s.tracker})
		doomed := longTimeoutTracker(t, p.kafka.Brokers())
		p.advance(5)
		other.advance(5)

		victim.Freeze()
		defer victim.Revive()
		assert.Zero(t, closesAtOnce(t, doomed, p.topic, p.dependency))
		other.stayFresh(4 * time.Second)
		p.holds(0, 5, watermark.StateUnreachable)

		cluster.MoveCoordinator(p.dependency, s.group, neighbour.group, other.dependency)
		victim.Fence()
		p.without(cluster.ListenAddrs(), victim.ID)
		other.kafka = p.kafka
		p.releasesBy(0, 9, p.commit(0, 10).Add(5*time.Second))
		other.releasesBy(0, 9, other.commit(0, 10).Add(rig.Promptly))
		assert.Zero(t, neighbour.failedReadings())
		p.finish()
		other.finish()
	})
}

func TestATrackerStartsWhileItsFirstBrokerIsFrozen(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 1)
		victim := cluster.Brokers[0]
		require.NoError(t, cluster.MoveTopicPartition(p.topic, 0, 1))
		p.dependency = p.groupWhere("graph", func(group string) bool { return cluster.CoordinatorFor(group) != victim.ID })
		p.commit(0, 5)

		victim.Freeze()
		defer victim.Revive()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		tracker := rig.WatchedTracker(t, watermark.Config{Brokers: cluster.ListenAddrs()})
		assert.NoError(t, tracker.Wait(ctx, watermark.Position{Topic: p.topic, Offset: 4}, watermark.Dependency{Topic: p.topic, Group: p.dependency}))
	})
}

// cutOff makes a broker go on as the tracker's coordinator, with the dependency's commits as they are now.
func cutOff(cluster *faulty.Cluster, victim *faulty.Broker, p *pipeline) {
	commits := cluster.GroupInfo(p.dependency).Commits[p.topic]
	_, portText, _ := net.SplitHostPort(cluster.ListenAddrs()[victim.ID])
	port, err := strconv.Atoi(portText)
	require.NoError(p.t, err)
	rig.OnTrackerReply(cluster, func(call faulty.Call, reply *kmsg.FindCoordinatorResponse) error {
		if call.Broker == victim.ID {
			reply.NodeID, reply.Port = victim.ID, int32(port)
		}
		return nil
	})
	rig.OnTrackerReply(cluster, func(call faulty.Call, reply *kmsg.OffsetFetchResponse) error {
		if call.Broker == victim.ID {
			stale := kmsg.OffsetFetchResponseTopic{Topic: p.topic}
			for partition, commit := range commits {
				stale.Partitions = append(stale.Partitions, kmsg.OffsetFetchResponseTopicPartition{Partition: partition, Offset: commit.Offset})
			}
			reply.ErrorCode, reply.Topics = 0, []kmsg.OffsetFetchResponseTopic{stale}
		}
		return nil
	})
}

// followsTheSuccessor checks both ways in which a cut-off coordinator misleads.
// It has 5 for the held partition, where its successor gets 10, and 20 for the
// paused one, which its successor has rewound to the next delivery.
func (p *pipeline) followsTheSuccessor(fenced time.Time, held int32, handler *pause) {
	p.t.Helper()
	p.commit(held, 10)
	committed := p.commit(handler.partition, handler.offset+1)
	deadline := fenced.Add(rig.Promptly)
	// The successor may take most of that time to accept a commit, and no reading can show one sooner.
	if floor := committed.Add(time.Second); floor.After(deadline) {
		deadline = floor
	}
	p.shows(handler.partition, watermark.StateRewound, time.Until(deadline))
	handler.resume()
	p.releasesBy(held, 5, deadline)
	p.holds(handler.partition, handler.offset+1, watermark.StateRewound)
}

func TestTheCoordinatorIsCutOffFromTheController(t *testing.T) {
	t.Parallel()
	// Brokers that have taken on the victim's load may be slower to answer than it is.
	for _, delay := range []time.Duration{0, 600 * time.Millisecond} {
		t.Run(fmt.Sprintf("the others take %s", delay), func(t *testing.T) {
			rig.InBubbles(t, func(t *testing.T, f rig.Form) { embeddedCoordinatorIsCutOff(t, f, delay) })
		})
	}
}

func embeddedCoordinatorIsCutOff(t *testing.T, f rig.Form, delay time.Duration) {
	cluster, p := embedded(t, 2)
	victim, spared := singleOut(cluster, p)
	handler := pauseAt(1, 7)
	s := p.serve(f, setup{group: spared(), handle: handler.handle})
	p.advance(5)
	p.commit(1, 20)
	handler.await(t, 1)

	othersTake := func(d time.Duration) (undo func()) {
		return rig.OnTrackerReply(cluster, func(call faulty.Call, _ *kmsg.MetadataResponse) error {
			if call.Broker != victim.ID {
				sleep(t, d)
			}
			return nil
		})
	}
	othersTake(delay)
	cutOff(cluster, victim, p)
	cluster.MoveCoordinator(p.dependency, s.group)
	p.kafka = rig.Connect(t, cluster.ListenAddrs()...)
	victim.Fence()
	p.followsTheSuccessor(time.Now().Add(delay), 0, handler)

	// A tracker that asked the old coordinator again would flap.
	p.withholds(1, 8, 3*time.Second)

	// Nor may a tracker believe it that knew no other broker to begin with.
	seeded := rig.WatchedTracker(t, watermark.Config{Brokers: cluster.ListenAddrs()[victim.ID : victim.ID+1]})
	p.serve(f, setup{tracker: seeded, group: spared()})
	p.holds(0, 10, watermark.StateBehind)

	// Nor may either believe it again when the others turn too slow to answer.
	undo := othersTake(trackerTimeout + 500*time.Millisecond)
	p.withholds(1, 8, 6*trackerTimeout)
	undo()
	p.finish()
}

func TestALeaderIsCutOffFromTheController(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		victim := cluster.Brokers[(cluster.CoordinatorFor(p.dependency)+1)%3]
		require.NoError(t, cluster.MoveTopicPartition(p.topic, 0, victim.ID))
		p.commit(0, 15)

		// Its old end makes a true commit look false, and that commit is the dependency's last.
		rig.OnTrackerReply(cluster, func(call faulty.Call, reply *kmsg.ListOffsetsResponse) error {
			if end := &reply.Topics[0].Partitions[0]; call.Broker == victim.ID {
				end.ErrorCode, end.Offset = 0, 10
			}
			return nil
		})
		p.serve(f, setup{group: p.groupWhere("spared", func(group string) bool { return cluster.CoordinatorFor(group) != victim.ID })})
		p.holds(0, 0, watermark.StateBeyondEnd)

		require.NoError(t, cluster.MoveTopicPartition(p.topic, 0, (victim.ID+1)%3))
		victim.Fence()
		p.releasesBy(0, 0, time.Now().Add(rig.Promptly))
		p.holds(0, 15, watermark.StateBehind)
		p.finish()
	})
}

func TestTheWholeClusterRestarts(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 3)
		p.serve(f, setup{})
		p.advance(5)

		for _, b := range cluster.Brokers {
			b.Kill()
		}
		p.shows(0, watermark.StateUnreachable, rig.Promptly)
		time.Sleep(6 * time.Second) // Beyond MaxAge, and beyond the consumer's heartbeat.
		cluster.MoveCoordinator(p.dependency)
		cluster.ShufflePartitionLeaders()
		for _, b := range cluster.Brokers {
			b.Revive()
		}

		p.kafka = rig.Connect(t, cluster.ListenAddrs()...)
		p.produceAll(5)
		p.finish()
	})
}
