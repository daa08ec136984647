package claim

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/start"
)

// Partition is what one gate has of a lease: its judge, and the ways to give a message up.
type Partition struct {
	// Reader names no handler.
	Reader judge.Reader

	lease      *lease
	attachment *Attachment
	commits    *start.Partition // It is nil with no group.
	givenUp    *givenUp
	record     atomic.Pointer[sarama.ConsumerMessage]
	resent     atomic.Int64 // It is the latest offset that the gate had Watermill send again, or noOffset.
	// judge is nil before the first message. It is set under mu.
	judge atomic.Pointer[judge.Judge]

	mu     sync.Mutex
	closed bool
}

func newPartition(l *lease, a *Attachment, commits *start.Partition) *Partition {
	reader := a.reader(l.topic, l.partition)
	p := &Partition{Reader: reader, lease: l, attachment: a, commits: commits, givenUp: a.config.Table.givenUp.of(reader)}
	p.resent.Store(noOffset)
	return p
}

// BySubscriber reports whether the gate's subscriber holds the partition's messages.
func (p *Partition) BySubscriber() bool { return p.attachment.config.BySubscriber }

// Judge returns the partition's judge. The first call makes it, for the handler that the context
// names, if any. It fails if no dependency applies to the topic, or if the lease ended before that.
func (p *Partition) Judge(ctx context.Context) (judge.Judge, error) {
	if j := p.judge.Load(); j != nil {
		return *j, nil
	}
	return p.makeJudge(message.HandlerNameFromCtx(ctx))
}

func (p *Partition) makeJudge(handler string) (judge.Judge, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if j := p.judge.Load(); j != nil {
		return *j, nil
	}
	if p.closed {
		return nil, context.Canceled
	}
	reader := p.Reader
	reader.Handler = handler
	j, err := p.attachment.newJudge(reader)
	if err != nil {
		return nil, err
	}
	if p.commits != nil {
		j = start.StoringRanges(p.lease.reading, j, p.Reader, p.commits)
	}
	p.judge.Store(&j)
	if p.lease.guard.hasGroup() {
		go p.restartIfReplaced(j)
	}
	return j, nil
}

// restartIfReplaced ends the claim if its topic turns out to be a new one with the old name.
// A paused partition doesn't fetch, so sarama can't notice.
func (p *Partition) restartIfReplaced(j judge.Judge) {
	select {
	case <-j.Replaced():
		p.lease.stopMarking()
		p.lease.revoke()
	case <-p.lease.owned.Done():
	}
}

// Record returns the record at an offset as Kafka gave it. It is nil unless
// the gate makes copies, and that is the latest that Watermill has taken.
func (p *Partition) Record(offset int64) *sarama.ConsumerMessage {
	if record := p.record.Load(); record != nil && record.Offset == offset {
		return record
	}
	return nil
}

// Revoked reports whether the partition is no longer ours.
func (p *Partition) Revoked() bool { return p.lease.owned.Err() != nil }

// WhileOwned returns a context for a wait. It has the values of ctx, and ends only when the partition is revoked.
func (p *Partition) WhileOwned(ctx context.Context) (context.Context, context.CancelFunc) {
	return endingWith(ctx, p.lease.owned)
}

// WhileRead returns a context for a handler. It has the values of ctx, and ends only with the subscription.
func (p *Partition) WhileRead(ctx context.Context) (context.Context, context.CancelFunc) {
	return endingWith(ctx, p.lease.reading)
}

func endingWith(values, lifetime context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(values))
	if lifetime.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(lifetime, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// GiveUp makes Watermill let go of a message without marking it, so that the partition's next owner gets it.
func (p *Partition) GiveUp(msg *message.Message) {
	p.lease.stopMarking()
	if p.lease.guard.hasGroup() {
		msg.Ack()
	} else {
		msg.Nack() // With no session to end, an ack would bring the next message.
	}
}

func (p *Partition) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if j := p.judge.Load(); j != nil {
		(*j).Close()
	}
	p.record.Store(nil)
	p.attachment.config.Table.remove(p)
}
