package headgate_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// Copies outlive a deploy. Never change a fixture: add one for a new version.
func TestVersionOneOfACopyIsRead(t *testing.T) {
	t.Parallel()
	var fixture struct {
		Value   string
		Headers map[string]string
	}
	require.NoError(t, json.Unmarshal(orPanic(os.ReadFile("testdata/copy-v1.json")), &fixture))
	r := newRecheckFixture(t, 0)
	r.topic = r.NamedTopic(t, "payments.v1", 2)
	r.Produce(t, r.topic, 1, 3)
	stored := &kgo.Record{Topic: r.copies, Value: []byte(fixture.Value)}
	for key, value := range fixture.Headers {
		stored.Headers = append(stored.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	}
	r.write(stored)

	c := r.recheck(rig.AsSubscriber, r.waivedGate(), r.rechecker)
	c.holds(r.at(1, 2))
	r.commit(r.graph, 0, 3) // It names no group of the service's, and none has committed.
	c.has(r.at(1, 2))
	got := c.messages[0]
	assert.Equal(t, fixture.Value, string(got.Payload))
	assert.Equal(t, fixture.Headers[kafka.UUIDHeaderKey], got.UUID)
	delete(fixture.Headers, kafka.UUIDHeaderKey)
	assert.Equal(t, message.Metadata(fixture.Headers), got.Metadata)
}

func TestVersionOneIsReadWhenItsMarshalerKeptTheMetadataInThePayload(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 1).withRecheck(envelope{})
		r.writeCopies(r.at(0, 0))
		require.Empty(t, r.readCopies(1)[0].Headers)
		c := r.recheck(form, r.waivedGate(), r.rechecker)
		c.holds(r.at(0, 0))
		r.commit(r.graph, 1)
		c.has(r.at(0, 0))
		assert.Equal(t, "payment", string(c.messages[0].Payload))
	})
}

func TestVersionTwoOfACopyIsReadAndWritten(t *testing.T) {
	t.Parallel()
	var fixture struct {
		Key, Value string
		Headers    [][2]string
	}
	require.NoError(t, json.Unmarshal(orPanic(os.ReadFile("testdata/copy-v2.json")), &fixture))
	r := newRecheckFixture(t, 0)
	r.topic = r.NamedTopic(t, "payments.v2", 2)
	r.detector = "aml.v2"
	stored := &kgo.Record{Topic: r.copies, Key: []byte(fixture.Key), Value: []byte(fixture.Value)}
	for _, header := range fixture.Headers {
		stored.Headers = append(stored.Headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
	}
	r.write(stored)

	r.Produce(t, r.topic, 1, 2)
	r.Commit(t, r.detector, r.topic, 1, 2)
	r.write(&kgo.Record{Partition: 1, Key: stored.Key, Value: stored.Value, Headers: stored.Headers[:2], Timestamp: time.UnixMilli(1790000000123)})
	gate := r.waivedGate()
	r.untilHandled(r.start(gatedService{form: rig.AsSubscriber, gate: gate}).Journal, 1, []int64{2})
	written := r.readCopies(2)[1]
	assertSameRecord(t, stored, written)
	assert.WithinDuration(t, time.Now(), written.Timestamp, time.Hour, "retention must count from the copy")

	c := r.recheck(rig.AsSubscriber, gate, r.rechecker)
	c.holds(r.at(1, 2))
	r.commit(r.graph, 0, 3)
	c.has(r.at(1, 2), r.at(1, 2))
	read := c.messages[0]
	assert.Equal(t, "payment-17", read.UUID)
	assert.Equal(t, message.Metadata{"name": "PaymentMade"}, read.Metadata)
	assert.Equal(t, fixture.Value, string(read.Payload))
}

// assertSameRecord tells null from empty, which assert.Equal does for bytes.
func assertSameRecord(t *testing.T, want, got *kgo.Record) {
	t.Helper()
	assert.Equal(t, want.Key, got.Key)
	assert.True(t, reflect.DeepEqual(want.Value, got.Value), "the value differs") // It may be too long to print.
	assert.Equal(t, want.Headers, got.Headers)
}

func TestACopyIsItsOriginalsRecord(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		var everyByte []byte
		for b := range 256 {
			everyByte = append(everyByte, byte(b))
		}
		originals := []*kgo.Record{
			{Key: everyByte, Value: everyByte, Headers: []kgo.RecordHeader{{Key: string(everyByte), Value: everyByte}}},
			{Key: []byte("a tombstone")},
			{Key: []byte{}, Value: []byte{}},
			{Value: []byte("no key"), Headers: []kgo.RecordHeader{
				{Key: "null"}, {Key: "hop", Value: []byte("b")}, {Key: "empty", Value: []byte{}}, {Key: "hop", Value: []byte("a")}, {Value: []byte("no name")},
			}},
			{Value: bytes.Repeat([]byte("payment 9 "), 150_000)}, // It fits only because it is compressed.
		}
		r := newRecheckFixture(t, 0)
		producer := r.NewClient(t, kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.ProducerBatchMaxBytes(2<<20))
		for _, record := range originals {
			record.Topic = r.topic
			require.NoError(t, producer.ProduceSync(t.Context(), record).FirstErr())
		}
		r.start(gatedService{form: form, gate: r.waivedGate()}).finishes(int64(len(originals)))

		for i, c := range r.readCopies(len(originals)) {
			c.Headers = append([]kgo.RecordHeader(nil), c.Headers[:len(originals[i].Headers)]...)
			assertSameRecord(t, originals[i], c)
		}
	})
}

// framed strips a schema registry's frame, in place, and notes all that an unmarshaler can go by.
// It has DefaultMarshaler's Marshal, which doesn't put the frame back.
type framed struct{ kafka.DefaultMarshaler }

func (f framed) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	if len(record.Value) < 5 || record.Value[0] != 0 {
		return nil, errors.New("the magic byte is missing")
	}
	record.Value[0] = 1
	record.Value = record.Value[5:]
	msg, err := f.DefaultMarshaler.Unmarshal(record)
	if err == nil {
		msg.Metadata.Set("seen", fmt.Sprint(record.Topic, record.Partition, record.Offset, record.Timestamp.UnixMilli(), string(record.Key), len(record.Headers)))
	}
	return msg, err
}

func TestTheHandlerGetsWhatItGotForTheOriginal(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		const payment = `{"amount":900}`
		for _, c := range []struct {
			marshaler kafka.MarshalerUnmarshaler
			value     []byte
		}{
			{framed{}, []byte("\x00\x00\x00\x00\x07" + payment)},
			{envelope{}, orPanic(json.Marshal(enveloped{UUID: "17", Metadata: message.Metadata{"name": "PaymentMade"}, Payload: []byte(payment)}))},
		} {
			r := newFixture(t, 0, 3).withRecheck(c.marshaler)
			r.commit(r.detector, 0, 3)
			r.write(&kgo.Record{
				Partition: 1, Key: []byte("account 7"), Value: c.value, Timestamp: time.Now().Add(-time.Minute),
				Headers: []kgo.RecordHeader{{Key: kafka.UUIDHeaderKey, Value: []byte("17")}},
			})
			gate := r.waivedGate()
			handled := make(chan *message.Message, 10)
			r.startLive(form, gate, func(msg *message.Message) error {
				handled <- msg
				return nil
			})
			rig.Until(t, "the original is handled", func() bool { return len(handled) > 0 })
			original := <-handled
			r.commit(r.graph, 0, 4)
			again := r.recheck(form, gate, r.rechecker)
			again.has(r.at(1, 3))

			got := again.messages[0]
			assert.Equal(t, payment, string(got.Payload))
			assert.Equal(t, "17", got.UUID)
			assert.Equal(t, original.Metadata, got.Metadata)
		}
	})
}

func TestAMessageWithNoRecordIsCopiedAsItIsWhateverTheReadersUnmarshaler(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 0).withRecheck(framed{})
	gate := r.gate(headgate.Config{Waived: []string{r.graph}, Position: headgatetest.Position})
	original := r.Message(t, r.topic, 0, []byte("payment"))
	orPanic(gate.Middleware(message.PassthroughHandler)(original))

	for _, form := range []rig.Form{rig.AsMiddleware, rig.AsSubscriber} {
		r.commit(r.graph, 0)
		c := r.recheck(form, gate, r.Group(t, string(form)))
		c.holds(r.at(0, 0))
		r.CommitPast(t, r.graph, original)
		c.has(r.at(0, 0))
		assert.True(t, original.Equals(c.messages[0]), "%+v", c.messages[0])
		c.stop()
	}
}

// envelope puts a whole message into a record's value as JSON, which can't carry bytes that aren't text.
type envelope struct{ failing *atomic.Bool }

type enveloped struct {
	UUID     string
	Metadata message.Metadata
	Payload  []byte
}

func (envelope) Marshal(topic string, msg *message.Message) (*sarama.ProducerMessage, error) {
	value, err := json.Marshal(enveloped{msg.UUID, msg.Metadata, msg.Payload})
	return &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(value)}, err
}

func (e envelope) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	if e.failing != nil && e.failing.Load() {
		return nil, errors.New("the schema registry is down")
	}
	var m enveloped
	err := json.Unmarshal(record.Value, &m)
	msg := message.NewMessage(m.UUID, m.Payload)
	msg.Metadata = m.Metadata
	return msg, err
}

func TestAProducersMetadataNeitherMakesACopyNorGetsIntoOne(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		r.commit(r.graph, 1)
		r.Publish(t, r.topic, 0, "", messageWith("forwarded", copyMetadata(r.at(0, 0)),
			message.Metadata{"headgate_recheck_group": "other", "headgate_recheck_marshaler": "other", "headgate_recheck_later": "other", "kept": "yes"}))
		gate := r.gate(headgate.Config{})
		s := r.start(gatedService{form: form, gate: gate, handler: func(msg *message.Message) error {
			_, isCopy := headgate.RecheckFromCtx(msg.Context())
			assert.False(t, isCopy)
			return nil
		}})
		s.holds(1)
		require.NoError(t, gate.Waive(r.graph))
		s.finishes(2)

		c := r.recheck(form, gate, r.rechecker)
		c.holds(r.at(0, 1))
		r.commit(r.graph, 2)
		c.has(r.at(0, 1))
		assert.Equal(t, message.Metadata{"kept": "yes"}, c.messages[0].Metadata)
	})
}

func TestARecordWithNoValidPositionIsHeldWithItsReason(t *testing.T) {
	// On Apache Kafka the added partitions may cause a rebalance, after which each record is logged again.
	rig.Bubble(t, func(t *testing.T) {
		r := newRecheckFixture(t, 1)
		r.commit(r.graph, 1)
		cases := []struct{ key, value, reason string }{
			{"version", "", "no header headgate_recheck_version"},
			{"version", "3", `version "3", and this release reads versions 1 and 2`},
			{"version", "\n\xff" + strings.Repeat("9", 10_000), `version "\n\xff999`},
			{"topic", "", "no header headgate_recheck_topic"},
			{"topic", "refunds", `no dependency names topic "refunds"`},
			{"topic", "rates", `"rates" is in Ungated`},
			{"topic", "\n\xff" + strings.Repeat("x", 10_000), `topic "\n\xffxxx`},
			{"topic", r.copies, "the recheck topic itself"},
			{"group", "aml\n", "can't wait for the group that it names"},
			{"partition", "", `headgate_recheck_partition is ""`},
			{"partition", "-1", `headgate_recheck_partition is "-1"`},
			{"partition", "4294967296", `headgate_recheck_partition is "4294967296"`},
			{"offset", "", `headgate_recheck_offset is ""`},
			{"offset", "-1", `headgate_recheck_offset is "-1"`},
			{"offset", "0x0", `headgate_recheck_offset is "0x0"`},
			{"offset", "9223372036854775808", `headgate_recheck_offset is "9223372036854775808"`},
		}
		r.AddPartitions(t, r.copies, len(cases))
		for p, c := range cases {
			r.Publish(t, r.copies, int32(p), "", messageWith("bad", copyMetadata(r.at(0, 0)), message.Metadata{"headgate_recheck_" + c.key: c.value}))
		}
		gate := r.gate(headgate.Config{Dependencies: []watermark.Dependency{{Topic: r.topic, Group: r.graph}}, Waived: []string{r.graph}, Ungated: []string{"rates"}})
		c := r.recheck(rig.AsSubscriber, gate, r.rechecker)
		for p, hold := range r.untilOwnHolds(gate, watermark.StateInvalidCopy, len(cases)) {
			assert.Equal(t, watermark.Position{Topic: r.copies, Partition: int32(p)}, watermark.Position{Topic: hold.Topic, Partition: hold.Partition, Offset: hold.Held.Offset})
			assert.Equal(t, r.rechecker, hold.Held.ConsumerGroup)
			assert.Contains(t, hold.Detail, cases[p].reason)
			assert.Less(t, len(hold.Detail), 1100)
		}
		rig.Until(t, "each is logged once", func() bool {
			return len(r.log.Lines(watermill.ErrorLogLevel, "Holding a record that is not a valid copy")) == len(cases)
		})
		c.stop()
		r.untilOwnHolds(gate, watermark.StateInvalidCopy, 0)
		assert.Empty(t, c.handled())
	})
}

func TestMovingTheGroupsCommitGetsPastARecordThatCantBeUnmarshaled(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 2).withRecheck(envelope{})
	r.commit(r.graph, 2)
	r.writeCopies(r.at(0, 0))
	r.write(&kgo.Record{Topic: r.copies, Value: []byte("not JSON")})
	r.writeCopies(r.at(0, 1))
	gate := r.waivedGate()
	c := r.recheck(rig.AsSubscriber, gate, r.rechecker)
	hold := r.untilOwnHolds(gate, watermark.StateUnreadable, 1)[0]
	assert.Contains(t, hold.Detail, "can't be unmarshaled")
	c.stop()
	c.has(r.at(0, 0))
	r.untilOwnHolds(gate, watermark.StateUnreadable, 0)
	r.untilNoMembers(r.rechecker)
	require.EqualValues(t, 1, r.Committed(t, r.rechecker, r.copies, 0))

	r.Commit(t, r.rechecker, r.copies, hold.Partition, hold.Held.Offset+1)
	r.recheck(rig.AsSubscriber, gate, r.rechecker).has(r.at(0, 1))
}

func TestAnInvalidRecordIsGivenUpAtARebalance(t *testing.T) {
	t.Parallel()
	for state, marshaler := range map[watermark.State]kafka.MarshalerUnmarshaler{watermark.StateInvalidCopy: kafka.DefaultMarshaler{}, watermark.StateUnreadable: envelope{}} {
		t.Run(string(state), func(t *testing.T) {
			t.Parallel()
			r := newFixture(t, 1).withRecheck(marshaler)
			r.commit(r.graph, 1)
			r.Produce(t, r.copies, 0, 2)
			gate := r.waivedGate()
			c := r.recheck(rig.AsSubscriber, gate, r.detector)
			before := r.untilOwnHolds(gate, state, 1)[0]
			r.start(gatedService{form: rig.AsSubscriber, gate: gate}).finishes(1)
			after := r.untilOwnHolds(gate, state, 1)[0]
			assert.True(t, after.Held.Since.After(before.Held.Since))
			assert.Zero(t, after.Held.Offset)
			assert.Empty(t, c.handled())
		})
	}
}

func TestACopyGoesOnOnceItCanBeUnmarshaled(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	failing.Store(true)
	r := newFixture(t, 1).withRecheck(envelope{&failing})
	r.commit(r.graph, 1)
	r.writeCopies(r.at(0, 0))
	gate := r.waivedGate()
	c := r.recheck(rig.AsSubscriber, gate, r.rechecker)
	assert.Contains(t, r.untilOwnHolds(gate, watermark.StateUnreadable, 1)[0].Detail, "the schema registry is down")
	failing.Store(false)
	c.has(r.at(0, 0))
	assert.Empty(t, gate.Status().OwnHolds)
}

func TestACopyOfAPositionThatDoesNotExistIsHeld(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 1)
	r.commit(r.graph, 1)
	originals := []watermark.Position{r.at(math.MaxInt32, 0), {Topic: r.topic + "-gone"}, r.at(0, math.MaxInt64)}
	r.AddPartitions(t, r.copies, len(originals))
	for p, at := range originals {
		r.Publish(t, r.copies, int32(p), "", messageWith("copy", copyMetadata(at)))
	}
	c := r.recheck(rig.AsSubscriber, r.waivedGate(), r.rechecker)
	for i, state := range []watermark.State{watermark.StateTopicMissing, watermark.StateTopicMissing, watermark.StateBehind} {
		rig.Until(t, "the copy is held as "+string(state), func() bool { return c.holds(originals[i]).State == state })
	}
}
