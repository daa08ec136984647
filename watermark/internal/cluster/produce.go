package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

// Produce writes one record with no key to a topic's first partition, with acks=all, and returns the
// timestamp that Kafka stored. The topic must have been described. No tracker calls it.
//
// It never sends twice, since a late repeat could undo a newer record. If ctx ends first, the record may still land.
func (c *Client) Produce(ctx context.Context, topic string, value []byte, timestamp time.Time) (time.Time, error) {
	message := &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(value), Timestamp: timestamp}
	done := make(chan error, 1)
	go func() { done <- c.produce(ctx, message) }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	switch {
	case err == nil:
		return message.Timestamp, nil
	case errors.Is(err, sarama.ErrTopicAuthorizationFailed):
		return time.Time{}, fmt.Errorf("this login needs Write on topic %q", topic)
	case errors.Is(err, sarama.ErrInvalidRecord):
		return time.Time{}, fmt.Errorf("the record has no key, so cleanup.policy must not be compact: %w", err)
	default:
		return time.Time{}, fmt.Errorf("the record was not acknowledged, and may or may not have been written: %w", err)
	}
}

func (c *Client) produce(ctx context.Context, message *sarama.ProducerMessage) error {
	config, user := sarama.NewConfig(), c.dialer.config
	config.ClientID, config.Net, config.ApiVersionsRequest = user.ClientID, user.Net, user.ApiVersionsRequest
	config.Version = sarama.V1_0_0_0 // Every broker since then takes it.
	config.Metadata.AllowAutoTopicCreation, config.Metadata.Full = false, false
	config.Producer.RequiredAcks, config.Producer.Retry.Max = sarama.WaitForAll, 0
	config.Producer.Partitioner, config.Producer.Return.Successes = sarama.NewManualPartitioner, true

	leader, err := c.addr(c.leadersOf(message.Topic)(0))
	if err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer([]string{leader}, config)
	if err != nil {
		return err
	}
	defer func() { _ = producer.Close() }()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	_, _, err = producer.SendMessage(message)
	return err
}
