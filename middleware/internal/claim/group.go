package claim

import (
	"context"
	"errors"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/middleware/internal/queue"
	"github.com/headgate/headgate/middleware/internal/start"
)

// groupHandler gives each claim of one subscription a lease. It serves one session after another.
type groupHandler struct {
	inner      sarama.ConsumerGroupHandler
	attachment *Attachment
	order      *ackOrder
	topics     []string // These are the gated topics of the current session.
}

// leaseKey leads from the context of a session to its claim's lease. A config may have several gates,
// which share the outermost one's. A context is the one thing that gets through a user's tracer.
type leaseKey struct{}

func (h *groupHandler) Setup(sess sarama.ConsumerGroupSession) error {
	for topic := range sess.Claims() {
		if h.attachment.gates(topic) {
			h.attachment.beginReading(topic)
			h.topics = append(h.topics, topic)
		}
	}
	return h.inner.Setup(sess)
}

func (h *groupHandler) Cleanup(sess sarama.ConsumerGroupSession) error {
	// sarama gives every other end of a session a cause of its own.
	shuttingDown := errors.Is(context.Cause(sess.Context()), context.Canceled)
	for _, topic := range h.topics {
		h.attachment.topics.end(topic, shuttingDown)
	}
	h.topics = nil
	return h.inner.Cleanup(sess)
}

func (h *groupHandler) ConsumeClaim(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	a := h.attachment
	if !a.gates(claim.Topic()) {
		return h.inner.ConsumeClaim(sess, claim)
	}
	// A member of a cooperative group can begin with no partition, so Setup may not have seen the topic.
	a.beginReading(claim.Topic())
	defer a.topics.end(claim.Topic(), false)

	commits := start.PartitionOf(sess, claim)
	if outer, ok := sess.Context().Value(leaseKey{}).(*lease); ok {
		outer.join(a, commits)
		return h.inner.ConsumeClaim(sess, claim)
	}

	l := newLease(sess.Context(), claim.Topic(), claim.Partition())
	l.guard.watch(sess, h.order)
	l.join(a, commits)
	defer l.end()

	q := queue.New(sess, claim, l.tag.putOn)
	go func() {
		q.Fill(l.owned)
		l.revoke()
		q.Close()
	}()
	defer func() {
		l.revoke()
		for range q.Messages() { // This waits until Fill has let go of the claim.
		}
	}()

	err := h.inner.ConsumeClaim(newLeasedSession(sess, l, q), queuedClaim{claim, q.Messages()})
	l.awaitRestart()
	return err
}

// leasedSession is the session that Watermill sees.
//
// Watermill waits for an ack whatever happens to the partition, and then marks the message
// unless its session has ended. So this session ends when a message is given up, and not
// before. A message that is in the handler at a rebalance is still marked, and isn't handled twice.
type leasedSession struct {
	sarama.ConsumerGroupSession

	ctx   context.Context
	lease *lease
	queue *queue.Queue
}

func newLeasedSession(sess sarama.ConsumerGroupSession, l *lease, q *queue.Queue) leasedSession {
	return leasedSession{sess, context.WithValue(l.marking, leaseKey{}, l), l, q}
}

func (s leasedSession) Context() context.Context { return s.ctx }

func (s leasedSession) MarkMessage(record *sarama.ConsumerMessage, metadata string) {
	s.lease.guard.mark(record, metadata)
	if s.lease.owned.Err() != nil {
		s.lease.stopMarking() // Watermill then leaves what is queued to the next owner.
	}
	s.queue.Marked()
}

// queuedClaim is the claim that Watermill sees.
type queuedClaim struct {
	sarama.ConsumerGroupClaim

	messages <-chan *sarama.ConsumerMessage
}

func (c queuedClaim) Messages() <-chan *sarama.ConsumerMessage { return c.messages }
