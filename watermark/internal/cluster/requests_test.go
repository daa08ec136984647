package cluster_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// produce writes three records to payments, compressed with zstd.
func produce(t *testing.T, broker *kfake.Cluster) *kadm.Client {
	t.Helper()
	client := newOperator(t, broker, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for range 3 {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: payments, Value: make([]byte, 1000)}).FirstErr())
	}
	return kadm.NewClient(client)
}

var firstPartition = map[string][]int32{payments: {0}}

func TestEndsAndOldestGiveTheLogsBounds(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	var below kadm.Offsets
	below.AddOffset(payments, 0, 2, -1)
	_, err := produce(t, broker).DeleteRecords(t.Context(), below)
	require.NoError(t, err)

	client := connect(t, broker, nil)
	assert.Equal(t, []reading.Offset{{Offset: 3}}, client.Ends(t.Context(), 0, firstPartition)[payments])
	assert.Equal(t, []reading.Offset{{Offset: 2}}, client.Oldest(t.Context(), 0, firstPartition)[payments])
	assert.ErrorContains(t, client.Oldest(t.Context(), -1, firstPartition)[payments][0].Err, "no leader")
}

func TestAnImpossibleNameFailsAlone(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	produce(t, broker)
	client := connect(t, broker, nil)
	for _, name := range []string{"", strings.Repeat("x", 250), strings.Repeat("x", 40_000)} {
		fails := func(err error) {
			t.Helper()
			require.ErrorContains(t, err, "Kafka allows 1 to 249")
			assert.Equal(t, reading.TopicMissing, stateOf(err))
			assert.Less(t, len(err.Error()), 500)
		}
		infos, _, err := client.Describe(t.Context(), []string{name, payments})
		require.NoError(t, err)
		assert.NoError(t, infos[payments].Err)
		fails(infos[name].Err)

		both := map[string][]int32{name: {0}, payments: {0}}
		commits, _, err := client.Commits(t.Context(), "graph", both)
		require.NoError(t, err)
		assert.Equal(t, []reading.Offset{{Offset: reading.None}}, commits[payments])
		fails(commits[name][0].Err)

		ends := client.Ends(t.Context(), 0, both)
		assert.Equal(t, []reading.Offset{{Offset: 3}}, ends[payments])
		fails(ends[name][0].Err)
	}

	_, _, err := client.Commits(t.Context(), strings.Repeat("x", 40_000), firstPartition)
	assert.ErrorContains(t, err, "too long")
}

func TestCommitsAreMatchedToPartitionsInAnyOrder(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	type partitions = []kmsg.OffsetFetchResponseTopicPartition
	answer(broker, func(*kmsg.OffsetFetchRequest) kmsg.Response {
		return &kmsg.OffsetFetchResponse{Topics: []kmsg.OffsetFetchResponseTopic{
			{Topic: payments, Partitions: partitions{{Partition: 7, Offset: 70}, {Partition: 9, Offset: 90}}},
			{Topic: "other", Partitions: partitions{{Partition: 3, Offset: 1}}},
			{Topic: payments, Partitions: partitions{{Partition: 1, Offset: 10}}},
		}}
	})
	commits, _, err := connect(t, broker, nil).Commits(t.Context(), "graph", map[string][]int32{payments: {1, 3, 7}})
	require.NoError(t, err)
	assert.Equal(t, map[string][]reading.Offset{payments: {{Offset: 10}, {Offset: reading.None}, {Offset: 70}}}, commits)
}

func TestVersionsAreAgreedWhateverTheConfigSays(t *testing.T) {
	t.Parallel()
	config := sarama.NewConfig()
	config.Version, config.ApiVersionsRequest = sarama.V1_0_0_0, false
	broker := startBroker(t)
	produce(t, broker)
	answer(broker, func(r *kmsg.FetchRequest) kmsg.Response {
		assert.GreaterOrEqual(t, r.Version, int16(10), "Kafka refuses an older fetch of zstd")
		return nil
	})
	client := connect(t, broker, config)
	infos, _, err := client.Describe(t.Context(), []string{payments})
	require.NoError(t, err)
	assert.NotZero(t, infos[payments].ID)
	assert.Equal(t, reading.Probe{Stop: reading.AtRecord}, probeFirst(t, client))

	gap := tailLog{end: 5000, compacted: true, config: config}
	assert.Equal(t, reading.Probe{To: 5000, Stop: reading.AtEnd}, gap.probe(t, 0), "this takes DescribeConfigs")
}

func TestEveryRequestWorksOnAnOldBroker(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"0.11": kversion.V0_11_0(), "1.0": kversion.V1_0_0(), "2.1": kversion.V2_1_0()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := startBroker(t, kfake.MaxVersions(versions))
			produce(t, broker)
			client := connect(t, broker, nil)
			commits, _, err := client.Commits(t.Context(), "graph", firstPartition)
			require.NoError(t, err)
			assert.Equal(t, []reading.Offset{{Offset: reading.None}}, commits[payments])
			assert.Equal(t, []reading.Offset{{Offset: 3}}, client.Ends(t.Context(), 0, firstPartition)[payments])
			assert.Equal(t, reading.Probe{Stop: reading.AtRecord}, probeFirst(t, client))
		})
	}
}

func TestABrokerThatWouldCreateTopicsIsRefused(t *testing.T) {
	t.Parallel()
	_, _, err := newClient(t, startBroker(t, kfake.MaxVersions(kversion.V0_10_2())), nil).Describe(t.Context(), []string{payments})
	assert.ErrorContains(t, err, "offers no Metadata request")
}

func TestAProbeLeavesTimeForTieredStorageAndWaitsForNoRecord(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	fetches := make(chan *kmsg.FetchRequest, 1)
	answer(broker, func(r *kmsg.FetchRequest) kmsg.Response {
		fetches <- r
		return nil
	})
	assert.Equal(t, reading.Probe{Stop: reading.AtEnd}, probeFirst(t, connect(t, broker, nil)))
	fetch := <-fetches
	assert.Equal(t, timeout/2, time.Duration(fetch.MaxWaitMillis)*time.Millisecond)
	assert.Zero(t, fetch.MinBytes)
}

// Over a quota, Kafka answers a fetch with no partitions, and with the time for which it will ignore the connection.
func TestAThrottledFetch(t *testing.T) {
	t.Parallel()
	throttleOnce := func(t *testing.T, pause time.Duration) (*kfake.Cluster, *atomic.Int32) {
		broker, fetches := startBroker(t), &atomic.Int32{}
		answer(broker, func(*kmsg.FetchRequest) kmsg.Response {
			if fetches.Add(1) > 1 {
				return nil
			}
			return &kmsg.FetchResponse{ThrottleMillis: int32(pause.Milliseconds())}
		})
		return broker, fetches
	}
	t.Run("is sent again after a short pause", func(t *testing.T) {
		t.Parallel()
		const pause = 300 * time.Millisecond
		broker, _ := throttleOnce(t, pause)
		start := time.Now()
		assert.Equal(t, reading.Probe{Stop: reading.AtEnd}, probeFirst(t, connect(t, broker, nil)))
		assert.GreaterOrEqual(t, time.Since(start), pause)
	})
	t.Run("stops fetches for a long pause, and nothing else", func(t *testing.T) {
		t.Parallel()
		broker, fetches := throttleOnce(t, time.Hour)
		client := connect(t, broker, nil)
		for range 2 {
			probe := probeFirst(t, client)
			require.ErrorContains(t, probe.Err, "quota")
			assert.Equal(t, reading.Behind, stateOf(probe.Err))
			assert.Zero(t, probe.To)
		}
		assert.EqualValues(t, 1, fetches.Load())
		_, _, err := client.Commits(t.Context(), "graph", firstPartition)
		assert.NoError(t, err)
	})
}

func TestAThrottledReadingCountsAndTheNextOneWaits(t *testing.T) {
	t.Parallel()
	const pause = 300 * time.Millisecond
	broker := startBroker(t)
	arrivals := make(chan time.Time, 2)
	answer(broker, func(*kmsg.OffsetFetchRequest) kmsg.Response {
		arrivals <- time.Now()
		return &kmsg.OffsetFetchResponse{ThrottleMillis: int32(pause.Milliseconds())}
	})
	client := connect(t, broker, nil)
	for _, group := range []string{"graph", "aggregates"} {
		_, _, err := client.Commits(t.Context(), group, firstPartition)
		require.NoError(t, err)
	}
	first, second := <-arrivals, <-arrivals
	assert.GreaterOrEqual(t, second.Sub(first), pause, "another connection was used to get around the quota")
}
