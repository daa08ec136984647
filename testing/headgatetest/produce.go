package headgatetest

import (
	"context"
	"strconv"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Produce appends n records to a partition, and returns once Kafka has
// acknowledged them all. [kafka.DefaultMarshaler] reads each as a message with
// a unique UUID, whose payload is its number in this call: "0", "1" and so on.
func (c *Cluster) Produce(t testing.TB, topic string, partition int32, n int) {
	t.Helper()
	if n < 0 {
		t.Fatalf("headgatetest: can't produce %d records", n)
	}
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = newRecord(topic, partition, watermill.NewUUID(), []byte(strconv.Itoa(i)))
	}
	if err := c.write(records...); err != nil {
		t.Fatalf("headgatetest: produce to %s/%d: %v", topic, partition, err)
	}
}

func newRecord(topic string, partition int32, uuid string, payload []byte) *kgo.Record {
	return &kgo.Record{
		Topic:     topic,
		Partition: partition,
		Value:     payload,
		Headers:   []kgo.RecordHeader{{Key: kafka.UUIDHeaderKey, Value: []byte(uuid)}},
	}
}

// write produces the records and sets their offsets. It does so on a new
// client, which remembers nothing of a topic that has since grown or been
// recreated.
func (c *Cluster) write(records ...*kgo.Record) error {
	client, err := c.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return client.ProduceSync(ctx, records...).FirstErr()
}
