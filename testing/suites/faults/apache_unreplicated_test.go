//go:build apache

package faults_test

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/apache"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// The victim is the only follower of two topics. Even once it is fenced their high watermarks stand
// still, since too few replicas are in sync. One leader then dies with its records, and the other lives.
func followerIsPaused(in *incident) {
	t := in.t
	doomed := in.cluster.Brokers[(in.victim.ID+1)%3]
	survivor := in.cluster.Brokers[(in.victim.ID+2)%3]
	k := rig.Connect(t, survivor.Addr)
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Brokers: []string{survivor.Addr}, Marshaler: kafka.DefaultMarshaler{}}, nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, publisher.Close()) }()

	extractor := watermark.Stage{Topic: in.topic, Group: in.spared()}
	k.CommitEach(t, extractor.Group, extractor.Topic, 1)
	lost, kept := in.edgesOn(k, doomed), in.edgesOn(k, survivor)
	for _, graph := range []watermark.Stage{lost, kept} {
		publish(t, publisher, graph.Topic, replicatedEdges)
		k.AwaitEnd(t, graph.Topic, 0, replicatedEdges)
		k.CommitEach(t, graph.Group, graph.Topic, replicatedEdges)
	}

	require.NoError(t, in.victim.Freeze())
	defer in.mend(func(context.Context) error { return in.victim.Thaw() })
	in.awaitFencing()
	k = rig.Connect(t, survivor.Addr) // This client knows nothing of the victim.
	publish(t, publisher, lost.Topic, acknowledgedEdges-replicatedEdges)
	publish(t, publisher, kept.Topic, acknowledgedEdges-replicatedEdges)
	require.EqualValues(t, replicatedEdges, k.End(t, kept.Topic, 0), "the case is real only if consumers see less")
	tracker := rig.Tracker(t, watermark.Config{Brokers: []string{survivor.Addr}}, nil)
	forLost, forKept := awaitEdges(t, tracker, extractor, lost), awaitEdges(t, tracker, extractor, kept)
	allStay(t, append(forLost, forKept...), 2*time.Second)

	doomed.Kill()
	require.NoError(t, in.victim.Thaw())
	defer in.mend(doomed.Start)
	allPass(forLost)
	require.EqualValues(t, replicatedEdges, k.End(t, lost.Topic, 0))
	k.AwaitEnd(t, kept.Topic, 0, acknowledgedEdges)
	allStay(t, forKept, time.Second)
	k.CommitEach(t, kept.Group, kept.Topic, acknowledgedEdges)
	allPass(forKept)
}

// edgesOn returns a new group, and a new topic of one partition which the victim follows.
func (in *incident) edgesOn(k *rig.Kafka, leader *apache.Broker) watermark.Stage {
	graph := watermark.Stage{Topic: "edges-" + watermill.NewShortUUID(), Group: in.spared()}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: graph.Topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{leader.ID, in.victim.ID}}},
	}}
	reply, err := request.RequestWith(in.t.Context(), k.Client)
	require.NoError(in.t, err)
	require.NoError(in.t, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	k.AwaitEnd(in.t, graph.Topic, 0, 0)
	return graph
}

func publish(t *testing.T, publisher message.Publisher, topic string, count int) {
	t.Helper()
	for range count {
		require.NoError(t, publisher.Publish(topic, message.NewMessage(watermill.NewUUID(), nil)))
	}
}
