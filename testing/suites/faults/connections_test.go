package faults_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// neighbours are groups that share a coordinator with the pipeline's dependency. A wait on each holds offset 5.
type neighbours struct {
	groups   []string
	released sync.WaitGroup
}

func (p *pipeline) neighbours(cluster *faulty.Cluster, tracker *watermark.Tracker, count int) *neighbours {
	return p.awaitNeighbours(tracker, p.neighbourGroups(cluster, count))
}

// neighbourGroups returns new groups with the dependency's coordinator, which have committed offset 5.
func (p *pipeline) neighbourGroups(cluster *faulty.Cluster, count int) (groups []string) {
	coordinator := cluster.CoordinatorFor(p.dependency)
	for range count {
		group := p.groupWhere("neighbour", func(group string) bool { return cluster.CoordinatorFor(group) == coordinator })
		p.kafka.Commit(p.t, group, p.topic, 0, 5)
		groups = append(groups, group)
	}
	return groups
}

func (p *pipeline) awaitNeighbours(tracker *watermark.Tracker, groups []string) *neighbours {
	n := &neighbours{groups: groups}
	ctx, cancel := context.WithTimeout(p.t.Context(), 2*rig.Patience)
	p.t.Cleanup(func() {
		cancel()
		n.released.Wait()
	})
	for _, group := range n.groups {
		n.released.Go(func() {
			assert.NoError(p.t, tracker.Wait(ctx, watermark.Position{Topic: p.topic, Offset: 5}, watermark.Dependency{Topic: p.topic, Group: group}))
		})
	}
	return n
}

// finish lets every group pass, and returns when all the waits have.
func (n *neighbours) finish(p *pipeline) {
	for _, group := range n.groups {
		p.kafka.Commit(p.t, group, p.topic, 0, 6)
	}
	n.released.Wait()
}

// answerAfter delays the tracker's readings of the groups whose names have the prefix.
func answerAfter(t *testing.T, cluster *faulty.Cluster, prefix string, d time.Duration) (mend func()) {
	return rig.OnTrackerReply(cluster, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
		if strings.HasPrefix(call.Request.(*kmsg.OffsetFetchRequest).Group, prefix) {
			sleep(t, d)
		}
		return nil
	})
}

// leaveOut makes the cluster look to the tracker as if it had never had one of its brokers.
func leaveOut(cluster *faulty.Cluster, id int32) {
	rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.MetadataResponse) error {
		reply.Brokers = slices.DeleteFunc(reply.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id })
		return nil
	})
}

// Here the readings of all the groups, one after another, would take 18 times Timeout.
func TestGroupsAreReadSideBySide(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const answerTime = 150 * time.Millisecond
		cluster, p := embedded(t, 1)
		tracker := rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), Timeout: 500 * time.Millisecond})
		answerAfter(t, cluster, "", answerTime)
		others := p.neighbours(cluster, tracker, 60)
		time.Sleep(rig.Promptly)

		committed := time.Now()
		others.finish(p)
		assert.LessOrEqual(t, time.Since(committed), 2*answerTime)
	})
}

func TestARefusingBrokerIsTriedThreeTimesASecondAtMost(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 1)
		coordinator, _ := singleOut(cluster, p)
		addr := cluster.ListenAddrs()[coordinator.ID]
		// A bootstrap address is mostly another name for a broker.
		const alias = "bootstrap.invalid:9092"
		network := &faulty.Network{}
		network.Route(alias, addr)
		s := p.serve(rig.AsMiddleware, setup{tracker: trackerOn(t, network, alias)})
		p.advance(5)
		others := p.neighbours(cluster, s.tracker, 30)
		time.Sleep(time.Second)

		killed := time.Now()
		for _, b := range cluster.Brokers {
			b.Kill()
		}
		time.Sleep(6*time.Second - time.Millisecond)
		p.shows(0, watermark.StateUnreachable, rig.Promptly)
		// The broker's own address is tried every 500 ms, and its alias every 1.5 s.
		attempts := network.Attempts(addr, killed)
		assert.LessOrEqual(t, attempts, 13+4)
		assert.GreaterOrEqual(t, attempts, 6)

		for _, b := range cluster.Brokers {
			b.Revive()
		}
		back := time.Now()
		p.kafka = rig.Connect(t, cluster.ListenAddrs()...)
		p.commit(0, 10)
		others.finish(p)
		assert.LessOrEqual(t, time.Since(back), 1500*time.Millisecond, "the connections open side by side again")
		p.releasesBy(0, 9, back.Add(1500*time.Millisecond))
	})
}

func TestSlowGroupsDoNotHoldUpAnother(t *testing.T) {
	t.Parallel()
	for name, delay := range map[string]time.Duration{"they answer late": 1500 * time.Millisecond, "they never answer": rig.Patience} {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				// The tracker reads a group for which a message waits at least this often.
				const readingEvery = 40 * time.Millisecond
				cluster, p := embedded(t, 1)
				s := p.serve(rig.AsMiddleware, setup{})
				p.advance(5)
				others := p.neighbours(cluster, s.tracker, 20)
				time.Sleep(time.Second)

				mend := answerAfter(t, cluster, "neighbour", delay)
				for offset, pause := range []time.Duration{100, 900, 300, 700, 1300, 200, 1100, 500, 1700} {
					time.Sleep(pause * time.Millisecond)
					p.releasesBy(0, int64(5+offset), p.commit(0, int64(6+offset)).Add(readingEvery))
				}
				assert.Zero(t, s.failedReadings())

				newcomer := p.groupWhere("healthy", func(group string) bool {
					return cluster.CoordinatorFor(group) == cluster.CoordinatorFor(p.dependency)
				})
				assert.Zero(t, p.commitToRelease(s.tracker, newcomer), "a group that has no connection yet")
				mend()
				others.finish(p)
			})
		})
	}
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 1)
		s := p.serve(rig.AsMiddleware, setup{})
		p.advance(5)
		others := p.neighbours(cluster, s.tracker, 10)
		p.stayFresh(time.Second)

		for range 3 {
			for _, b := range cluster.Brokers {
				b.HangUp()
			}
			p.stayFresh(1500 * time.Millisecond)
		}
		assert.Zero(t, s.failedReadings())
		others.finish(p)
	})
}

func TestAGroupWithNoCoordinatorAddressHolds(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 1)
		mend := rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.FindCoordinatorResponse) error {
			reply.Host, reply.Port = "", 0
			return nil
		})
		s := p.serve(rig.AsMiddleware, setup{})
		p.holds(0, 0, watermark.StateUnreachable)
		rig.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, s.standing(0).Detail, "no coordinator") })
		mend()
		p.finish()
	})
}
