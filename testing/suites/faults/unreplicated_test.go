package faults_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// In these tests the leader of edges has acknowledged more records than its followers have, as acks=1 allows.
const replicatedEdges, acknowledgedEdges = 5, 8

// awaitEdges starts a call of each kind that must wait for all the edges: CatchUp, Then and Origin.
// The extractor has committed the one payment, and the graph the replicated edges.
func awaitEdges(t *testing.T, tracker *watermark.Tracker, extractor, graph watermark.Stage) []*rig.Call {
	payment := watermark.Position{Topic: extractor.Topic}
	then := watermark.Dependency{Topic: extractor.Topic, Group: extractor.Group, Then: []watermark.Stage{graph}}
	origin := watermark.Dependency{Topic: extractor.Topic, Origin: graph.Topic, Group: graph.Group}
	return []*rig.Call{
		rig.Go(t, func(ctx context.Context) error {
			return tracker.CatchUp(ctx, watermark.Dependency{Topic: graph.Topic, Group: graph.Group})
		}),
		rig.Go(t, func(ctx context.Context) error { return tracker.Wait(ctx, payment, then) }),
		rig.Go(t, func(ctx context.Context) error { return tracker.Wait(ctx, payment, origin) }),
	}
}

func allStay(t *testing.T, calls []*rig.Call, d time.Duration) {
	t.Helper()
	time.Sleep(d)
	for i, call := range calls {
		assert.False(t, call.HasEnded(), "call %d returned, and should have been held", i)
	}
}

func allPass(calls []*rig.Call) {
	for _, call := range calls {
		call.Passes()
	}
}

// lagging is an embedded cluster that shows the tracker a high watermark and a log end of the test's choosing.
type lagging struct {
	*rig.Kafka

	extractor, graph      watermark.Stage
	highWatermark, logEnd atomic.Int64
}

func newLagging(t *testing.T) *lagging {
	k := &lagging{Kafka: rig.NewFaulty(t)}
	k.extractor = watermark.Stage{Topic: k.TopicWith(t, 1), Group: k.Group(t, "extractor")}
	k.graph = watermark.Stage{Topic: k.TopicWith(t, acknowledgedEdges), Group: k.Group(t, "graph")}
	k.CommitEach(t, k.extractor.Group, k.extractor.Topic, 1)
	k.CommitEach(t, k.graph.Group, k.graph.Topic, replicatedEdges)
	k.highWatermark.Store(replicatedEdges)
	k.logEnd.Store(acknowledgedEdges)

	k.onEnd(func(replicaID int32, end *kmsg.ListOffsetsResponseTopicPartition) {
		if replicaID == -1 {
			end.Offset = min(end.Offset, k.highWatermark.Load())
		}
		end.Offset = min(end.Offset, k.logEnd.Load())
	})
	rig.OnTrackerReply(k.Faulty, func(_ faulty.Call, reply *kmsg.FetchResponse) error {
		if end := k.highWatermark.Load(); end == replicatedEdges {
			fetched := &reply.Topics[0].Partitions[0]
			fetched.HighWatermark = end
			fetched.LastStableOffset = end
			fetched.RecordBatches = []byte{}
		}
		return nil
	})
	return k
}

// onEnd lets edit change each answer to the tracker's ListOffsets on edges.
func (k *lagging) onEnd(edit func(replicaID int32, end *kmsg.ListOffsetsResponseTopicPartition)) {
	rig.OnTrackerReply(k.Faulty, func(call faulty.Call, reply *kmsg.ListOffsetsResponse) error {
		for _, topic := range reply.Topics {
			if topic.Topic == k.graph.Topic {
				edit(call.Request.(*kmsg.ListOffsetsRequest).ReplicaID, &topic.Partitions[0])
			}
		}
		return nil
	})
}

func (k *lagging) await(t *testing.T) []*rig.Call {
	return awaitEdges(t, rig.WatchedTracker(t, watermark.Config{Brokers: k.Brokers()}), k.extractor, k.graph)
}

func TestRecordsAboveTheHighWatermarkHold(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		k := newLagging(t)
		calls := k.await(t)
		allStay(t, calls, 5*time.Second)
		k.highWatermark.Store(acknowledgedEdges)
		allStay(t, calls, 2*time.Second)
		k.CommitEach(t, k.graph.Group, k.graph.Topic, acknowledgedEdges)
		allPass(calls)
	})
}

func TestAHoldForUnreplicatedRecordsSaysSo(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		calls := newLagging(t).await(t)
		allStay(t, calls, 5*time.Second)
		for _, call := range calls {
			assert.ErrorContains(t, call.GiveUp(), "its followers have yet to copy")
		}
	})
}

func TestTargetsGoWhenANewLeaderCutsTheLogBack(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		k := newLagging(t)
		calls := k.await(t)
		allStay(t, calls, 5*time.Second)
		k.logEnd.Store(replicatedEdges)
		cutAt := time.Now()
		allPass(calls)
		assert.Less(t, time.Since(cutAt), rig.Promptly)
	})
}

func TestABrokerThatRefusesTheLogEndGivesTargetsAtItsHighWatermark(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		k := newLagging(t)
		k.highWatermark.Store(acknowledgedEdges)
		k.onEnd(func(replicaID int32, end *kmsg.ListOffsetsResponseTopicPartition) {
			if replicaID != -1 {
				end.ErrorCode = kerr.InvalidRequest.Code
			}
		})
		calls := k.await(t)
		allStay(t, calls, 2*time.Second)
		k.CommitEach(t, k.graph.Group, k.graph.Topic, acknowledgedEdges)
		allPass(calls)
	})
}
