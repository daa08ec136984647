// Package headgatetest is a kit for testing gated services: a Kafka cluster,
// records to hold, and ways to commit on behalf of a dependency and to waive it.
//
// Start with [New]. A test holds a message, and then releases it:
//
//	cluster := headgatetest.New(t)
//	topic := cluster.Topic(t, 1)
//	... // Start the gated service on cluster.Brokers().
//	msg := cluster.Publish(t, topic, 0, "alice", message.NewMessage(watermill.NewUUID(), payment))
//	headgatetest.AwaitHeld(t, gate, "graph", msg)
//	cluster.CommitPast(t, "graph", msg)
//
// Such a test needs only Go, since the cluster is embedded in the
// process. With HEADGATE_TEST_BROKERS set, the same test uses a real one.
// In a [Bubble] it runs on fake time.
//
// A wait for the service, such as [AwaitHeld], fails the test after 10 seconds, or
// after a minute on a real cluster. HEADGATE_TEST_TIMEOUT, such as 30s, sets another time.
//
// Methods that take a [testing.TB] fail the test rather than return an error.
// A [Cluster] is safe for concurrent use.
package headgatetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/headgate/headgate/testing/internal/bubble"
)

const (
	brokersVariable = "HEADGATE_TEST_BROKERS"
	connectTimeout  = 10 * time.Second
)

// Cluster is a Kafka cluster, embedded or real.
type Cluster struct {
	brokers  []string
	client   *kgo.Client
	admin    *kadm.Client
	embedded *kfake.Cluster // nil if the cluster is someone else's
}

// New returns the cluster whose comma-separated addresses are in
// HEADGATE_TEST_BROKERS, or else a new embedded one. It is closed when the
// test ends.
func New(t testing.TB) *Cluster {
	t.Helper()
	open := Start
	if list := os.Getenv(brokersVariable); list != "" && !bubble.Inside() {
		open = func() (*Cluster, error) { return Connect(strings.Split(list, ",")...) }
	}
	c, err := open()
	if err != nil {
		t.Fatalf("%v (%s=%q)", err, brokersVariable, os.Getenv(brokersVariable))
	}
	t.Cleanup(c.Close)
	return c
}

// Start runs an embedded cluster of three brokers on loopback, or in memory in a
// [Bubble], whatever the environment says. Like Apache Kafka by default, it creates
// an unknown topic, with one partition, for a client that asks it to.
func Start() (*Cluster, error) {
	embedded, err := bubble.NewCluster(
		kfake.NumBrokers(3),
		kfake.AllowAutoTopicCreation(),
		kfake.DefaultNumPartitions(1),
	)
	if err != nil {
		return nil, fmt.Errorf("headgatetest: start the embedded cluster: %w", err)
	}
	c, err := Connect(embedded.ListenAddrs()...)
	if err != nil {
		embedded.Close()
		return nil, err
	}
	c.embedded = embedded
	return c, nil
}

// Connect uses a running cluster, in plain text and with no login. It fails if
// no broker answers.
func Connect(brokers ...string) (*Cluster, error) {
	c := &Cluster{}
	for _, broker := range brokers {
		c.brokers = append(c.brokers, strings.TrimSpace(broker))
	}
	if len(c.brokers) == 0 || slices.Contains(c.brokers, "") {
		return nil, errors.New("headgatetest: a broker address is missing; want host:port")
	}

	client, err := c.newClient()
	if err != nil {
		return nil, fmt.Errorf("headgatetest: connect to %v: %w", c.brokers, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("headgatetest: no broker answers at %v: %w", c.brokers, err)
	}
	c.client, c.admin = client, kadm.NewClient(client)
	return c, nil
}

// Brokers returns the addresses to give to a client.
func (c *Cluster) Brokers() []string {
	return slices.Clone(c.brokers)
}

// Close disconnects, and stops the cluster if it is embedded.
func (c *Cluster) Close() {
	c.client.Close()
	if c.embedded != nil {
		c.embedded.Close()
	}
}

func (c *Cluster) newClient() (*kgo.Client, error) {
	return kgo.NewClient(
		kgo.SeedBrokers(c.brokers...),
		kgo.Dialer(bubble.Dialer{}.DialContext),
		kgo.ClientID("headgatetest"),
		// Later versions commit by topic ID, which goes stale when a test recreates a topic.
		kgo.MaxVersions(kversion.V3_9_0()),
		kgo.MetadataMinAge(retryInterval),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
	)
}
