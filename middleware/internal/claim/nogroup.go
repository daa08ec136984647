package claim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/middleware/internal/start"
)

// resumingTracer serves a subscriber with no group. There sarama stops reading a
// partition whose next offset is gone, and Watermill says nothing of it.
type resumingTracer struct {
	kafka.SaramaTracer

	attachment *Attachment
}

func (t resumingTracer) WrapConsumer(c sarama.Consumer) sarama.Consumer {
	return t.SaramaTracer.WrapConsumer(resumingConsumer{c, t.attachment})
}

type resumingConsumer struct {
	sarama.Consumer

	attachment *Attachment
}

// ConsumePartition gives the partition a lease, which lasts until Watermill closes it.
func (c resumingConsumer) ConsumePartition(topic string, partition int32, offset int64) (sarama.PartitionConsumer, error) {
	a := c.attachment
	if !a.gates(topic) {
		return c.Consumer.ConsumePartition(topic, partition, offset)
	}
	if topic == a.config.RecheckTopic {
		offset = sarama.OffsetOldest
	}
	first, err := c.Consumer.ConsumePartition(topic, partition, offset)
	if err != nil {
		return nil, err
	}
	if offset == sarama.OffsetNewest {
		offset = first.HighWaterMarkOffset()
	}
	// The config may have several gates, which share one lease.
	p, leased := first.(*resumingPartition)
	if !leased {
		p = newResumingPartition(c.Consumer, first, a.reader(topic, partition), offset)
	}
	a.beginReading(topic)
	p.lease.join(a, nil)
	p.attachments = append(p.attachments, a)
	return p, nil
}

// resumingPartition is one sarama.PartitionConsumer after another.
type resumingPartition struct {
	source sarama.Consumer
	reader judge.Reader
	lease  *lease
	// attachments has each that reads the partition. The first logs for all.
	attachments []*Attachment
	next        int64 // It is negative while it isn't known.

	started  sync.Once
	current  atomic.Pointer[sarama.PartitionConsumer]
	messages chan *sarama.ConsumerMessage
	errors   chan *sarama.ConsumerError // It only closes. Watermill reads none, so they are logged here.
}

func newResumingPartition(source sarama.Consumer, first sarama.PartitionConsumer, r judge.Reader, next int64) *resumingPartition {
	p := &resumingPartition{
		source:   source,
		reader:   r,
		lease:    newLease(context.Background(), r.Topic, r.Partition),
		next:     next,
		messages: make(chan *sarama.ConsumerMessage, 16),
		errors:   make(chan *sarama.ConsumerError),
	}
	p.current.Store(&first)
	return p
}

// start begins the reading when the partition is first used. Every gate has joined the lease by then.
func (p *resumingPartition) start() { p.started.Do(func() { go p.run(p.lease.owned) }) }

func (p *resumingPartition) run(ctx context.Context) {
	defer close(p.errors)
	defer close(p.messages)
	defer p.end()
	resume := func() error { return p.resume(ctx) }
	failed := func(err error, lasting bool) {
		if lasting {
			p.logError("Cannot resume reading a partition; retrying", err)
		}
	}
	for {
		p.forward(ctx)
		_ = p.now().Close()
		if ctx.Err() != nil || !retry.Until(ctx, longestPause, resume, failed) {
			return
		}
	}
}

func (p *resumingPartition) end() {
	p.lease.end()
	for _, a := range p.attachments {
		a.topics.end(p.reader.Topic, true)
	}
}

// forward returns when sarama stops reading, or ctx ends.
func (p *resumingPartition) forward(ctx context.Context) {
	in := p.now().Messages()
	errs := p.now().Errors()
	for {
		select {
		case record, open := <-in:
			if !open || !p.send(ctx, record) {
				return
			}
		case err, open := <-errs:
			if !open {
				errs = nil
			} else if !errors.Is(err.Err, sarama.ErrOffsetOutOfRange) { // resume says more of that one.
				p.logError("Cannot read a partition; retrying", err.Err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// send gives Watermill a record, and reports whether it did before ctx ended.
//
// A record that can't be unmarshaled is held here. In Watermill's call of the Unmarshaler it would
// hold up a shutdown, since with no group only Watermill's next step tells of that.
func (p *resumingPartition) send(ctx context.Context, record *sarama.ConsumerMessage) bool {
	if _, err := p.attachments[0].holdUnreadable(ctx, *record); err != nil {
		return false
	}
	p.next = record.Offset + 1
	p.lease.tag.putOn(record)
	select {
	case p.messages <- record:
		return true
	case <-ctx.Done():
		return false
	}
}

func (p *resumingPartition) resume(ctx context.Context) error {
	r := p.reader
	client, err := p.attachments[0].newClient()
	if err != nil {
		return err
	}
	defer client.Disconnect()
	bounds := client.Bounds(ctx, r.Topic, r.Partition)[r.Partition]
	switch {
	case bounds.Err != nil:
		return bounds.Err
	case p.next < 0:
		p.next = bounds.Oldest
	case p.next < bounds.Oldest:
		p.reportLoss(start.Loss{Reader: r, First: p.next, End: bounds.Oldest})
		p.next = bounds.Oldest
	case p.next > bounds.End:
		p.logError("The partition now ends before what was read; resuming at the oldest record",
			fmt.Errorf("topic %q partition %d ends at offset %d, but the next to read was %d", r.Topic, r.Partition, bounds.End, p.next))
		p.next = bounds.Oldest
	}
	resumed, err := p.source.ConsumePartition(r.Topic, r.Partition, p.next)
	if err == nil {
		p.current.Store(&resumed)
	}
	return err
}

func (p *resumingPartition) reportLoss(loss start.Loss) {
	var counts []*start.Losses
	for _, gate := range p.lease.partitions() {
		counts = append(counts, gate.attachment.config.Losses)
	}
	loss.Report(p.attachments[0].config.Logger, counts...)
}

func (p *resumingPartition) logError(msg string, err error) {
	p.attachments[0].config.Logger.Error(msg, err, p.reader.Fields())
}

func (p *resumingPartition) now() sarama.PartitionConsumer { return *p.current.Load() }

func (p *resumingPartition) Messages() <-chan *sarama.ConsumerMessage {
	p.start()
	return p.messages
}

func (p *resumingPartition) Errors() <-chan *sarama.ConsumerError { return p.errors }
func (p *resumingPartition) HighWaterMarkOffset() int64           { return p.now().HighWaterMarkOffset() }
func (p *resumingPartition) Pause()                               { p.now().Pause() }
func (p *resumingPartition) Resume()                              { p.now().Resume() }
func (p *resumingPartition) IsPaused() bool                       { return p.now().IsPaused() }

func (p *resumingPartition) AsyncClose() {
	p.lease.revoke()
	p.start()
}

func (p *resumingPartition) Close() error {
	p.AsyncClose()
	<-p.errors
	return nil
}
