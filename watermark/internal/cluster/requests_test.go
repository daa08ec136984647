package cluster_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/watermark/internal/reading"
)

var firstPartition = map[string][]int32{payments: {0}}

func TestVersionsAreAgreedWhateverTheConfigSays(t *testing.T) {
	t.Parallel()
	config := sarama.NewConfig()
	config.Version, config.ApiVersionsRequest = sarama.V1_0_0_0, false
	broker := startBroker(t)
	broker.Produce(t, payments, 3, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	faulty.Answer(broker, func(r *kmsg.FetchRequest) kmsg.Response {
		assert.GreaterOrEqual(t, r.Version, int16(10), "Kafka refuses an older fetch of zstd")
		return nil
	})
	client := connect(t, broker, config)
	infos, _, err := client.Metadata(t.Context(), []string{payments})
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
			broker.Produce(t, payments, 3, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
			client := connect(t, broker, nil)
			commits := serve[reading.CommitsRead](t, client, &reading.ReadCommits{Group: "graph", Partitions: firstPartition})
			require.NoError(t, commits.Err)
			assert.Equal(t, []reading.Offset{{Offset: reading.None}}, commits.Offsets[payments])
			assert.Equal(t, []reading.Offset{{Offset: 3}}, serve[reading.EndsRead](t, client, &reading.ReadEnds{Partitions: firstPartition}).Offsets[payments])
			assert.Equal(t, reading.Probe{Stop: reading.AtRecord}, probeFirst(t, client))
		})
	}
}

func TestAProbeLeavesTimeForTieredStorageAndWaitsForNoRecord(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	fetches := make(chan *kmsg.FetchRequest, 1)
	faulty.Answer(broker, func(r *kmsg.FetchRequest) kmsg.Response {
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
	throttleOnce := func(t *testing.T, pause time.Duration) (faulty.Single, *atomic.Int32) {
		broker, fetches := startBroker(t), &atomic.Int32{}
		faulty.Answer(broker, func(*kmsg.FetchRequest) kmsg.Response {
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
		assert.NoError(t, serve[reading.CommitsRead](t, client, &reading.ReadCommits{Group: "graph", Partitions: firstPartition}).Err)
	})
}

func TestTheClientIDKeepsTheSettingsInIt(t *testing.T) {
	t.Parallel()
	for users, want := range map[string]string{
		"payments":                        "payments-headgate",
		"ws_host_override=lb.example.com": "ws_host_override=lb.example.com,headgate",
	} {
		cluster, config := faulty.Start(t, nil), sarama.NewConfig()
		config.ClientID = users
		_, _, err := clientOn(t, cluster.ListenAddrs(), config).Metadata(t.Context(), nil)
		require.NoError(t, err)
		assert.NotEmpty(t, cluster.Calls(want))
	}
}

func TestTombstonesLimitHowLongACompactedTopicKeepsARecord(t *testing.T) {
	t.Parallel()
	const hour, day = "3600000", "86400000"
	broker := startBroker(t)
	client := connect(t, broker, nil)
	for name, c := range map[string]struct {
		policy, retention, tombstones string
		want                          reading.RetentionConfig
	}{
		"compacted":             {"compact", hour, day, reading.RetentionConfig{Time: 24 * time.Hour, Setting: "delete.retention.ms"}},
		"tombstones-go-at-once": {"compact", hour, "0", reading.RetentionConfig{Time: time.Millisecond, Setting: "delete.retention.ms"}},
		"tombstones-go-first":   {"compact,delete", day, hour, reading.RetentionConfig{Time: time.Hour, Setting: "delete.retention.ms", SizeLimited: true}},
		"segments-go-first":     {"compact,delete", hour, day, reading.RetentionConfig{Time: time.Hour, Setting: "retention.ms", SizeLimited: true}},
		"segments-stay":         {"compact,delete", "-1", day, reading.RetentionConfig{Time: 24 * time.Hour, Setting: "delete.retention.ms", SizeLimited: true}},
		"not-compacted":         {"delete", day, hour, reading.RetentionConfig{Time: 24 * time.Hour, Setting: "retention.ms", SizeLimited: true}},
	} {
		require.NoError(t, broker.CreateTopic(name, 1, map[string]string{
			"cleanup.policy": c.policy, "retention.ms": c.retention, "delete.retention.ms": c.tombstones, "retention.bytes": "1000000",
		}))
		assert.Equal(t, c.want, client.Retention(t.Context(), name), name)
	}
}

func TestManyEndsComeInSmallAnswersEachWithItsPartition(t *testing.T) {
	t.Parallel()
	const topic, partitions = "wide", 150
	broker := startBroker(t, kfake.SeedTopics(partitions, topic))
	var asked []int32
	var records []*kgo.Record
	want, got := map[int32]int64{}, map[int32]int64{}
	for p := int32(partitions - 1); p >= 0; p-- {
		asked, want[p] = append(asked, p), int64(p%7)
		for range want[p] {
			records = append(records, &kgo.Record{Topic: topic, Partition: p})
		}
	}
	require.NoError(t, broker.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), records...).FirstErr())
	client := newClient(t, broker, nil)
	_, _, err := client.Metadata(t.Context(), []string{topic})
	require.NoError(t, err)

	client.Serve(t.Context(), &reading.ReadEnds{Partitions: reading.Partitions{topic: asked}}, func(answer reading.Answer) {
		ends := answer.(reading.EndsRead)
		assert.LessOrEqual(t, len(ends.Share[topic]), 64)
		for i, p := range ends.Share[topic] {
			got[p] = ends.Offsets[topic][i].Offset
		}
	})
	assert.Equal(t, want, got)
}
