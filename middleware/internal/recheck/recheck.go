// Package recheck has each message that goes early handled again on fresh data. It decides
// what a copy is, that a message goes early only once it has one, and when a copy may pass.
// Of ours it imports watermark, kafkaconn, judge and retry.
//
// copy.go has the format, copier.go makes copies, and judge.go holds them.
package recheck

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

const (
	// requestTimeout bounds each request of the checks. A broker that is only slow gets more.
	requestTimeout = 2 * time.Second
	// closePatience is how long Close waits for copies that are under way. Their originals come again.
	closePatience = 2 * time.Second
)

// Config is what a gate gives its copies.
type Config struct {
	// Topic is the recheck topic.
	Topic string
	// Brokers and Sarama say how to reach Kafka. Sarama may be nil, and is never changed.
	Brokers []string
	Sarama  *sarama.Config

	Ungated  []string
	OwnHolds *judge.OwnHolds
	Logger   watermill.LoggerAdapter
}

// Copies writes and holds one gate's copies.
type Copies struct {
	config   Config
	watches  *watches
	producer *producer
	topic    *topicCheck
	readers  *readerCheck

	ctx     context.Context // It ends when the gate or its tracker is closed.
	cancel  context.CancelFunc
	stopped chan struct{} // It closes after that, once no goroutine or connection is left.
}

// New takes the config of the gate's own watch. It waits for nothing from Kafka.
func New(tracker *watermark.Tracker, live watermark.WatchConfig, config Config) (*Copies, error) {
	config.Sarama = saramaConfig(config.Sarama)
	watches, err := newWatches(tracker, live, config.Topic, config.Logger)
	if err != nil {
		return nil, err
	}
	config.Logger = config.Logger.With(watermill.LogFields{"gate": watches.dependencies.Status().Name})

	client, producer, err := connect(config, tracker.ClusterID())
	if err != nil {
		_ = watches.close()
		return nil, fmt.Errorf("cannot make the producer of copies: %w", err)
	}
	c := &Copies{config: config, watches: watches, producer: producer, stopped: make(chan struct{})}
	c.topic = &topicCheck{kafka: client, topic: config.Topic, logger: config.Logger, checked: make(chan struct{})}
	c.readers = &readerCheck{kafka: client, topic: config.Topic, logger: config.Logger, newClient: func() (sarama.Client, error) {
		return newClient(config, tracker.ClusterID())
	}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	go c.run(tracker, client)
	return c, nil
}

// connect returns the checks' client, and the producer.
func connect(config Config, clusterID string) (*kafkaconn.Client, *producer, error) {
	client, err := kafkaconn.New(kafkaconn.Config{
		Brokers: config.Brokers, Sarama: config.Sarama, Name: "the service",
		ClusterID: clusterID, Timeout: requestTimeout, OnDemand: true,
	})
	if err != nil {
		return nil, nil, err
	}
	producer, err := newProducer(config, clusterID)
	if err != nil {
		client.Close()
		return nil, nil, err
	}
	return client, producer, nil
}

// run keeps the checks going, and cleans up once the gate or the tracker is closed.
func (c *Copies) run(tracker *watermark.Tracker, client *kafkaconn.Client) {
	defer close(c.stopped)
	var checks sync.WaitGroup
	checks.Go(func() { c.topic.run(c.ctx) })
	checks.Go(func() { c.readers.run(c.ctx) })
	select {
	case <-c.ctx.Done():
	case <-tracker.Done():
		c.cancel()
	}
	client.Close()
	c.producer.close()
	checks.Wait()
}

// Around makes live's judges publish a copy of each message that goes early, and judges the recheck topic in their place.
func (c *Copies) Around(live judge.Maker) judge.Maker {
	// The copiers outlast a rebalance, so that a message which comes back isn't copied again.
	copiers := map[judge.Reader]*copier{}
	return func(r judge.Reader) (judge.Judge, error) {
		if r.Topic == c.config.Topic {
			return newCopyJudge(c, r), nil
		}
		j, err := live(r)
		if err != nil {
			return nil, err
		}
		if copiers[r] == nil {
			copiers[r] = &copier{config: c.config, reader: r, send: c.publish}
		}
		return liveJudge{Judge: j, copier: copiers[r]}, nil
	}
}

// publish writes a copy, unless the topic is unfit for it.
func (c *Copies) publish(record *sarama.ProducerMessage, from int32) error {
	if c.ctx.Err() != nil {
		return watermark.ErrClosed
	}
	if err := c.topic.refusal(c.ctx); err != nil {
		return err
	}
	return c.producer.publish(c.ctx, record, from)
}

// Unmarshal calls the user's unmarshaler. For a copy it gives what that gave for the original.
func (c *Copies) Unmarshal(record *sarama.ConsumerMessage, users kafka.Unmarshaler) (*message.Message, error) {
	if record.Topic == c.config.Topic {
		return unmarshalCopy(record, users)
	}
	return users.Unmarshal(record)
}

// BeginReading notes that one more of the gate's subscribers reads the recheck topic, until EndReading.
func (c *Copies) BeginReading() { c.readers.subscribers.Add(1) }

// EndReading undoes one call of BeginReading.
func (c *Copies) EndReading() { c.readers.subscribers.Add(-1) }

// Close holds every copy from now on, and makes no more. If Kafka doesn't
// answer a copy that is under way, the producer closes in the background.
func (c *Copies) Close() error {
	err := c.watches.close()
	c.cancel()
	select {
	case <-c.stopped:
	case <-time.After(closePatience):
	}
	return err
}

// originalKey is the nil *watermark.Position, a key that headgatetest.RecheckContext can make too.
var originalKey *watermark.Position

// OriginalFromCtx returns the position of a copy's original.
func OriginalFromCtx(ctx context.Context) (watermark.Position, bool) {
	original, ok := ctx.Value(originalKey).(watermark.Position)
	return original, ok
}
