//go:build apache

package faults_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// The dependency stays one record short of a write with acks=all. A new leader's
// high watermark can trail the old one's for a moment, so each replica takes the
// lead in turn, between a write and the call of CatchUp.
func leaderMovesAfterAWrite(in *incident) {
	t := in.t
	k := rig.Connect(t, in.cluster.Addrs()...)
	tracker := rig.WatchedTracker(t, watermark.Config{Brokers: k.Brokers()})
	topic := k.TopicWith(t, 20, 20, 20)
	group := k.Group(t, "graph")
	end := int64(20)
	k.CommitEach(t, group, topic, end, end, end)
	readOwnWrite := func(afterWrite func()) {
		k.Write(t, &kgo.Record{Topic: topic})
		end++
		afterWrite()
		call := rig.Go(t, func(ctx context.Context) error {
			return tracker.CatchUp(ctx, watermark.Dependency{Topic: topic, Group: group})
		})
		call.StaysFor(150 * time.Millisecond)
		k.Commit(t, group, topic, 0, end)
		call.Passes()
	}

	topics, err := k.Admin.ListTopics(t.Context(), topic)
	require.NoError(t, err)
	replicas := topics[topic].Partitions[0].Replicas
	require.Len(t, replicas, 3)
	for range len(replicas) {
		readOwnWrite(func() {})
		replicas = slices.Concat(replicas[1:], replicas[:1])
		var assignment kadm.AlterPartitionAssignmentsReq
		assignment.Assign(topic, 0, replicas)
		assigned, err := k.Admin.AlterPartitionAssignments(t.Context(), assignment)
		require.NoError(t, errors.Join(err, assigned.Error()))
		readOwnWrite(func() {
			rig.Insist(t, func(ctx context.Context) error {
				elected, err := k.Admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {0: {}}})
				return errors.Join(err, elected[topic][0].Err)
			})
		})
	}
}
