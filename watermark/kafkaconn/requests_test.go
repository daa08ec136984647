package kafkaconn_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

func TestEndsAndOldestGiveTheLogsBounds(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	var below kadm.Offsets
	below.AddOffset(payments, 0, 2, -1)
	broker.Produce(t, payments, 3)
	_, err := kadm.NewClient(broker.Client(t)).DeleteRecords(t.Context(), below)
	require.NoError(t, err)

	client := connect(t, broker, nil)
	assert.Equal(t, []kafkaconn.Offset{{Offset: 3}}, client.OffsetsFrom(t.Context(), 0, kafkaconn.End, firstPartition)[payments])
	assert.Equal(t, []kafkaconn.Offset{{Offset: 2}}, client.OffsetsFrom(t.Context(), 0, kafkaconn.Oldest, firstPartition)[payments])
	assert.ErrorContains(t, client.OffsetsFrom(t.Context(), -1, kafkaconn.Oldest, firstPartition)[payments][0].Err, "no leader")
}

func TestAnImpossibleNameFailsAlone(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	broker.Produce(t, payments, 3)
	client := connect(t, broker, nil)
	for _, name := range []string{"", strings.Repeat("x", 250), strings.Repeat("x", 40_000)} {
		fails := func(err error) {
			t.Helper()
			require.ErrorContains(t, err, "Kafka allows 1 to 249")
			assert.ErrorIs(t, err, kafkaconn.ErrNoTopic)
			assert.Less(t, len(err.Error()), 500)
		}
		metadata, err := client.Metadata(t.Context(), name, payments)
		require.NoError(t, err)
		assert.NoError(t, metadata.Topics[payments].Err)
		fails(metadata.Topics[name].Err)

		both := map[string][]int32{name: {0}, payments: {0}}
		commits, _, err := client.Commits(t.Context(), "graph", both)
		require.NoError(t, err)
		assert.Equal(t, []kafkaconn.Offset{{Offset: kafkaconn.NoCommit}}, commits[payments])
		fails(commits[name][0].Err)

		ends := client.OffsetsFrom(t.Context(), 0, kafkaconn.End, both)
		assert.Equal(t, []kafkaconn.Offset{{Offset: 3}}, ends[payments])
		fails(ends[name][0].Err)
	}

	_, _, err := client.Commits(t.Context(), strings.Repeat("x", 40_000), firstPartition)
	assert.ErrorContains(t, err, "too long")
}

func TestCommitsAreMatchedToPartitionsInAnyOrder(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	type partitions = []kmsg.OffsetFetchResponseTopicPartition
	faulty.Answer(broker, func(*kmsg.OffsetFetchRequest) kmsg.Response {
		return &kmsg.OffsetFetchResponse{Topics: []kmsg.OffsetFetchResponseTopic{
			{Topic: "other", Partitions: partitions{{Partition: 3, Offset: 1}}},
			{Topic: payments, Partitions: partitions{{Partition: 7, Offset: 70}, {Partition: 9, Offset: 90}, {Partition: 1, Offset: 10}}},
		}}
	})
	commits, _, err := connect(t, broker, nil).Commits(t.Context(), "graph", map[string][]int32{payments: {1, 3, 7}})
	require.NoError(t, err)
	assert.Equal(t, map[string][]kafkaconn.Offset{payments: {{Offset: 10}, {Offset: kafkaconn.NoCommit}, {Offset: 70}}}, commits)
}

// sarama keeps only a topic's last part. Kafka answers in one for a topic that was named once.
func TestATopicAnsweredInTwoPartsGivesNoFalseCommit(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	type partitions = []kmsg.OffsetFetchResponseTopicPartition
	faulty.Answer(broker, func(*kmsg.OffsetFetchRequest) kmsg.Response {
		return &kmsg.OffsetFetchResponse{Topics: []kmsg.OffsetFetchResponseTopic{
			{Topic: payments, Partitions: partitions{{Partition: 7, Offset: 70}}},
			{Topic: payments, Partitions: partitions{{Partition: 1, Offset: 10}}},
		}}
	})
	commits, _, err := connect(t, broker, nil).Commits(t.Context(), "graph", kafkaconn.Partitions{payments: {1, 7}})
	require.NoError(t, err)
	assert.Equal(t, []kafkaconn.Offset{{Offset: 10}, {Offset: kafkaconn.NoCommit}}, commits[payments])
}

func TestABrokerThatWouldCreateTopicsIsRefused(t *testing.T) {
	t.Parallel()
	_, err := newClient(t, startBroker(t, kfake.MaxVersions(kversion.V0_10_2())), nil).Metadata(t.Context(), payments)
	assert.ErrorContains(t, err, "offers no Metadata request")
}

func TestAThrottledReadingCountsAndTheNextOneWaits(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const pause = 300 * time.Millisecond
		broker := startBroker(t)
		arrivals := make(chan time.Time, 2)
		faulty.Answer(broker, func(*kmsg.OffsetFetchRequest) kmsg.Response {
			arrivals <- time.Now()
			return &kmsg.OffsetFetchResponse{ThrottleMillis: int32(pause.Milliseconds())}
		})
		client := connect(t, broker, nil)
		for _, group := range []string{"graph", "aggregates"} {
			_, _, err := client.Commits(t.Context(), group, firstPartition)
			require.NoError(t, err)
		}
		first, second := <-arrivals, <-arrivals
		assert.Equal(t, pause, second.Sub(first), "another connection was used to get around the quota")
	})
}
