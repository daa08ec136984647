package headgate_test

import (
	"encoding/json"
	"errors"
	"math"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// storedCopy is a record of the recheck topic, as testdata has it.
type storedCopy struct {
	Value   string            `json:"value"`
	Headers map[string]string `json:"headers"`
}

// Copies outlive a deploy. Never change the fixture: add one for a new version.
func TestVersionOneOfACopyIsReadAndWritten(t *testing.T) {
	t.Parallel()
	var fixture storedCopy
	require.NoError(t, json.Unmarshal(orPanic(os.ReadFile("testdata/copy-v1.json")), &fixture))
	r := newRecheckFixture(t, 0)
	r.topic = r.NamedTopic(t, "payments.v1", 2)
	stored := &kgo.Record{Topic: r.copies, Value: []byte(fixture.Value)}
	for key, value := range fixture.Headers {
		stored.Headers = append(stored.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	}
	r.write(stored)

	r.Produce(t, r.topic, 1, 2)
	r.Commit(t, r.detector, r.topic, 1, 2)
	original := message.NewMessage("payment-17", []byte(`{"amount":900}`))
	original.Metadata.Set("name", "PaymentMade")
	r.Publish(t, r.topic, 1, "account 7\x00\xff", original)
	gate := r.waivedGate()
	r.untilHandled(r.start(gatedService{form: rig.AsSubscriber, gate: gate}).journal, 1, []int64{2})

	c := r.recheck(rig.AsSubscriber, gate, r.rechecker)
	c.holds(r.at(1, 2))
	r.commit(r.graph, 0, 3)
	c.has(r.at(1, 2), r.at(1, 2))
	read, written := c.messages[0], c.messages[1]
	assert.Equal(t, read.Metadata, written.Metadata)
	assert.Equal(t, read.Payload, written.Payload)
	assert.NotContains(t, []string{"", original.UUID}, written.UUID)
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

func TestACopyKeepsAnyBytesThroughAnyMarshaler(t *testing.T) {
	t.Parallel()
	var every strings.Builder
	for b := range 256 {
		every.WriteByte(byte(b))
	}
	anyBytes := every.String() + "%41"
	byKey := kafka.NewWithPartitioningMarshaler(func(_ string, msg *message.Message) (string, error) {
		key, _ := kafka.MessageKeyFromCtx(msg.Context())
		return string(key), nil
	})
	for name, marshaler := range map[string]kafka.MarshalerUnmarshaler{"default": kafka.DefaultMarshaler{}, "by key": byKey, "JSON": envelope{}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newFixture(t, 0).withRecheck(marshaler)
			original := message.NewMessage(anyBytes, []byte(anyBytes))
			original.Metadata.Set(anyBytes, anyBytes)
			r.Publish(t, r.topic, 0, anyBytes, original)
			gate := r.waivedGate()
			r.start(gatedService{form: rig.AsSubscriber, gate: gate}).finishes(1)
			r.commit(r.graph, 1)
			c := r.recheck(rig.AsSubscriber, gate, r.rechecker)
			c.has(r.at(0, 0))

			got := c.messages[0]
			assert.Equal(t, original.Payload, got.Payload)
			assert.Equal(t, anyBytes, orPanic(url.PathUnescape(got.Metadata.Get("headgate_recheck_uuid"))))
			assert.Equal(t, anyBytes, orPanic(url.PathUnescape(got.Metadata.Get("headgate_recheck_key"))))
			if name != "JSON" {
				assert.Equal(t, anyBytes, got.Metadata.Get(anyBytes))
			}
			if key, _ := kafka.MessageKeyFromCtx(got.Context()); name == "by key" {
				assert.Equal(t, anyBytes, string(key))
			}
		})
	}
}

func TestAProducersMetadataNeitherMakesACopyNorGetsIntoOne(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		r.commit(r.graph, 1)
		r.Publish(t, r.topic, 0, "", messageWith("forwarded", copyMetadata(r.at(0, 0)),
			message.Metadata{"headgate_recheck_uuid": "other", "headgate_recheck_key": "other", "headgate_recheck_later": "other", "kept": "yes"}))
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
		assert.Equal(t, messageWith("", copyMetadata(r.at(0, 1)), message.Metadata{"headgate_recheck_uuid": "forwarded", "kept": "yes"}).Metadata, c.messages[0].Metadata)
	})
}

func TestARecordWithNoValidPositionIsHeldWithItsReason(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 1)
	r.commit(r.graph, 1)
	cases := []struct{ key, value, reason string }{
		{"version", "", "no metadata headgate_recheck_version"},
		{"version", "2", `version "2", and this release reads version 1`},
		{"version", "\n\xff" + strings.Repeat("9", 10_000), `version "\n\xff999`},
		{"topic", "", "no metadata headgate_recheck_topic"},
		{"topic", "refunds", `no dependency names topic "refunds"`},
		{"topic", "rates", `"rates" is in Ungated`},
		{"topic", "\n\xff" + strings.Repeat("x", 10_000), `topic "\n\xffxxx`},
		{"topic", r.copies, "the recheck topic itself"},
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
	assert.Contains(t, hold.Detail, "it can't be unmarshaled")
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
	for name, marshaler := range map[string]kafka.MarshalerUnmarshaler{"with no position": kafka.DefaultMarshaler{}, "that can't be unmarshaled": envelope{}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newFixture(t, 1).withRecheck(marshaler)
			r.commit(r.graph, 1)
			r.Produce(t, r.copies, 0, 2)
			gate := r.waivedGate()
			c := r.recheck(rig.AsSubscriber, gate, r.detector)
			before := r.untilOwnHolds(gate, watermark.StateInvalidCopy, 1)[0]
			r.start(gatedService{form: rig.AsSubscriber, gate: gate}).finishes(1)
			after := r.untilOwnHolds(gate, watermark.StateInvalidCopy, 1)[0]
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
