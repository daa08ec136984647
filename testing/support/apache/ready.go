package apache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Ready waits until every broker serves clients and knows of the others, every
// partition of the offsets topic has its coordinator, and every replica is in
// sync. It fails at once if a process is not running.
func (c *Cluster) Ready(ctx context.Context) error {
	return await(ctx, c.servers(), func(ctx context.Context) error {
		for _, b := range c.Brokers {
			if err := b.lists(ctx, c.Brokers...); err != nil {
				return err
			}
		}
		client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.RequestRetries(0))
		if err != nil {
			return err
		}
		defer client.Close()
		admin := kadm.NewClient(client)
		if err := coordinatorsAnswer(ctx, admin); err != nil {
			return err
		}
		return replicasInSync(ctx, admin)
	})
}

// await repeats check until it passes, ctx ends or one of the servers does.
func await(ctx context.Context, servers []*server, check func(context.Context) error) error {
	const pause, attemptTimeout, patience = 100 * time.Millisecond, 5 * time.Second, 3 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		for _, s := range servers {
			if err := s.alive(); err != nil {
				return err
			}
		}
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := check(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

// lists checks that b answers, and counts the given brokers as live.
func (b *Broker) lists(ctx context.Context, brokers ...*Broker) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr))
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	metadata, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return fmt.Errorf("broker %d: %w", b.ID, err)
	}
	for _, want := range brokers {
		if !slices.ContainsFunc(metadata.Brokers, func(m kmsg.MetadataResponseBroker) bool { return m.NodeID == want.ID }) {
			return fmt.Errorf("broker %d does not list broker %d", b.ID, want.ID)
		}
	}
	return nil
}

// coordinatorsAnswer reads a group on each partition of the offsets topic, which
// the first such read creates. Consecutive letters hash to consecutive partitions.
func coordinatorsAnswer(ctx context.Context, admin *kadm.Client) error {
	for i := range rune(offsetsPartitions) {
		if _, err := admin.FetchOffsets(ctx, string('a'+i)); err != nil {
			return fmt.Errorf("reading a group's offsets: %w", err)
		}
	}
	return nil
}

func replicasInSync(ctx context.Context, admin *kadm.Client) error {
	topics, err := admin.ListTopicsWithInternal(ctx)
	if err != nil {
		return err
	}
	topics.EachPartition(func(p kadm.PartitionDetail) {
		if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
			err = fmt.Errorf("partition %d of %s has leader %d and replicas %v in sync", p.Partition, p.Topic, p.Leader, p.ISR)
		}
	})
	return err
}
