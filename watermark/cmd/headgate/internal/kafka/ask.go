package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// A question is asked again after a failure that may pass, such as a leader's move.
const attempts, attemptPause = 3, 100 * time.Millisecond

// ask describes the topics and then asks, all within the connection's patience.
func (c *Connection) ask(ctx context.Context, topics []string, question func(context.Context, kafkaconn.Metadata) error) (err error) {
	ctx, cancel := Within(ctx, c.Patience())
	defer cancel()
	for attempt := 1; ; attempt++ {
		var m kafkaconn.Metadata
		if m, err = c.describe(ctx, topics); err == nil {
			err = question(ctx, m)
		}
		lasting := errors.Is(err, kafkaconn.ErrDenied) || errors.Is(err, kafkaconn.ErrNoTopic) || errors.Is(err, kafkaconn.ErrLogin)
		if err == nil || lasting || attempt == attempts {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(attemptPause):
		}
	}
}

// describe asks nothing if there is no topic and the brokers are known.
func (c *Connection) describe(ctx context.Context, topics []string) (kafkaconn.Metadata, error) {
	if len(topics) == 0 && c.client.BrokerCount() > 0 {
		return kafkaconn.Metadata{}, nil
	}
	return c.client.Describe(ctx, topics...)
}

// Within returns a context whose end reads as Kafka's silence.
func Within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, noAnswer(limit))
}

func noAnswer(limit time.Duration) error { return fmt.Errorf("no answer within %s", limit) }

// partitionsOf names every partition of the topics.
func partitionsOf(m kafkaconn.Metadata, topics ...string) kafkaconn.Partitions {
	partitions := kafkaconn.Partitions{}
	for _, topic := range topics {
		for p := range int32(m.Topics[topic].Partitions) {
			partitions[topic] = append(partitions[topic], p)
		}
	}
	return partitions
}
