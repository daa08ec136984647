package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
)

const partitions = 3

// names are the topics and groups of one run.
type names struct {
	suffix                                         string
	payments, edges, deadLetters                   string
	waivers, copies                                string // Topics that only the drill has.
	extractor, graph, aggregates                   string
	amlGated, amlUngated, fraudGated, fraudUngated string
	// A twin of aggregates with Watermill's own commits, and a probe behind each of the two.
	timerAggregates, promptProbe, timerProbe string
}

func newNames(suffix string) names {
	return names{
		suffix:   suffix,
		payments: "payments" + suffix, edges: "edges" + suffix, deadLetters: "dead-letters" + suffix,
		waivers: "waivers" + suffix, copies: "payments.recheck" + suffix,
		extractor: "extractor" + suffix, graph: "graph" + suffix, aggregates: "aggregates" + suffix,
		amlGated: "aml-gated" + suffix, amlUngated: "aml-ungated" + suffix,
		fraudGated: "fraud-gated" + suffix, fraudUngated: "fraud-ungated" + suffix,
		timerAggregates: "aggregates-timer" + suffix, promptProbe: "probe-prompt" + suffix, timerProbe: "probe-timer" + suffix,
	}
}

// uniqueSuffix keeps a run on a real cluster apart from everything else there.
func uniqueSuffix() string { return "-example-" + strings.ToLower(rand.Text()[:6]) }

func (n names) groups() []string {
	return []string{
		n.extractor, n.graph, n.aggregates, n.amlGated, n.amlUngated, n.fraudGated, n.fraudUngated,
		n.timerAggregates, n.promptProbe, n.timerProbe,
	}
}

// cluster is the example's use of Kafka, none of which is particular to Headgate.
type cluster struct {
	names
	brokers []string
	admin   sarama.ClusterAdmin
	topics  []string // those that this run has asked to create
	logger  watermill.LoggerAdapter
}

// openCluster creates the run's topics.
func openCluster(brokers []string, n names, logger watermill.LoggerAdapter) (*cluster, error) {
	config := sarama.NewConfig()
	config.Admin.Timeout = 20 * time.Second // the default of 3 s is short for a busy cluster
	admin, err := sarama.NewClusterAdmin(brokers, config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", strings.Join(brokers, ","), err)
	}
	c := &cluster{names: n, brokers: brokers, admin: admin, logger: logger}
	for _, topic := range []string{n.payments, n.edges, n.deadLetters} {
		if err := c.createTopic(topic, partitions); err != nil {
			return nil, errors.Join(err, c.close())
		}
	}
	return c, nil
}

func (c *cluster) createTopic(topic string, partitions int32) error {
	const brokersDefault = -1
	c.topics = append(c.topics, topic)
	if err := c.admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: brokersDefault}, false); err != nil {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}
	return nil
}

func (c *cluster) ends(topic string) (kafka.PartitionOffset, error) {
	subscriber, err := kafka.NewSubscriber(c.subscriberConfig(""), c.logger)
	if err != nil {
		return nil, err
	}
	return subscriber.PartitionOffset(topic)
}

// count returns how many records have been written to a topic.
func (c *cluster) count(topic string) (records int64, err error) {
	ends, err := c.ends(topic)
	for _, end := range ends {
		records += end
	}
	return records, err
}

// close deletes the run's groups and topics.
func (c *cluster) close() error {
	var errs []error
	for _, group := range c.groups() {
		if err := c.admin.DeleteConsumerGroup(group); err != nil && !errors.Is(err, sarama.ErrGroupIDNotFound) {
			errs = append(errs, fmt.Errorf("delete group %s: %w", group, err))
		}
	}
	for _, topic := range c.topics {
		if err := c.admin.DeleteTopic(topic); err != nil && !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
			errs = append(errs, fmt.Errorf("delete topic %s: %w", topic, err))
		}
	}
	return errors.Join(append(errs, c.admin.Close())...)
}

// joined reports whether each of the groups has its member.
func (c *cluster) joined(ids ...string) bool {
	groups, err := c.admin.DescribeConsumerGroups(ids)
	if err != nil {
		return false // a new cluster has no coordinator yet
	}
	for _, group := range groups {
		if group.State != "Stable" {
			return false
		}
	}
	return true
}

func (c *cluster) subscriberConfig(group string) kafka.SubscriberConfig {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	return kafka.SubscriberConfig{
		Brokers:               c.brokers,
		ConsumerGroup:         group,
		Unmarshaler:           kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: config,
	}
}

// consume is a plain Watermill service, with no Headgate code.
func (c *cluster) consume(ctx context.Context, config kafka.SubscriberConfig, topic string, handler message.NoPublishHandlerFunc) error {
	subscriber, err := kafka.NewSubscriber(config, c.logger)
	if err != nil {
		return err
	}
	return c.route(ctx, subscriber, topic, handler)
}

// route runs a router with one handler until ctx ends, and closes the subscriber.
func (c *cluster) route(ctx context.Context, subscriber message.Subscriber, topic string, handler message.NoPublishHandlerFunc) error {
	router := message.NewDefaultRouter(c.logger)
	router.AddConsumerHandler(topic, topic, subscriber, handler)
	return errors.Join(router.Run(ctx), subscriber.Close())
}

func (c *cluster) newPublisher() (*kafka.Publisher, error) {
	config := kafka.DefaultSaramaSyncPublisherConfig()
	// With Watermill's default of acks=1, a leader that dies can take a payment with it.
	config.Producer.RequiredAcks = sarama.WaitForAll
	return kafka.NewPublisher(kafka.PublisherConfig{
		Brokers:               c.brokers,
		OverwriteSaramaConfig: config,
		Marshaler: kafka.NewWithPartitioningMarshaler(func(_ string, msg *message.Message) (string, error) {
			return msg.Metadata.Get("key"), nil
		}),
	}, c.logger)
}

func publish[Event payment | edge](publisher message.Publisher, topic, key string, event Event) error {
	payload, err := json.Marshal(event)
	if err != nil {
		return err
	}
	msg := message.NewMessage(watermill.NewUUID(), payload)
	msg.Metadata.Set("key", key)
	return publisher.Publish(topic, msg)
}

func decoding[Event payment | edge](handle func(*message.Message, Event) error) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		var event Event
		if err := json.Unmarshal(msg.Payload, &event); err != nil {
			return fmt.Errorf("%w: %w", errMalformed, err)
		}
		return handle(msg, event)
	}
}
