package faults_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// An old end would make the target too low, and release a message whose edges graph has not read.
// The fencing comes between two of the tracker's questions about the cluster, after each broker's turn.
func TestADerivedTopicsLeaderIsCutOffFromTheController(t *testing.T) {
	t.Parallel()
	for last := range int32(3) {
		t.Run(fmt.Sprintf("after the turn of broker %d", last), func(t *testing.T) {
			rig.InBubbles(t, func(t *testing.T, f rig.Form) { derivedLeaderIsCutOff(t, f, last) })
		})
	}
}

func derivedLeaderIsCutOff(t *testing.T, f rig.Form, last int32) {
	cluster, p := embedded(t, 1)
	victim, successor := cluster.Brokers[0], int32(1)
	spared := func(group string) bool { return cluster.CoordinatorFor(group) != victim.ID }
	p.dependency = p.groupWhere("extractor", spared)
	graph := watermark.Stage{Topic: p.kafka.Topic(t, 1), Group: p.groupWhere("graph", spared)}
	require.NoError(t, cluster.MoveTopicPartition(p.topic, 0, successor))
	require.NoError(t, cluster.MoveTopicPartition(graph.Topic, 0, successor))

	var fenced atomic.Bool
	rig.OnTrackerReply(cluster, func(call faulty.Call, reply *kmsg.MetadataResponse) error {
		for _, topic := range reply.Topics {
			if *topic.Topic == graph.Topic && (call.Broker == victim.ID || !fenced.Load()) {
				topic.Partitions[0].Leader = victim.ID
			}
		}
		return nil
	})
	rig.OnTrackerReply(cluster, func(call faulty.Call, reply *kmsg.ListOffsetsResponse) error {
		if end := &reply.Topics[0].Partitions[0]; call.Broker == victim.ID {
			end.ErrorCode, end.Offset = 0, 5
		}
		return nil
	})

	p.kafka.Produce(t, graph.Topic, 0, 5)
	p.kafka.Commit(t, graph.Group, graph.Topic, 0, 5)
	s := p.serve(f, setup{group: p.groupWhere("spared", spared), then: []watermark.Stage{graph}})
	p.advance(5)

	p.kafka.Produce(t, graph.Topic, 0, 5)
	require.Eventually(t, func() bool {
		surveys := slices.DeleteFunc(cluster.Calls(rig.TrackerID), func(call faulty.Call) bool { return call.Request.Key() != kmsg.Metadata.Int16() })
		latest := surveys[len(surveys)-1]
		return latest.Broker == last && time.Since(latest.At) > 50*time.Millisecond
	}, rig.Patience, rig.Tick)
	fenced.Store(true)
	victim.Fence()
	p.kafka.Commit(t, p.dependency, p.topic, 0, 10)

	p.withholds(0, 5, rig.Promptly)
	p.holds(0, 5, watermark.StateBehind)
	assert.Equal(t, graph, s.standing(0).Stage)
	assert.EqualValues(t, 10, s.standing(0).Needed)

	p.done[0].Store(10)
	p.kafka.Commit(t, graph.Group, graph.Topic, 0, 10)
	p.holds(0, 10, watermark.StateBehind)
	p.finish()
}
