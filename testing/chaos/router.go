package main

import (
	"context"
	"errors"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// consumer is one handler of a router.
type consumer struct {
	topic      string
	subscriber message.Subscriber
	middleware []message.HandlerMiddleware
	handle     message.NoPublishHandlerFunc
}

// route runs a Watermill router until ctx ends.
func route(ctx context.Context, logger watermill.LoggerAdapter, consumers ...consumer) error {
	router, err := message.NewRouter(message.RouterConfig{}, logger)
	if err != nil {
		return err
	}
	for _, c := range consumers {
		router.AddConsumerHandler(c.topic, c.topic, c.subscriber, c.handle).AddMiddleware(c.middleware...)
	}
	if err := router.Run(ctx); ctx.Err() == nil {
		return err
	}
	for _, c := range consumers {
		err = errors.Join(err, c.subscriber.Close())
	}
	return err
}

// subscriberConfig keeps Watermill's start, at the newest offset.
func subscriberConfig(s spec) kafka.SubscriberConfig {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Group.Session.Timeout = sessionTimeout
	config.Consumer.Group.Heartbeat.Interval = heartbeatInterval
	config.Consumer.Group.Rebalance.Timeout = rebalanceTimeout
	config.Consumer.Group.Rebalance.Retry.Backoff = 500 * time.Millisecond
	config.Consumer.Retry.Backoff = 500 * time.Millisecond
	config.Metadata.RefreshFrequency = 3 * time.Second
	config.Net.ReadTimeout = rebalanceTimeout + 2*time.Second
	if s.Group == viaOrigin {
		config.Version = sarama.V2_8_0_0
		config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
	}
	return kafka.SubscriberConfig{
		Brokers: s.Brokers, ConsumerGroup: s.Group.String(), Unmarshaler: kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: config, NackResendSleep: 10 * time.Millisecond,
	}
}

func position(msg *message.Message) watermark.Position {
	partition, _ := kafka.MessagePartitionFromCtx(msg.Context())
	offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
	return watermark.Position{Topic: message.SubscribeTopicFromCtx(msg.Context()), Partition: partition, Offset: offset}
}
