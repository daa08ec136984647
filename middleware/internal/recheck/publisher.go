package recheck

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// closePatience is how long Close waits for copies that are under way. Their originals come again.
const closePatience = 2 * time.Second

// NewPublisher returns a publisher of copies, with a subscriber's brokers, login and tracer.
// It writes only to the cluster with this ID, unless that is empty. Close it once.
func NewPublisher(subscriber kafka.SubscriberConfig, marshaler kafka.Marshaler, clusterID string, logger watermill.LoggerAdapter) (message.Publisher, error) {
	config := hook.OwnSaramaConfig(subscriber)
	if err := kafkaconn.KeepToCluster(config, clusterID, func(error) {}); err != nil {
		return nil, err
	}
	compression := config.Producer.Compression
	config.Producer = sarama.NewConfig().Producer // The user's may be for a transaction, or wait to fill a batch.
	config.Producer.RequiredAcks, config.Producer.Return.Successes = sarama.WaitForAll, true
	// An original may fit the broker's limit only because it is compressed. sarama's limit counts before that.
	config.Producer.Compression = cmp.Or(compression, sarama.CompressionGZIP)
	config.Producer.MaxMessageBytes = int(sarama.MaxRequestSize) - 1
	inner, err := kafka.NewPublisher(kafka.PublisherConfig{
		Brokers: subscriber.Brokers, Marshaler: marshaler, OverwriteSaramaConfig: config,
		Tracer: subscriber.Tracer, OTELEnabled: subscriber.OTELEnabled, //nolint:staticcheck // Deprecated, but Watermill still honours it.
	}, logger)
	if err != nil {
		return nil, err
	}
	return &publisher{inner: inner}, nil
}

type publisher struct {
	alone sync.RWMutex
	inner *kafka.Publisher
}

func (p *publisher) Publish(topic string, msgs ...*message.Message) error {
	err := p.publish(p.alone.RLocker(), topic, msgs)
	// The broker's limit is on a batch, and sarama puts the copies of several partitions into one.
	if errors.Is(err, sarama.ErrMessageSizeTooLarge) {
		err = p.publish(&p.alone, topic, msgs)
	}
	return err
}

func (p *publisher) publish(lock sync.Locker, topic string, msgs []*message.Message) error {
	lock.Lock()
	defer lock.Unlock()
	return p.inner.Publish(topic, msgs...)
}

// Close goes on in the background if Kafka doesn't answer a Publish, which Watermill's must not overlap.
func (p *publisher) Close() error {
	closed := make(chan error, 1)
	go func() {
		p.alone.Lock()
		defer p.alone.Unlock()
		closed <- p.inner.Close()
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(closePatience):
		return nil
	}
}
