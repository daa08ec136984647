package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

const (
	// attempts is how often a question is asked, if it fails in a way that may pass, such as a leader's move.
	attempts = 3
	// attemptPause is the time between two attempts.
	attemptPause = 100 * time.Millisecond
)

// ask gets the topics' metadata and then asks a question, all within the time of one step.
func (c *Connection) ask(ctx context.Context, topics []string, question func(context.Context, kafkaconn.Metadata) error) error {
	ctx, cancel := Within(ctx, c.StepTimeout())
	defer cancel()
	for attempt := 1; ; attempt++ {
		metadata, err := c.metadata(ctx, topics)
		if err == nil {
			err = question(ctx, metadata)
		}
		if err == nil || isLasting(err) || attempt == attempts {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(attemptPause):
		}
	}
}

// isLasting reports whether another attempt would fail in the same way.
func isLasting(err error) bool {
	return errors.Is(err, kafkaconn.ErrDenied) || errors.Is(err, kafkaconn.ErrNoTopic) || errors.Is(err, kafkaconn.ErrLogin)
}

// metadata returns the topics' metadata. It asks nothing if there is no topic and the brokers are known.
func (c *Connection) metadata(ctx context.Context, topics []string) (kafkaconn.Metadata, error) {
	if len(topics) == 0 && c.client.BrokerCount() > 0 {
		return kafkaconn.Metadata{}, nil
	}
	return c.client.Metadata(ctx, topics...)
}

// Within returns a context whose end reads as Kafka's silence.
func Within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, noAnswer(limit))
}

func noAnswer(limit time.Duration) error { return fmt.Errorf("no answer within %s", limit) }

// partitionsOf names every partition of the topics.
func partitionsOf(metadata kafkaconn.Metadata, topics ...string) kafkaconn.Partitions {
	partitions := kafkaconn.Partitions{}
	for _, topic := range topics {
		for p := range int32(metadata.Topics[topic].Partitions) {
			partitions[topic] = append(partitions[topic], p)
		}
	}
	return partitions
}
