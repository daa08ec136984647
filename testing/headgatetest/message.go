package headgatetest

import (
	"fmt"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/watermark"
)

// The position travels in metadata, since gochannel drops a message's context.
const (
	positionKey    = "headgatetest_position"
	positionFormat = "%s %d %d" // a topic's name has no space
)

// Message writes a record, and returns a message with the same UUID and payload
// that carries the record's position. Publish it on gochannel, to a router
// whose gate has [Position] as its Config.Position.
func (c *Cluster) Message(t testing.TB, topic string, partition int32, payload []byte) *message.Message {
	t.Helper()
	return c.Publish(t, topic, partition, "", message.NewMessage(watermill.NewUUID(), payload))
}

// Publish writes msg as [kafka.DefaultMarshaler] would, with its UUID and
// metadata, and with the key unless that is empty. It returns a copy of msg that
// carries the record's position, as [Cluster.Message] does.
func (c *Cluster) Publish(t testing.TB, topic string, partition int32, key string, msg *message.Message) *message.Message {
	t.Helper()
	if msg.Metadata.Get(kafka.UUIDHeaderKey) != "" {
		t.Fatalf("headgatetest: metadata %s is reserved for the message's UUID", kafka.UUIDHeaderKey)
	}
	msg = msg.Copy()
	delete(msg.Metadata, positionKey) // That of an earlier record.
	record := newRecord(topic, partition, msg.UUID, msg.Payload)
	if key != "" {
		record.Key = []byte(key)
	}
	for name, value := range msg.Metadata {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	if err := c.write(record); err != nil {
		t.Fatalf("headgatetest: produce to %s/%d: %v", topic, partition, err)
	}
	msg.Metadata.Set(positionKey, fmt.Sprintf(positionFormat, topic, partition, record.Offset))
	return msg
}

// Position returns the position of a message from [Cluster.Publish] or
// [Cluster.Message], or of a copy of one. It reports false for any other message.
func Position(msg *message.Message) (watermark.Position, bool) {
	var p watermark.Position
	if _, err := fmt.Sscanf(msg.Metadata.Get(positionKey), positionFormat, &p.Topic, &p.Partition, &p.Offset); err != nil {
		return watermark.Position{}, false
	}
	return p, true
}

// CommitPast commits for a group as if it had just handled msg, which must
// come from [Cluster.Publish] or [Cluster.Message]. That covers the earlier
// messages of its partition too, and none of the later ones.
func (c *Cluster) CommitPast(t testing.TB, group string, msg *message.Message) {
	t.Helper()
	p := mustPosition(t, msg)
	c.Commit(t, group, p.Topic, p.Partition, p.Offset+1)
}

func mustPosition(t testing.TB, msg *message.Message) watermark.Position {
	t.Helper()
	p, ok := Position(msg)
	if !ok {
		t.Fatalf("headgatetest: message %s has no position; use the one that Cluster.Publish or Cluster.Message returns", msg.UUID)
	}
	return p
}
