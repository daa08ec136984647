//go:build apache

package faults_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/headgate/headgate/watermark"
)

// catchUpCoversAReplicatedWrite keeps the dependency one record short of a write
// with acks=all. A new leader's high watermark can trail the old one's for a
// moment, so each replica takes the lead in turn, between a write and the call.
func catchUpCoversAReplicatedWrite(in *incident) {
	t := in.t
	tracker := newTracker(t, watermark.Config{Brokers: in.kafka.Brokers()})
	for partition, end := range in.ends {
		in.commit(int32(partition), end)
	}
	readOwnWrite := func(afterWrite func()) {
		in.admin.Produce(t, in.topic, 0, 1)
		in.ends[0]++
		afterWrite()
		call := inBackground(t, func(ctx context.Context) error {
			return tracker.CatchUp(ctx, watermark.Dependency{Topic: in.topic, Group: in.dependency})
		})
		call.staysFor(150 * time.Millisecond)
		in.commit(0, in.ends[0])
		call.passes()
	}

	topics, err := in.admin.ListTopics(t.Context(), in.topic)
	require.NoError(t, err)
	replicas := topics[in.topic].Partitions[0].Replicas
	require.Len(t, replicas, 3)
	for range len(replicas) {
		readOwnWrite(func() {})
		replicas = slices.Concat(replicas[1:], replicas[:1])
		var assignment kadm.AlterPartitionAssignmentsReq
		assignment.Assign(in.topic, 0, replicas)
		assigned, err := in.admin.AlterPartitionAssignments(t.Context(), assignment)
		require.NoError(t, errors.Join(err, assigned.Error()))
		readOwnWrite(func() {
			insist(t, func(ctx context.Context) error {
				elected, err := in.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{in.topic: {0: {}}})
				return errors.Join(err, elected[in.topic][0].Err)
			})
		})
	}
}
