//go:build apache

package faults_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/apache"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// The cases share one cluster, and each leaves it whole. Each has both forms at once.
// How soon the gate acts in each is tested on fake time, in coordinator_test.go.
func TestApacheWithThreeBrokers(t *testing.T) {
	cluster := rig.StartApache(t, apache.Config{Brokers: 3, Properties: map[string]string{
		"broker.session.timeout.ms":    "6000",
		"broker.heartbeat.interval.ms": "500",
	}})
	for _, c := range []struct {
		name string
		run  func(*incident)
	}{
		{"a leader moves after a replicated write", leaderMovesAfterAWrite},
		{"the coordinator is cut off from the controller", coordinatorIsCutOff},
		{"the coordinator is frozen", coordinatorIsFrozen},
		{"the coordinator is killed", coordinatorIsKilled},
		{"a follower is paused, and a leader dies with what only it has", followerIsPaused},
		{"the whole cluster restarts", clusterRestarts},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(newIncident(t, cluster)) })
	}
}

// incident is a pipeline whose dependency's coordinator is the victim. The victim
// also leads partition 2, and other brokers lead partitions 0 and 1.
type incident struct {
	*pipeline

	cluster *apache.Cluster
	victim  *apache.Broker
	admin   *kadm.Client
}

func newIncident(t *testing.T, cluster *apache.Cluster) *incident {
	in := &incident{cluster: cluster, admin: rig.NewOperator(t, cluster.Addrs()).Admin}
	// Earlier faults have moved every coordinator off their victims.
	_, err := in.admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, nil)
	require.NoError(t, err)

	in.pipeline = newPipeline(t, rig.Connect(t, cluster.Addrs()...), 3)
	in.produceAll(20)
	topics, err := in.admin.ListTopics(t.Context(), in.topic)
	require.NoError(t, err)
	partitions := topics[in.topic].Partitions
	in.victim = cluster.Brokers[partitions[2].Leader]
	require.NotContains(t, []int32{partitions[0].Leader, partitions[1].Leader}, in.victim.ID)
	in.dependency = in.groupWhere("graph", in.onVictim)
	return in
}

func (in *incident) onVictim(group string) bool {
	found := in.admin.FindGroupCoordinators(in.t.Context(), group)[group]
	require.NoError(in.t, found.Err)
	return found.NodeID == in.victim.ID
}

// spared returns a group that another broker coordinates.
func (in *incident) spared() string {
	return in.groupWhere("spared", func(group string) bool { return !in.onVictim(group) })
}

// serveBoth starts both forms, in groups that the victim doesn't coordinate, so that any delay is the gate's.
func (in *incident) serveBoth(with setup) {
	for _, f := range []rig.Form{rig.AsMiddleware, rig.AsSubscriber} {
		with.group = in.spared()
		in.serve(f, with)
	}
}

// awaitFencing returns the time by which both other brokers had stopped listing
// the victim. From then on the pipeline commits through them.
func (in *incident) awaitFencing() time.Time {
	for _, survivor := range in.cluster.Brokers {
		if survivor == in.victim {
			continue
		}
		client := rig.NewOperator(in.t, []string{survivor.Addr}).Client
		rig.Insist(in.t, func(ctx context.Context) error {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{}
			reply, err := request.RequestWith(ctx, client.SeedBrokers()[0])
			if err == nil && slices.ContainsFunc(reply.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == in.victim.ID }) {
				err = errors.New("the victim is still listed")
			}
			return err
		})
	}
	fenced := time.Now()
	in.without(in.cluster.Addrs(), in.victim.ID)
	return fenced
}

// mend undoes a fault, and waits until the cluster is whole.
func (in *incident) mend(undo func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	require.NoError(in.t, undo(ctx))
	require.NoError(in.t, in.cluster.Ready(ctx))
}

func coordinatorIsCutOff(in *incident) {
	t := in.t
	handler := pauseAt(1, 7)
	in.serveBoth(setup{handle: handler.handle})
	in.advance(5)
	in.commit(1, 20)
	handler.await(t, 2)

	require.NoError(t, in.victim.Isolate())
	func() {
		defer in.mend(func(context.Context) error { return in.victim.Heal() })
		in.followsTheSuccessor(in.awaitFencing(), 0, handler)
		in.withholds(1, 8, 3*time.Second)

		// The case is real only if the old coordinator still gives the old offset.
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Groups = []kmsg.OffsetFetchRequestGroup{{
			Group: in.dependency, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: in.topic, Partitions: []int32{1}}},
		}}
		reply, err := request.RequestWith(t.Context(), rig.NewOperator(t, []string{in.victim.Addr}).Client.SeedBrokers()[0])
		require.NoError(t, err)
		require.NoError(t, kerr.ErrorForCode(reply.Groups[0].ErrorCode))
		assert.EqualValues(t, 20, reply.Groups[0].Topics[0].Partitions[0].Offset)
	}()
	in.finish()
}

func coordinatorIsFrozen(in *incident) {
	t := in.t
	in.serveBoth(setup{})
	other := in.beside(in.spared())
	other.serve(rig.AsMiddleware, setup{group: in.spared(), tracker: in.services[0].tracker})
	doomed := longTimeoutTracker(t, in.kafka.Brokers())
	in.advance(5)
	other.advance(5)

	require.NoError(t, in.victim.Freeze())
	func() {
		defer in.mend(func(context.Context) error { return in.victim.Thaw() })
		closesAtOnce(t, doomed, in.topic, in.dependency)
		in.holds(0, 5, watermark.StateUnreachable)
		other.holds(0, 5, watermark.StateBehind)

		in.awaitFencing()
		other.kafka = in.kafka
		in.advance(10)
		other.advance(10)
	}()
	in.finish()
	other.finish()
}

func coordinatorIsKilled(in *incident) {
	in.serveBoth(setup{})
	// These lose their own coordinator too, with messages held.
	hit := in.beside(in.groupWhere("graph", in.onVictim))
	hit.serve(rig.AsMiddleware, setup{group: in.groupWhere("hit", in.onVictim)})
	hit.serve(rig.AsSubscriber, setup{group: in.groupWhere("hit", in.onVictim)})
	in.advance(5)
	hit.advance(5)

	in.victim.Kill()
	defer in.mend(in.victim.Start)
	in.shows(0, watermark.StateUnreachable, rig.Patience)
	in.awaitFencing()
	in.advance(10)
	in.produceAll(5)
	in.finish()
	hit.kafka = in.kafka
	hit.finish()
}

func clusterRestarts(in *incident) {
	if testing.Short() {
		in.t.Skip("this starts four more JVMs, and TestTheWholeClusterRestarts shows it on the embedded broker")
	}
	in.serveBoth(setup{})
	in.advance(5)

	require.NoError(in.t, in.cluster.Stop(in.t.Context()))
	in.shows(0, watermark.StateUnreachable, rig.Patience)
	in.mend(in.cluster.Restart)
	in.kafka = rig.Connect(in.t, in.cluster.Addrs()...) // The test's own connections have gone too.
	in.shows(0, watermark.StateBehind, rig.Patience)
	in.produceAll(5)
	in.finish()
}
