package harness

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

	"github.com/headgate/headgate/watermark"
)

const partitions = 3

// names are the topics and groups of one run.
type names struct {
	suffix                                         string
	payments, edges, deadLetters                   string
	waivers, copies                                string // Only the drill has these topics.
	extractor, graph, aggregates                   string
	amlGated, amlUngated, fraudGated, fraudUngated string
	// timerAggregates is a twin of aggregates with Watermill's own commits. Each of the two has a probe behind it.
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

// graphDependency is what a payment passes on its way into the graph.
func (n names) graphDependency() watermark.Dependency {
	return watermark.Dependency{Topic: n.payments, Group: n.extractor, Then: []watermark.Stage{{Topic: n.edges, Group: n.graph}}}
}

// cluster is the example's use of Kafka, none of which is particular to Headgate.
type cluster struct {
	names
	brokers []string
	admin   sarama.ClusterAdmin
	topics  []string // This run has asked to create these.
	logger  watermill.LoggerAdapter
}

// openCluster creates the run's topics.
func openCluster(brokers []string, n names, logger watermill.LoggerAdapter) (*cluster, error) {
	config := sarama.NewConfig()
	config.Admin.Timeout = 20 * time.Second // The default of 3 s is short for a busy cluster.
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
		return false // A new cluster has no coordinator yet.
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

func publish(publisher message.Publisher, topic string, p payment) error {
	payload, err := json.Marshal(p)
	if err != nil {
		return err
	}
	msg := message.NewMessage(watermill.NewUUID(), payload)
	msg.Metadata.Set("key", p.From)
	return publisher.Publish(topic, msg)
}
