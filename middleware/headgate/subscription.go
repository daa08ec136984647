package headgate

import (
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/claim"
	"github.com/headgate/headgate/middleware/internal/judge"
)

// rejudgeEvery bounds the age of the verdict on a message that nobody has taken yet.
const rejudgeEvery = 100 * time.Millisecond

// subscription stands between a kafka.Subscriber's output and the user. That is
// the one place that first deliveries and resends both pass, and the last before
// the handover. Watermill has one message out for each partition, so holding it
// holds the partition.
type subscription struct {
	gate  *Gate
	topic string
	out   chan *message.Message
	holds sync.WaitGroup
}

// subscriptionKey leads from the context of a message to the gate whose subscriber it came from.
type subscriptionKey struct{}

// run returns once in has closed, and no message is held.
func (s *subscription) run(in <-chan *message.Message) {
	defer s.holds.Wait()
	rejudge := time.NewTicker(rejudgeEvery)
	defer rejudge.Stop()

	for msg := range in {
		ctx := msg.Context()
		p := s.gate.partitions.Of(ctx)
		if p == nil {
			s.holds.Go(func() { s.gate.holdRefused(ctx, untraceable(msg, s.topic)) })
			continue
		}
		j, err := p.Judge(ctx)
		if err != nil { // Subscribe has covered the topic, so the lease has ended.
			p.GiveUp(msg)
			continue
		}
		offset, _ := kafka.MessagePartitionOffsetFromCtx(ctx)
		record := p.Record(offset)
		delivery, passed := j.Arrive(msg, record, offset)
		if passed && !p.Revoked() && s.offer(msg, rejudge.C) {
			continue
		}
		s.holds.Add(1)
		go s.hold(p, j, judge.Arrival{Msg: msg, Record: record, Offset: offset, Delivery: delivery})
	}
}

// offer hands the message over, and reports whether it was taken before its verdict was due again.
func (s *subscription) offer(msg *message.Message, due <-chan time.Time) bool {
	select {
	case s.out <- msg: // This select costs less than the next.
		return true
	default:
	}
	select {
	case s.out <- msg:
		return true
	case <-due:
		return false
	}
}

// hold hands the message over when it may pass, or gives it up when the partition goes.
func (s *subscription) hold(p *claim.Partition, j judge.Judge, a judge.Arrival) {
	defer s.holds.Done()
	ctx, cancel := p.WhileOwned(a.Msg.Context())
	defer cancel()

	for !p.Revoked() && a.Await(ctx, j) == nil {
		select {
		case s.out <- a.Msg:
			return
		case <-time.After(rejudgeEvery):
		case <-ctx.Done():
		}
	}
	p.GiveUp(a.Msg)
}
