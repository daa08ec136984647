package recheck

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"

	"github.com/IBM/sarama"
	"golang.org/x/sync/semaphore"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// These are the shares of the producer that a send can take.
const (
	besideOthers = 1
	alone        = math.MaxInt64
)

// producer writes copies to the recheck topic. It connects at its first copy.
//
// sarama's SyncProducer would do, but it keeps channels in a global pool. That is fatal
// to a test binary in which some gates run in a synctest bubble.
type producer struct {
	topic  string
	client sarama.Client
	sarama sarama.AsyncProducer
	// reporting counts the goroutines that hand each result to its sender.
	reporting sync.WaitGroup
	// shares keeps close from overtaking a send, in which sarama would panic.
	shares *semaphore.Weighted
}

// saramaConfig takes only the way to the brokers and the compression from the user's config, which may be nil.
// Its other settings may be for a transaction, wait to fill a batch, or change a record.
func saramaConfig(users *sarama.Config) *sarama.Config {
	config := sarama.NewConfig()
	config.ClientID = "headgate"
	if users != nil {
		config.Net = users.Net
		config.ClientID = users.ClientID
		config.Producer.Compression = users.Producer.Compression
	}
	config.Version = sarama.V2_2_0_0 // The oldest Kafka that Headgate supports.
	config.Metadata.Full = false
	config.Metadata.AllowAutoTopicCreation = false
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	// One retry follows a leader that has moved. The rest are the gate's, which shows the cause meanwhile.
	config.Producer.Retry.Max = 1
	config.Metadata.Retry.Max = 0
	config.Producer.Partitioner = sarama.NewManualPartitioner
	// An original may fit the broker's limit only because it is compressed. sarama's limit counts before that.
	config.Producer.Compression = cmp.Or(config.Producer.Compression, sarama.CompressionGZIP)
	config.Producer.MaxMessageBytes = int(sarama.MaxRequestSize) - 1
	return config
}

// newClient returns a client that connects at its first call, and only to the cluster with this ID, unless that is empty.
func newClient(config Config, clusterID string) (sarama.Client, error) {
	settings := saramaConfig(config.Sarama)
	if err := kafkaconn.KeepToCluster(settings, clusterID, func(error) {}); err != nil {
		return nil, err
	}
	return sarama.NewClient(config.Brokers, settings)
}

func newProducer(config Config, clusterID string) (*producer, error) {
	client, err := newClient(config, clusterID)
	if err != nil {
		return nil, err
	}
	inner, err := sarama.NewAsyncProducerFromClient(client)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	p := &producer{topic: config.Topic, client: client, sarama: inner, shares: semaphore.NewWeighted(alone)}
	p.reporting.Go(func() {
		for sent := range inner.Successes() {
			sent.Metadata.(chan error) <- nil
		}
	})
	p.reporting.Go(func() {
		for failed := range inner.Errors() {
			failed.Msg.Metadata.(chan error) <- failed.Err
		}
	})
	return p, nil
}

// publish returns nil once every replica in sync has the copy. from is its original's partition.
// The context can end only the wait for a share, since a record that sarama has taken can't be called back.
func (p *producer) publish(ctx context.Context, c *sarama.ProducerMessage, from int32) error {
	err := p.send(ctx, besideOthers, c, from)
	// The broker's limit is on a batch, and sarama puts the copies from several partitions into one.
	if errors.Is(err, sarama.ErrMessageSizeTooLarge) {
		return p.send(ctx, alone, c, from)
	}
	return err
}

func (p *producer) send(ctx context.Context, share int64, c *sarama.ProducerMessage, from int32) error {
	if err := p.shares.Acquire(ctx, share); err != nil {
		return err
	}
	defer p.shares.Release(share)

	partitions, err := p.client.Partitions(p.topic)
	if err != nil {
		return err
	}
	// Copies from one partition go to one partition, whatever their keys, and so keep their order.
	partition := partitions[int(from)%len(partitions)]
	result := make(chan error, 1)
	p.sarama.Input() <- &sarama.ProducerMessage{Topic: p.topic, Partition: partition, Key: c.Key, Value: c.Value, Headers: c.Headers, Metadata: result}
	if err := <-result; err != nil {
		return cmp.Or(p.findLeader(partition), err)
	}
	return nil
}

// findLeader says why a partition has no leader. After three such failures, a send says only "circuit breaker is open".
func (p *producer) findLeader(partition int32) error {
	if err := p.client.RefreshMetadata(p.topic); err != nil {
		return err
	}
	_, err := p.client.Leader(p.topic, partition)
	return err
}

// close waits for the sends that are under way. The context of every later one must have ended.
func (p *producer) close() {
	_ = p.shares.Acquire(context.Background(), alone)
	p.sarama.AsyncClose()
	p.reporting.Wait()
	_ = p.client.Close()
}
