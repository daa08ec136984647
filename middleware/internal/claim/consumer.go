// Package claim reads one topic through Watermill's subscriber so that a message can be held
// for long and none is lost. It decides how far a partition is read ahead, and
// which brokers are used. It judges no message. Of ours it imports any of
// middleware/internal but recheck and statuspage, kafkaconn, and watermark for its states.
package claim

import (
	"context"
	"errors"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/commit"
	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/start"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// Config is for one subscription.
type Config struct {
	Subscriber kafka.SubscriberConfig
	Topic      string
	ClusterID  string // Unless empty, the only cluster to talk to.
	OwnHolds   *judge.OwnHolds
	Losses     *start.Losses
	Logger     watermill.LoggerAdapter
	// Own is called before a claim's first message. With no group there are no claims.
	Own func(partition int32, lease Lease) Owner
}

// Lease is a partition, for as long as it is ours.
type Lease struct {
	Owned context.Context // Ends when the partition is revoked.
	// GiveUp makes Watermill let go of a message without marking it.
	GiveUp func(*message.Message)
}

// Owner has a partition until Close. If its topic is Replaced, the claim ends.
type Owner interface {
	Replaced() <-chan struct{}
	Close()
}

// Consumer is one subscription's side towards Kafka.
type Consumer struct {
	Config

	ctx          context.Context
	client       *kafkaconn.Member
	wrongCluster wrongCluster
}

// NewConsumer returns a consumer that reads until ctx ends.
func NewConsumer(ctx context.Context, config Config) *Consumer {
	c := &Consumer{Config: config, ctx: ctx}
	c.wrongCluster.consumer = c
	return c
}

// Open makes a kafka.Subscriber for this topic alone, so that its tracer knows whose claims it sees.
func (c *Consumer) Open() (_ <-chan *message.Message, err error) {
	config := c.Subscriber
	if c.client, err = kafkaconn.NewMember(config.Brokers, config.OverwriteSaramaConfig, config.ConsumerGroup, c.ClusterID); err != nil {
		return nil, err
	}
	// Without full metadata sarama connects only later, too late for Subscribe to fail.
	if !config.OverwriteSaramaConfig.Metadata.Full {
		if wrong, ok := errors.AsType[*kafkaconn.WrongClusterError](c.client.Ping(c.ctx)); ok {
			return nil, explain(wrong)
		}
	}
	config.OverwriteSaramaConfig = hook.OwnSaramaConfig(config)
	// With it off, a commit that is out of range would stop the group before the starter could mend it.
	config.OverwriteSaramaConfig.Consumer.Group.ResetInvalidOffsets = true
	if err := kafkaconn.KeepToCluster(config.OverwriteSaramaConfig, c.ClusterID, c.wrongCluster.checked); err != nil {
		return nil, err
	}
	config.Tracer = resumingTracer{hook.Around(config, func(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
		h = &claimHandler{ConsumerGroupHandler: h, consumer: c}
		h = start.Handler(h, start.Config{Subscriber: c.Subscriber, ClusterID: c.ClusterID, Logger: c.Logger, Gate: &start.Gate{OwnHolds: c.OwnHolds, Losses: c.Losses}})
		return commit.Handler(h, commit.Config{Subscriber: c.Subscriber, ClusterID: c.ClusterID, Logger: c.Logger})
	}), c}
	inner, err := kafka.NewSubscriber(config, c.Logger)
	if err != nil {
		return nil, err
	}
	messages, err := inner.Subscribe(c.ctx, c.Topic)
	if wrong, ok := errors.AsType[*kafkaconn.WrongClusterError](err); ok {
		err = explain(wrong)
	}
	if err == nil {
		c.Losses.Begin(c.Topic, config.ConsumerGroup)
	}
	return messages, err
}

// Close comes after the context has ended, whether or not Open succeeded.
func (c *Consumer) Close() {
	if c.client != nil {
		c.client.Disconnect()
	}
	c.wrongCluster.end()
}

func (c *Consumer) reader(partition int32) judge.Reader {
	return judge.Reader{Topic: c.Topic, Partition: partition, ConsumerGroup: c.Subscriber.ConsumerGroup}
}
