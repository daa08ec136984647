package faults_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/headgate/headgate/watermark"
)

func TestCatchUpNeedsDescribeAndReadOnlyBehindAMarker(t *testing.T) {
	t.Parallel()
	_, cluster, _ := embeddedSecured(t)
	catchUpRights(t, cluster)
}

// catchUpRights starts with no rights, and grants each once an error has asked for it.
func catchUpRights(t *testing.T, cluster secured) {
	tracker := newTracker(t, cluster.trackerConfig())
	// Partition 0 has records, partition 1 has had them deleted, and partition 2 never had any.
	d := watermark.Dependency{Topic: cluster.Topic(t, 3), Group: cluster.Group(t, "graph")}
	cluster.Produce(t, d.Topic, 0, 5)
	cluster.Commit(t, d.Group, d.Topic, 0, 4)
	cluster.Produce(t, d.Topic, 1, 2)
	deleted, err := cluster.DeleteRecords(t.Context(), kadm.OffsetsList{{Topic: d.Topic, Partition: 1, At: 2}}.Offsets())
	require.NoError(t, err)
	require.NoError(t, deleted.Error())

	catchUp := func(ctx context.Context) error { return tracker.CatchUp(ctx, d) }
	asksFor := func(right string) {
		t.Helper()
		for deadline := time.Now().Add(patience); ; {
			call := inBackground(t, catchUp)
			call.staysFor(time.Second)
			err := call.giveUp()
			if strings.Contains(err.Error(), right) {
				return
			}
			require.True(t, time.Now().Before(deadline), "the error doesn't ask for %s: %v", right, err)
		}
	}

	asksFor(`Describe on topic "` + d.Topic)
	cluster.grant(t, describeRight().Topics(d.Topic))
	asksFor(`Describe on group "` + d.Group)
	cluster.grant(t, describeRight().Groups(d.Group))
	call := inBackground(t, catchUp)
	call.staysFor(time.Second)
	cluster.Commit(t, d.Group, d.Topic, 0, 5)
	call.passes()

	producer := newAdmin(t, cluster.Brokers(), kgo.TransactionalID(d.Group), kgo.DialTLSConfig(cluster.trust),
		kgo.SASL(plain.Auth{User: operator, Pass: password}.AsMechanism()))
	require.NoError(t, producer.client.BeginTransaction())
	producer.Produce(t, d.Topic, 0, 1)
	require.NoError(t, producer.client.EndTransaction(t.Context(), kgo.TryCommit))
	// Apache Kafka writes the marker after it has answered.
	require.Eventually(t, func() bool {
		ends, _ := cluster.ListEndOffsets(t.Context(), d.Topic)
		return ends[d.Topic][0].Offset == 7
	}, patience, tick)
	cluster.Commit(t, d.Group, d.Topic, 0, 6)
	asksFor(`Read on topic "` + d.Topic)
	cluster.grant(t, describeRight().Operations(kadm.OpRead).Topics(d.Topic))
	inBackground(t, catchUp).passes()
}
