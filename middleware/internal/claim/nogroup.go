package claim

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/middleware/internal/start"
)

// longestPause is the most time between two attempts at resuming a partition.
const longestPause = 10 * time.Second

// resumingTracer serves a subscriber with no group. There sarama stops reading a
// partition whose next offset is gone, and Watermill says nothing of it.
type resumingTracer struct {
	kafka.SaramaTracer

	consumer *Consumer
}

func (t resumingTracer) WrapConsumer(c sarama.Consumer) sarama.Consumer {
	return t.SaramaTracer.WrapConsumer(resumingConsumer{c, t.consumer})
}

type resumingConsumer struct {
	sarama.Consumer

	consumer *Consumer
}

func (c resumingConsumer) ConsumePartition(topic string, partition int32, offset int64) (sarama.PartitionConsumer, error) {
	first, err := c.Consumer.ConsumePartition(topic, partition, offset)
	if err != nil {
		return nil, err
	}
	if offset == sarama.OffsetNewest {
		offset = first.HighWaterMarkOffset()
	}
	p := &resumingPartition{
		source: c.Consumer, consumer: c.consumer, partition: partition, next: offset,
		messages: make(chan *sarama.ConsumerMessage, 16), errors: make(chan *sarama.ConsumerError),
	}
	p.current.Store(&first)
	ctx, stop := context.WithCancel(c.consumer.ctx)
	p.stop = stop
	go p.run(ctx)
	return p, nil
}

// resumingPartition is one sarama.PartitionConsumer after another.
type resumingPartition struct {
	source    sarama.Consumer
	consumer  *Consumer
	partition int32
	next      int64 // Negative while it isn't known.

	current  atomic.Pointer[sarama.PartitionConsumer]
	messages chan *sarama.ConsumerMessage
	errors   chan *sarama.ConsumerError // It only closes. Watermill reads none, so they are logged here.
	stop     context.CancelFunc
}

func (p *resumingPartition) run(ctx context.Context) {
	defer close(p.errors)
	defer close(p.messages)
	for resumed := true; resumed; {
		p.forward(ctx)
		_ = p.now().Close()
		resumed = ctx.Err() == nil && retry.Until(ctx, longestPause, func() error { return p.resume(ctx) }, func(err error, lasting bool) {
			if lasting {
				p.consumer.Logger.Error("Cannot resume reading a partition; retrying", err, p.consumer.reader(p.partition).Fields())
			}
		})
	}
}

// forward returns when sarama stops reading, or ctx ends.
func (p *resumingPartition) forward(ctx context.Context) {
	for in, errs := p.now().Messages(), p.now().Errors(); ; {
		select {
		case msg, open := <-in:
			if !open {
				return
			}
			p.next = msg.Offset + 1
			select {
			case p.messages <- msg:
			case <-ctx.Done():
				return
			}
		case err, open := <-errs:
			if !open {
				errs = nil
			} else if err.Err != sarama.ErrOffsetOutOfRange { //nolint:errorlint // resume says more of that one.
				p.consumer.Logger.Error("Cannot read a partition; retrying", err.Err, p.consumer.reader(p.partition).Fields())
			}
		case <-ctx.Done():
			return
		}
	}
}

func (p *resumingPartition) resume(ctx context.Context) error {
	c := p.consumer
	bounds := c.client.Bounds(ctx, c.Topic, p.partition)[p.partition]
	if bounds.Err != nil {
		return bounds.Err
	}
	switch oldest, end := bounds.Oldest, bounds.End; {
	case p.next < 0:
		p.next = oldest
	case p.next < oldest:
		start.Loss{Reader: c.reader(p.partition), First: p.next, End: oldest}.Report(c.Logger, c.Losses)
		p.next = oldest
	case p.next > end:
		c.Logger.Error("The partition now ends before what was read; resuming at the oldest record",
			fmt.Errorf("topic %q partition %d ends at offset %d, but the next to read was %d", c.Topic, p.partition, end, p.next), c.reader(p.partition).Fields())
		p.next = oldest
	}
	resumed, err := p.source.ConsumePartition(c.Topic, p.partition, p.next)
	if err == nil {
		p.current.Store(&resumed)
	}
	return err
}

func (p *resumingPartition) now() sarama.PartitionConsumer { return *p.current.Load() }

func (p *resumingPartition) Messages() <-chan *sarama.ConsumerMessage { return p.messages }
func (p *resumingPartition) Errors() <-chan *sarama.ConsumerError     { return p.errors }
func (p *resumingPartition) HighWaterMarkOffset() int64               { return p.now().HighWaterMarkOffset() }
func (p *resumingPartition) Pause()                                   { p.now().Pause() }
func (p *resumingPartition) Resume()                                  { p.now().Resume() }
func (p *resumingPartition) IsPaused() bool                           { return p.now().IsPaused() }
func (p *resumingPartition) AsyncClose()                              { p.stop() }

func (p *resumingPartition) Close() error {
	p.stop()
	<-p.errors
	return nil
}
