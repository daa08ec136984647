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

// mostConnections is the promise for one broker.
const mostConnections = 6

// neighbours are groups that share a coordinator with the pipeline's dependency. A wait on each holds offset 5.
type neighbours struct {
	groups   []string
	released sync.WaitGroup
}

func (p *pipeline) neighbours(cluster *faulty.Cluster, tracker *watermark.Tracker, count int) *neighbours {
	n, coordinator := &neighbours{}, cluster.CoordinatorFor(p.dependency)
	for range count {
		group := p.groupWhere("neighbour", func(group string) bool { return cluster.CoordinatorFor(group) == coordinator })
		p.kafka.Commit(p.t, group, p.topic, 0, 5)
		n.groups = append(n.groups, group)
	}
	ctx, cancel := context.WithTimeout(p.t.Context(), rig.Patience)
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
		request := call.Request.(*kmsg.OffsetFetchRequest)
		if strings.HasPrefix(request.Group, prefix) ||
			slices.ContainsFunc(request.Groups, func(g kmsg.OffsetFetchRequestGroup) bool { return strings.HasPrefix(g.Group, prefix) }) {
			sleep(t, d)
		}
		return nil
	})
}

// It isn't parallel, since it keeps six connections and a core busy.
func TestTwoHundredGroupsShareSixConnections(t *testing.T) {
	cluster, p := embedded(t, 1)
	coordinator, _ := singleOut(cluster, p)
	answerAfter(t, cluster, "", 10*time.Millisecond)
	network := &faulty.Network{}
	s := p.serve(rig.AsMiddleware, setup{tracker: trackerOn(t, network, p.kafka.Brokers()...)})
	p.advance(5)
	others := p.neighbours(cluster, s.tracker, 200)

	for offset := range int64(3) {
		time.Sleep(500 * time.Millisecond)
		p.releasesBy(0, 5+offset, p.commit(0, 6+offset).Add(rig.Promptly))
	}
	assert.Zero(t, s.failedReadings())
	others.finish(p)
	p.finish()
	assert.LessOrEqual(t, network.MostOpen(cluster.ListenAddrs()[coordinator.ID]), mostConnections)
}

// Here a round of all the groups takes longer than Timeout.
func TestMoreReadingsThanTheConnectionsCarryStillRelease(t *testing.T) {
	t.Parallel()
	cluster, p := embedded(t, 1)
	tracker := rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), Timeout: 500 * time.Millisecond})
	answerAfter(t, cluster, "", 150*time.Millisecond)
	others := p.neighbours(cluster, tracker, 60)
	time.Sleep(rig.Promptly)
	others.finish(p)
}

func TestARefusingBrokerIsTriedThreeTimesASecondAtMost(t *testing.T) {
	t.Parallel()
	cluster, p := embedded(t, 1)
	coordinator, _ := singleOut(cluster, p)
	addr, network := cluster.ListenAddrs()[coordinator.ID], &faulty.Network{}
	// A bootstrap address is mostly another name for a broker.
	const alias = "bootstrap.invalid:9092"
	network.Route(alias, addr)
	s := p.serve(rig.AsMiddleware, setup{tracker: trackerOn(t, network, alias)})
	p.advance(5)
	others := p.neighbours(cluster, s.tracker, 30)

	for _, b := range cluster.Brokers {
		b.Kill()
	}
	p.shows(0, watermark.StateUnreachable, rig.Patience)
	start := time.Now()
	time.Sleep(5 * time.Second)
	attempts := network.Attempts(addr, start)
	assert.LessOrEqual(t, float64(attempts), 3*time.Since(start).Seconds())
	assert.Positive(t, attempts)

	// The limit on connections is for each address, since the tracker can't tell whose alias this is.
	network.Route(alias, cluster.ListenAddrs()[(coordinator.ID+1)%3])
	for _, b := range cluster.Brokers {
		b.Revive()
	}
	back := time.Now()
	p.kafka = rig.Connect(t, cluster.ListenAddrs()...)
	p.commit(0, 10)
	p.releasesBy(0, 9, back.Add(3*time.Second))
	others.finish(p)
	assert.LessOrEqual(t, network.MostOpen(addr), mostConnections)
}

func TestSlowGroupsDoNotHoldUpAnother(t *testing.T) {
	t.Parallel()
	for name, delay := range map[string]time.Duration{"they answer late": 1500 * time.Millisecond, "they never answer": rig.Patience} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, p := embedded(t, 1)
			coordinator, _ := singleOut(cluster, p)
			network := &faulty.Network{}
			s := p.serve(rig.AsMiddleware, setup{tracker: trackerOn(t, network, p.kafka.Brokers()...)})
			p.advance(5)
			mend := answerAfter(t, cluster, "neighbour", delay)
			others := p.neighbours(cluster, s.tracker, mostConnections+2)
			time.Sleep(3 * trackerTimeout) // Each is found to be slow by one reading.

			failed := s.failedReadings()
			for offset := range int64(6) {
				p.releasesBy(0, 5+offset, p.commit(0, 6+offset).Add(rig.Promptly))
				time.Sleep(500 * time.Millisecond)
			}
			assert.Equal(t, failed, s.failedReadings())
			mend()
			others.finish(p)
			assert.LessOrEqual(t, network.MostOpen(cluster.ListenAddrs()[coordinator.ID]), mostConnections)
		})
	}
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	cluster, p := embedded(t, 1)
	s := p.serve(rig.AsMiddleware, setup{})
	p.advance(5)
	// A burst leaves spare connections, which are all closed too.
	mend := answerAfter(t, cluster, "neighbour", 50*time.Millisecond)
	p.neighbours(cluster, s.tracker, 10).finish(p)
	mend()
	p.stayFresh(time.Second) // One that is still being opened isn't idle.

	for range 3 {
		for _, b := range cluster.Brokers {
			b.HangUp()
		}
		p.stayFresh(1500 * time.Millisecond)
	}
	assert.Zero(t, s.failedReadings())
}

func TestAGroupWithNoCoordinatorAddressHolds(t *testing.T) {
	t.Parallel()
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
}
