package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/headgate/headgate/testing/support/apache"
)

// forMeasuring describes a cluster with Java's optimising compiler and Kafka's usual threads, which the tests do without.
func forMeasuring(brokers int) apache.Config {
	return apache.Config{
		Brokers:    brokers,
		JVMFlags:   []string{"-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g"},
		Properties: map[string]string{"num.network.threads": "3", "num.io.threads": "8", "group.coordinator.threads": "4"},
	}
}

// options are the command's flags.
type options struct {
	quick    bool
	hold     time.Duration
	rounds   int
	turns    int
	only     *regexp.Regexp // Chooses among the cluster case's rows.
	plot     string
	profiles string
}

// testbed is a cluster to measure on, and the report so far.
type testbed struct {
	options
	*report

	brokers []string
	acksAll bool // The join waits for the replicas.
	client  *kgo.Client
	admin   *kadm.Client
	stop    func()
}

// openTestbed takes "embedded", "apache" or the addresses of a running cluster.
func openTestbed(ctx context.Context, kafka string, o options, out io.Writer) (*testbed, error) {
	b := &testbed{options: o, report: &report{out: out, judge: !o.quick}, stop: func() {}}
	switch {
	case kafka == "embedded":
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
		if err != nil {
			return nil, err
		}
		b.brokers = cluster.ListenAddrs()
		b.stop = cluster.Close
	case kafka == "apache":
		cluster, err := apache.Start(ctx, forMeasuring(1))
		if err != nil {
			return nil, err
		}
		b.brokers = cluster.Addrs()
		b.stop = func() { _ = cluster.Close() }
	case strings.Contains(kafka, ":"):
		b.brokers = strings.Split(kafka, ",")
	default:
		return nil, fmt.Errorf("-kafka %q: want embedded, apache or host:port", kafka)
	}

	var err error
	b.client, err = newClient(b.brokers)
	if err != nil {
		b.stop()
		return nil, err
	}
	b.admin = kadm.NewClient(b.client)
	if err := b.client.Ping(ctx); err != nil {
		b.close()
		return nil, fmt.Errorf("no broker answers at %s: %w", kafka, err)
	}
	return b, nil
}

// embedded returns a testbed with the same report on a new embedded broker, for more
// partitions than one small Apache Kafka can serve.
func (b *testbed) embedded(ctx context.Context) (*testbed, error) {
	return b.on(ctx, "embedded")
}

// on returns a testbed with the same report on another cluster.
func (b *testbed) on(ctx context.Context, kafka string) (*testbed, error) {
	other, err := openTestbed(ctx, kafka, b.options, b.out)
	if err == nil {
		other.report = b.report
	}
	return other, err
}

func (b *testbed) close() {
	b.client.Close()
	b.stop()
}

func newClient(brokers []string, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.MaxVersions(kversion.V3_9_0()), // Later versions commit by topic ID.
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableClientMetrics(),
	}, more...)...)
}

// topic creates a topic, and returns once its leaders serve it.
func (b *testbed) topic(ctx context.Context, partitions int) (name string, remove func(), err error) {
	name = unique("topic")
	if _, err := b.admin.CreateTopic(ctx, int32(partitions), -1, nil, name); err != nil {
		return "", nil, fmt.Errorf("creating a topic: %w", err)
	}
	remove = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		b.client.PurgeTopicsFromClient(name)
		_, _ = b.admin.DeleteTopic(ctx, name)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && ctx.Err() == nil; {
		ends, err := b.admin.ListEndOffsets(ctx, name)
		if err == nil && ends.Error() == nil && len(ends[name]) == partitions {
			return name, remove, nil
		}
		sleepUntil(ctx, time.Now().Add(20*time.Millisecond))
	}
	remove()
	return "", nil, fmt.Errorf("a new topic isn't served: %w", kerr.LeaderNotAvailable)
}

// commitOffsets commits for a group that has no members.
func commitOffsets(ctx context.Context, admin *kadm.Client, group, topic string, offsets map[int32]int64) error {
	request := kadm.Offsets{}
	for partition, offset := range offsets {
		request.AddOffset(topic, partition, offset, -1)
	}
	return admin.CommitAllOffsets(ctx, group, request)
}

// level has the same offset for each partition.
func level(partitions, offset int) map[int32]int64 {
	offsets := map[int32]int64{}
	for p := range int32(partitions) {
		offsets[p] = int64(offset)
	}
	return offsets
}

func unique(kind string) string { return "bench-" + kind + "-" + strings.ToLower(rand.Text()[:8]) }

// sized returns the first of two sizes, or the second under -quick.
func sized[T any](b *testbed, full, quick T) T {
	if b.quick {
		return quick
	}
	return full
}
