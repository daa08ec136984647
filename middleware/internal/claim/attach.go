// Package claim changes a Watermill subscriber so that a message can be held for long and
// none is lost. It serves both forms of the gate, and judges no message.
//
// [Attach] puts it between sarama and Watermill. From then on each partition that the
// subscriber reads has a lease, which knows when the partition is revoked and can keep an
// offset from being committed. A gate finds its [Partition] of that lease in its [Table].
//
// Of ours it imports commit, hook, judge, queue, retry, start, kafkaconn, and watermark for its types.
package claim

import (
	"sync"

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

// Config is what a gate gives the subscribers that it is attached to.
type Config struct {
	// ClusterID, unless empty, is the only cluster to talk to.
	ClusterID string
	Table     *Table
	OwnHolds  *judge.OwnHolds
	Losses    *start.Losses
	Logger    watermill.LoggerAdapter

	// Ungated lists the topics that get no lease. Their group still commits its start.
	Ungated []string
	// Topics is told of the others, for as long as they are read.
	Topics Topics
	// Judges makes a partition's judge, at its first message.
	Judges judge.Maker
	// BySubscriber means that the gate's subscriber holds the messages, and not its middleware.
	BySubscriber bool

	// RecheckTopic is empty unless the gate makes copies. Each partition then keeps its latest record as Kafka gave it.
	// On this topic a new reader starts at the oldest record, and no offset is committed unless its message has come to the gate.
	RecheckTopic string
	// Unmarshal, if set, is called in place of the user's Unmarshaler.
	Unmarshal func(*sarama.ConsumerMessage, kafka.Unmarshaler) (*message.Message, error)
}

// Topics has a gate follow a topic from Cover until Uncover. Cover fails if no dependency applies to the topic.
type Topics interface {
	Cover(topic string) error
	Uncover(topic string)
}

// Attachment is one gate on one subscriber config. It serves every subscription that is made from that.
type Attachment struct {
	config Config
	// subscriber is the config with its defaults, before the gate's tracer and dialer were put in.
	subscriber   kafka.SubscriberConfig
	topics       readTopics
	wrongCluster wrongCluster

	judgesMu sync.Mutex // It keeps the calls of config.Judges from overlapping.
}

// Attach changes the struct, and nothing that it points to. After an error the struct is as it was.
func Attach(subscriber *kafka.SubscriberConfig, config Config) (*Attachment, error) {
	a := &Attachment{config: config, subscriber: hook.WithDefaults(*subscriber)}
	if err := a.subscriber.Validate(); err != nil {
		return nil, err
	}
	a.topics.gate = config.Topics
	a.wrongCluster.attachment = a

	saramaConfig := hook.OwnSaramaConfig(a.subscriber)
	// With this off, a commit that is out of range would stop the group before its start could be mended.
	saramaConfig.Consumer.Group.ResetInvalidOffsets = true
	if err := kafkaconn.KeepToCluster(saramaConfig, config.ClusterID, a.wrongCluster.checked); err != nil {
		return nil, err
	}
	subscriber.OverwriteSaramaConfig = saramaConfig
	subscriber.Unmarshaler = unmarshaler{a}
	subscriber.Tracer = resumingTracer{hook.Around(a.subscriber, a.wrapHandler), a}
	return a, nil
}

// Close takes the attachment's trouble out of the status. It is called when its subscriptions have ended.
func (a *Attachment) Close() { a.wrongCluster.end() }

// wrapHandler is called for each subscription with a group, and again whenever that reconnects.
func (a *Attachment) wrapHandler(inner sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
	c := a.config
	leasing := &groupHandler{inner: inner, attachment: a, order: newAckOrder(c.BySubscriber)}
	starting := start.Handler(leasing, start.Config{
		Subscriber: a.subscriber,
		ClusterID:  c.ClusterID,
		Logger:     c.Logger,
		Gate:       &start.Gate{OwnHolds: c.OwnHolds, Losses: c.Losses, FromOldest: c.RecheckTopic},
	})
	return commit.Handler(starting, commit.Config{Subscriber: a.subscriber, ClusterID: c.ClusterID, Logger: c.Logger})
}

// newClient returns a client of the subscriber's brokers, which connects when it is first used.
func (a *Attachment) newClient() (*kafkaconn.Member, error) {
	s := a.subscriber
	return kafkaconn.NewMember(s.Brokers, s.OverwriteSaramaConfig, s.ConsumerGroup, a.config.ClusterID)
}

func (a *Attachment) newJudge(r judge.Reader) (judge.Judge, error) {
	a.judgesMu.Lock()
	defer a.judgesMu.Unlock()
	return a.config.Judges(r)
}

func (a *Attachment) reader(topic string, partition int32) judge.Reader {
	return judge.Reader{Topic: topic, Partition: partition, ConsumerGroup: a.subscriber.ConsumerGroup}
}
