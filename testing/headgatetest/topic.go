package headgatetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic creates a topic with a unique name, and returns that name once every
// broker knows the topic. On a real cluster it is deleted when the test ends.
func (c *Cluster) Topic(t testing.TB, partitions int) string {
	t.Helper()
	return c.NamedTopic(t, unique("topic"), partitions)
}

// NamedTopic is [Cluster.Topic] for a service whose topic has a fixed name. It
// fails the test if the topic exists, so on a real cluster only one test at a
// time can use a name.
func (c *Cluster) NamedTopic(t testing.TB, topic string, partitions int) string {
	t.Helper()
	if partitions < 1 || partitions > math.MaxInt32 {
		t.Fatalf("headgatetest: a topic can't have %d partitions", partitions)
	}
	err := retry(func(ctx context.Context) error {
		const brokersDefault = -1
		_, err := c.admin.CreateTopic(ctx, int32(partitions), brokersDefault, nil, topic)
		return err
	})
	if errors.Is(err, kerr.TopicAlreadyExists) {
		t.Fatalf("headgatetest: topic %q exists: create it before the service starts, and in one test at a time", topic)
	}
	if err != nil {
		t.Fatalf("headgatetest: create topic %q: %v", topic, err)
	}
	if c.embedded == nil {
		t.Cleanup(func() {
			ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
			defer cancel()
			if _, err := c.admin.DeleteTopic(ctx, topic); err != nil {
				t.Logf("headgatetest: delete topic %s: %v", topic, err)
			}
		})
	}
	c.awaitPartitions(t, topic, partitions)
	return topic
}

// AddPartitions grows a topic to total partitions, and returns once every
// broker knows them.
func (c *Cluster) AddPartitions(t testing.TB, topic string, total int) {
	t.Helper()
	err := retry(func(ctx context.Context) error {
		responses, err := c.admin.UpdatePartitions(ctx, total, topic)
		if err != nil {
			return err
		}
		return responses.Error()
	})
	if err != nil {
		t.Fatalf("headgatetest: grow topic %s to %d partitions: %v", topic, total, err)
	}
	c.awaitPartitions(t, topic, total)
}

// awaitPartitions waits until every broker lists the partitions and their
// leaders serve them. Apache Kafka acknowledges a change before either is so.
func (c *Cluster) awaitPartitions(t testing.TB, topic string, total int) {
	t.Helper()
	err := retry(func(ctx context.Context) error {
		brokers, err := c.admin.ListBrokers(ctx)
		if err != nil {
			return err
		}
		for _, broker := range brokers {
			listed, err := countPartitions(ctx, c.client.Broker(int(broker.NodeID)), topic)
			if err == nil && listed < total {
				err = kerr.UnknownTopicOrPartition
			}
			if err != nil {
				return fmt.Errorf("broker %d: %w", broker.NodeID, err)
			}
		}
		ends, err := c.admin.ListEndOffsets(ctx, topic)
		if err != nil {
			return err
		}
		if len(ends[topic]) < total {
			return kerr.UnknownTopicOrPartition
		}
		return ends.Error()
	})
	if err != nil {
		t.Fatalf("headgatetest: wait for %d partitions of topic %s: %v", total, topic, err)
	}
}

// countPartitions asks a broker, never a cache, how many partitions a topic has.
func countPartitions(ctx context.Context, broker kmsg.Requestor, topic string) (int, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 {
		return 0, kerr.UnknownTopicOrPartition
	}
	return len(response.Topics[0].Partitions), kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

func unique(prefix string) string {
	return prefix + "-" + strings.ToLower(rand.Text()[:10])
}
