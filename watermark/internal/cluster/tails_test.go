package cluster_test

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// These tests lay out logs that Apache Kafka takes days or a tiered store to
// make. testing/suites/derived has those that a broker makes at once.

// tailBatch spans the offsets first to last, of which compaction has left those in kept.
type tailBatch struct {
	first, last int64
	kept        []int64
	producer    int64 // Set in a transaction.
	marker      bool
}

func tailRecord(offset, producer int64) tailBatch {
	return tailBatch{first: offset, last: offset, kept: []int64{offset}, producer: producer}
}

func tailMarker(offset, producer int64) tailBatch {
	return tailBatch{first: offset, last: offset, kept: []int64{offset}, producer: producer, marker: true}
}

func (b tailBatch) encode() []byte {
	batch := kmsg.RecordBatch{
		FirstOffset: b.first, Magic: 2, LastOffsetDelta: int32(b.last - b.first), ProducerID: b.producer, NumRecords: int32(len(b.kept)),
	}
	if b.producer != 0 {
		batch.Attributes |= 0x10
	}
	if b.marker {
		batch.Attributes |= 0x20
	}
	for _, offset := range b.kept {
		record := kmsg.Record{OffsetDelta: int32(offset - b.first), Key: make([]byte, 4), Value: make([]byte, 6)}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}
	const lengthAt, crcAt = 8, 17
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-lengthAt-4))
	binary.BigEndian.PutUint32(raw[crcAt:], crc32.Checksum(raw[crcAt+4:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

// tailLog is a partition. As in Kafka, a fetch is served from one segment.
type tailLog struct {
	segments  [][]tailBatch
	aborted   []kmsg.FetchResponseTopicPartitionAbortedTransaction
	end, open int64 // The last stable offset is end - open.
	cut       int   // Bytes missing from a reply of several batches.
	failFrom  int64 // If set, the first offset that gives an error.
	compacted bool
	redpanda  map[string]string // More of the topic's settings.
	logEnd    int64             // If set, the leader's log goes on above end.
	config    *sarama.Config
}

func (l tailLog) fetch(offset int64) kmsg.FetchResponseTopicPartition {
	p := kmsg.NewFetchResponseTopicPartition()
	p.HighWatermark, p.LastStableOffset, p.AbortedTransactions, p.RecordBatches = l.end, l.end-l.open, l.aborted, []byte{}
	if l.failFrom > 0 && offset >= l.failFrom {
		p.ErrorCode = kerr.NotLeaderForPartition.Code
		return p
	}
	for _, segment := range l.segments {
		if i := slices.IndexFunc(segment, func(b tailBatch) bool { return b.last >= offset }); i >= 0 {
			for _, b := range segment[i:] {
				p.RecordBatches = append(p.RecordBatches, b.encode()...)
			}
			if len(segment[i:]) > 1 {
				p.RecordBatches = p.RecordBatches[:len(p.RecordBatches)-l.cut]
			}
			break
		}
	}
	return p
}

// probe serves the log from an embedded broker, and probes it.
func (l tailLog) probe(t *testing.T, from int64, faults ...kfake.Fault) reading.Probe {
	t.Helper()
	const topic = "edges"
	broker := startBroker(t)
	policy := map[bool]string{false: "delete", true: "compact"}[l.compacted]
	require.NoError(t, broker.CreateTopic(topic, 1, map[string]string{"cleanup.policy": policy}))
	if l.redpanda != nil {
		l.redpanda["cleanup.policy"] = policy
		faulty.Answer(broker, func(r *kmsg.DescribeConfigsRequest) kmsg.Response {
			var configs []kmsg.DescribeConfigsResponseResourceConfig
			for name, value := range l.redpanda {
				if slices.Contains(r.Resources[0].ConfigNames, name) {
					configs = append(configs, kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: &value})
				}
			}
			return &kmsg.DescribeConfigsResponse{Resources: []kmsg.DescribeConfigsResponseResource{{ResourceName: topic, Configs: configs}}}
		})
	}
	for _, fault := range faults {
		broker.Fault(fault)
	}
	faulty.Answer(broker, func(request *kmsg.FetchRequest) kmsg.Response {
		partition := l.fetch(request.Topics[0].Partitions[0].FetchOffset)
		return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: topic, Partitions: []kmsg.FetchResponseTopicPartition{partition}}}}
	})

	client := newClient(t, broker, l.config)
	_, _, err := client.Metadata(t.Context(), []string{topic})
	require.NoError(t, err)
	probes := []reading.Probe{{From: from, LogEnd: l.logEnd}}
	client.Probe(t.Context(), topic, probes)
	return probes[0]
}

func TestTailsExcuseOnlyWhatAGroupIsNeverGiven(t *testing.T) {
	t.Parallel()
	emptied := tailBatch{first: 0, last: 99_999}
	abortedFrom := func(producer, first int64) []kmsg.FetchResponseTopicPartitionAbortedTransaction {
		return []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: producer, FirstOffset: first}}
	}
	for name, c := range map[string]struct {
		log      tailLog
		from, to int64
		stop     reading.Stop
	}{
		"an emptied batch at the end": {
			log: tailLog{segments: [][]tailBatch{{emptied}}, end: 100_000}, to: 100_000, stop: reading.AtEnd,
		},
		"a long gap before an emptied batch": {
			log: tailLog{segments: [][]tailBatch{{{first: 5000, last: 5000}}}, end: 5001}, to: 5001, stop: reading.AtEnd,
		},
		"an emptied batch, and a record in the next segment": {
			log: tailLog{segments: [][]tailBatch{{emptied}, {tailRecord(100_000, 0)}}, end: 100_001}, stop: reading.AtRecord,
		},
		"an emptied batch, and a record that the reply cuts short": {
			log: tailLog{segments: [][]tailBatch{{emptied, tailRecord(100_000, 0)}}, end: 100_001, cut: 3}, stop: reading.AtRecord,
		},
		"an emptied batch, and a marker that the reply cuts short": {
			log: tailLog{segments: [][]tailBatch{{emptied, tailMarker(100_000, 7)}}, end: 100_001, cut: 3}, to: 100_001, stop: reading.AtEnd,
		},
		"an emptied batch, and an open transaction": {
			log: tailLog{segments: [][]tailBatch{{emptied}}, end: 100_001, open: 1}, stop: reading.AtOpen,
		},
		"a gap with no batch after it": {
			log: tailLog{end: 5000, compacted: true}, to: 5000, stop: reading.AtEnd,
		},
		"a marker, and records that have yet to be replicated": {
			log: tailLog{segments: [][]tailBatch{{tailMarker(0, 7)}}, end: 1, logEnd: 4}, to: 1, stop: reading.AtUnreplicated,
		},
		"a gap, and records that have yet to be replicated": {
			log: tailLog{end: 5000, logEnd: 5003, compacted: true}, stop: reading.AtUnreplicated,
		},
		"the end of a batch is compacted away": {
			log: tailLog{segments: [][]tailBatch{{{first: 0, last: 9, kept: []int64{0, 1}}}}, end: 10}, from: 2, to: 10, stop: reading.AtEnd,
		},
		"the middle of a batch is compacted away": {
			log: tailLog{segments: [][]tailBatch{{{first: 0, last: 9, kept: []int64{0, 9}}}}, end: 10}, from: 2, to: 2, stop: reading.AtRecord,
		},
		"a marker, a gap and a record": {
			log: tailLog{segments: [][]tailBatch{{tailMarker(0, 7), tailRecord(5, 0)}}, end: 6}, to: 1, stop: reading.AtRecord,
		},
		"a committed record among another producer's aborted ones": {
			log: tailLog{
				segments: [][]tailBatch{{tailRecord(0, 7), tailRecord(1, 8), tailMarker(2, 7), tailMarker(3, 8)}}, aborted: abortedFrom(7, 0), end: 4,
			},
			to: 1, stop: reading.AtRecord,
		},
		"a producer aborts, then commits": {
			log: tailLog{
				segments: [][]tailBatch{{tailRecord(0, 7), tailMarker(1, 7), tailRecord(2, 7), tailMarker(3, 7)}}, aborted: abortedFrom(7, 0), end: 4,
			},
			to: 2, stop: reading.AtRecord,
		},
		"a producer commits, then aborts": {
			log: tailLog{
				segments: [][]tailBatch{{tailRecord(0, 7), tailMarker(1, 7), tailRecord(2, 7), tailMarker(3, 7)}}, aborted: abortedFrom(7, 2), end: 4,
			},
			stop: reading.AtRecord,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assert.Equal(t, reading.Probe{From: c.from, LogEnd: c.log.logEnd, To: c.to, Stop: c.stop}, c.log.probe(t, c.from))
		})
	}
}

// A tiered store that is slow or throttled answers with no records and no error.
func TestTailsTakeAnEmptyAnswerForAGapOnlyOnACompactedTopic(t *testing.T) {
	t.Parallel()
	probe := tailLog{end: 3}.probe(t, 0)
	assert.Zero(t, probe.To)
	assert.ErrorContains(t, probe.Err, "gave no records")

	probe = tailLog{end: 3, compacted: true}.probe(t, 0, kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed})
	assert.Zero(t, probe.To)
	assert.ErrorContains(t, probe.Err, `needs DescribeConfigs on topic "edges"`)
}

func TestTailsTakeNoEmptyAnswerFromRedpandasObjectStorageForAGap(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		remoteRead, mode string
		to               int64
	}{
		{"true", "", 0}, {"true", "unset", 0}, {"false", "tiered", 0}, {"false", "cloud", 0}, {"false", "yet to come", 0},
		{"false", "", 3}, {"false", "unset", 3}, {"false", "local", 3},
	} {
		settings := map[string]string{"redpanda.remote.read": c.remoteRead}
		if c.mode != "" {
			settings["redpanda.storage.mode"] = c.mode
		}
		probe := tailLog{end: 3, compacted: true, redpanda: settings}.probe(t, 0)
		assert.Equal(t, c.to, probe.To, c)
		assert.Equal(t, c.to == 0, probe.Err != nil, c)
	}
}

func TestTailsKeepWhatTheyProvedBeforeAnError(t *testing.T) {
	t.Parallel()
	probe := tailLog{segments: [][]tailBatch{{tailMarker(0, 7)}, {tailMarker(1, 7)}}, end: 2, failFrom: 1}.probe(t, 0)
	assert.EqualValues(t, 1, probe.To)
	assert.Error(t, probe.Err)
}
