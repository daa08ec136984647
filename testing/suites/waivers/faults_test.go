package waivers_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// waivedInstance returns one that follows a waiver at offset 0.
func (f *fleet) waivedInstance() *instance {
	f.t.Helper()
	waiver, i := f.waive("graph"), f.start()
	i.follows(waiver)
	i.releases()
	return i
}

func (f *fleet) eachBroker(fault func(*faulty.Broker)) (revive func()) {
	for _, b := range f.Faulty.Brokers {
		fault(b)
	}
	return func() { f.eachBroker((*faulty.Broker).Revive) }
}

func TestNoWaiverIsInForceWhileTheTopicIsUnreadable(t *testing.T) {
	t.Parallel()
	type answer = kmsg.FetchResponseTopicPartition
	editing := func(edit func(*answer)) func(*fleet) func() {
		return func(f *fleet) func() { return f.onFetch(func(_ int64, a *answer) { edit(a) }) }
	}
	for name, c := range map[string]struct {
		fault func(*fleet) (repair func())
		cause string
	}{
		"dead brokers":            {func(f *fleet) func() { return f.eachBroker((*faulty.Broker).Kill) }, "broker"},
		"frozen brokers":          {func(f *fleet) func() { return f.eachBroker((*faulty.Broker).Freeze) }, "within"},
		"no right":                {editing(func(a *answer) { a.ErrorCode = int16(sarama.ErrTopicAuthorizationFailed) }), `needs Read on topic "waivers"`},
		"no leader":               {editing(func(a *answer) { a.ErrorCode = int16(sarama.ErrNotLeaderForPartition) }), "not the leader"},
		"records that never come": {editing(func(a *answer) { a.HighWatermark++ }), "no record at offset 1"},
		"a corrupt batch":         {editing(func(a *answer) { a.RecordBatches = append(make([]byte, 16), 2, 0) }), "corrupt"},
	} {
		rig.Case(t, name, func(t *testing.T) {
			f := newFleet(t)
			i := f.waivedInstance()
			repair := c.fault(f)
			i.hasProblem(c.cause)

			released := i.hold()
			repair()
			assert.NotZero(t, <-released, "the waiver didn't come back")
			i.logs(logReadable, "")
			assert.Empty(t, i.Status().WaiverTopic.Voided)
		})
	}
}

func TestAQuotaOnFetchesLeavesAWaiverUntilThereIsANewRecord(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		i := f.waivedInstance()
		var throttled atomic.Int32
		faulty.OnReply(f.Faulty, func(call faulty.Call, reply *kmsg.FetchResponse) error {
			reply.Topics, reply.ThrottleMillis = nil, 1500
			throttled.Add(1)
			return nil
		})
		for deadline := time.Now().Add(rig.Patience); throttled.Load() < 2 && time.Now().Before(deadline); time.Sleep(rig.Tick) {
			require.Empty(t, i.Status().WaiverTopic.Problem)
		}
		f.enforce("graph")
		i.hasProblem("quota")
	})
}

func TestAMissingTopicIsNotCreatedAndWorksOnceItIs(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		f.DeleteTopic(t, topic)
		const howTo = "kafka-topics.sh --bootstrap-server BROKERS --create --topic waivers --partitions 1"
		i := f.start()
		i.hasProblem(howTo)
		f.refusesAll(howTo)
		topics, err := f.Admin.ListTopics(t.Context())
		require.NoError(t, err)
		require.False(t, topics.Has(topic))

		f.NamedTopic(t, topic, 1)
		i.follows(f.waive("graph"))
		assert.Empty(t, i.Status().WaiverTopic.Voided)
	})
}

func TestNoWaiverOutlivesItsTopic(t *testing.T) {
	t.Parallel()
	for name, withIDs := range map[string]bool{"with topic IDs": true, "before Kafka 2.8": false} {
		rig.Case(t, name, func(t *testing.T) {
			f := newFleet(t)
			faulty.OnReply(f.Faulty, func(call faulty.Call, reply *kmsg.MetadataResponse) error {
				for i := range reply.Topics {
					if !withIDs && call.ClientID == clientID {
						reply.Topics[i].TopicID = [16]byte{}
					}
				}
				return nil
			})
			i := f.waivedInstance()
			f.DeleteTopic(t, topic)
			i.hasProblem("does not exist")
			f.NamedTopic(t, topic, 1)
			i.isVoided("deleted and created again")
			i.follows(f.waive("graph"))
		})
	}
}

func TestARecreationBetweenTwoReadingsEndsTheWaivers(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		f.config.MaxAge, f.config.Timeout = 2*time.Minute, time.Minute
		i := f.waivedInstance()
		resume := f.pauseReadings()
		f.DeleteTopic(t, topic)
		f.NamedTopic(t, topic, 1)
		// The new topic ends where the old one did, so only its ID tells.
		require.NoError(t, f.newClient().ProduceSync(t.Context(), byHand("rules", time.Now().Add(time.Hour))).FirstErr())
		resume()
		i.isVoided("deleted and created again")
	})
}

// pauseReadings keeps the answer to an instance's next fetch from it.
func (f *fleet) pauseReadings() (resume func()) {
	var paused atomic.Bool
	resumed := make(chan struct{})
	f.onFetch(func(int64, *kmsg.FetchResponseTopicPartition) {
		paused.Store(true)
		select {
		case <-resumed:
		case <-f.t.Context().Done():
		}
	})
	require.Eventually(f.t, paused.Load, rig.Patience, rig.Tick)
	return func() { close(resumed) }
}

func TestASecondPartitionEndsTheWaivers(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		i := f.waivedInstance()
		f.AddPartitions(t, topic, 2)
		i.hasProblem("it has 2 partitions")
		f.start().hasProblem("it has 2 partitions")
		f.refusesAll("it has 2 partitions")

		f.DeleteTopic(t, topic)
		f.NamedTopic(t, topic, 1)
		i.follows(f.waive("graph"))
	})
}

func TestRecordsDeletedUnreadEndTheWaivers(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		f.config.MaxAge, f.config.Timeout = 2*time.Minute, time.Minute
		i := f.waivedInstance()
		resume := f.pauseReadings()
		f.enforce("graph")
		f.DeleteBelow(t, topic, 0, 2)
		resume()
		i.isVoided("offset 1, which was to be read next")

		waiver, late := f.waive("graph"), f.start()
		i.follows(waiver)
		late.follows(waiver)
		assert.Empty(t, late.Status().WaiverTopic.Voided, "a topic need not start at 0")
	})
}

// An unclean election loses the newest records. The reader is told that its offset is out of range, and finds the older ones.
func TestALogThatIsCutBackRevivesNoWaiver(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		i := f.waivedInstance()
		var told atomic.Bool
		f.onFetch(func(_ int64, answer *kmsg.FetchResponseTopicPartition) {
			if !told.Swap(true) {
				answer.ErrorCode = int16(sarama.ErrOffsetOutOfRange)
			}
		})
		i.isVoided("offset 1, which was to be read next")
		i.follows(f.waive("graph"))
	})
}

func TestARefusedRecordEndsEveryWaiverBeforeIt(t *testing.T) {
	t.Parallel()
	stamped := func(shift time.Duration, r *kgo.Record) *kgo.Record {
		r.Timestamp = time.Now().Add(shift)
		return r
	}
	text := func(value string) func() *kgo.Record {
		return func() *kgo.Record { return kgo.StringRecord(value) }
	}
	lasting := func(d time.Duration) func() *kgo.Record {
		return func() *kgo.Record { return byHand("rules", time.Now().Add(d)) }
	}
	for cause, newRecord := range map[string]func() *kgo.Record{
		"invalid character":               text("enforce graph"),
		"unexpected end":                  func() *kgo.Record { return &kgo.Record{} },
		"its version is 2":                text(`{"version":2}`),
		"the reason has 1001 bytes":       text(`{"version":1,"action":"enforce","gate":"a","group":"b","reason":"` + strings.Repeat("x", 1001) + `"}`),
		"more than 24h0m0s after":         lasting(25 * time.Hour),
		"lies in the future":              func() *kgo.Record { return stamped(10*time.Minute, lasting(time.Hour)()) },
		"it was written in a transaction": lasting(time.Hour),
	} {
		rig.Case(t, cause, func(t *testing.T) {
			f := newFleet(t)
			i := f.waivedInstance()
			record := newRecord()
			if strings.Contains(cause, "transaction") {
				client := f.newClient(kgo.TransactionalID("writer"))
				require.NoError(t, client.BeginTransaction())
				require.NoError(t, client.ProduceSync(t.Context(), record).FirstErr())
				require.NoError(t, client.EndTransaction(t.Context(), kgo.TryAbort))
			} else {
				f.produce(record)
			}
			i.isVoided(cause)
			assert.Contains(t, i.Status().WaiverTopic.Voided, "the record at offset 1 is refused")
			late := f.start()
			late.isVoided(cause)
			inForce, history, err := watermark.ReadWaivers(t.Context(), f.config)
			require.NoError(t, err)
			assert.Empty(t, inForce)
			require.Len(t, history, 2)
			assert.Contains(t, history[1].Refused, cause)

			waiver := f.waive("graph")
			i.follows(waiver)
			late.follows(waiver)
			assert.Len(t, i.lines(logVoided, ""), 1)
		})
	}
}

func TestARefusedRecordIsReportedHoweverOldItsTimestamp(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		i := f.waivedInstance()
		f.produce(&kgo.Record{Value: []byte("{"), Timestamp: time.Now().Add(-48 * time.Hour)})
		i.isVoided("offset 1 is refused")
		f.start().isVoided("offset 1 is refused")
	})
}
