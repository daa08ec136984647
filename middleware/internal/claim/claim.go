package claim

import (
	"context"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
)

type claimHandler struct {
	sarama.ConsumerGroupHandler

	consumer *Consumer
}

func (h *claimHandler) ConsumeClaim(sess sarama.ConsumerGroupSession, c sarama.ConsumerGroupClaim) error {
	owned, revoke := context.WithCancel(sess.Context())
	q := newQueue(sess, c)
	go func() {
		q.fill(owned)
		revoke()
		close(q.out)
	}()
	defer func() {
		revoke()
		for range q.out { // Until fill has let go of the claim.
		}
	}()

	// Watermill waits for an ack whatever happens to the partition, and marks the
	// message unless its session has ended. So it gets a session that ends when we
	// give a message up, and not before: one that is in the handler at a rebalance
	// is still marked, and isn't handled twice.
	marking, stopMarking := context.WithCancel(context.WithoutCancel(sess.Context()))
	defer stopMarking()
	owner := h.consumer.Own(c.Partition(), Lease{owned, func(msg *message.Message) {
		stopMarking()
		msg.Ack()
	}})
	defer owner.Close()
	// A paused partition doesn't fetch, so sarama can't notice that its topic is a new one.
	go func() {
		select {
		case <-owner.Replaced():
			stopMarking()
			revoke()
		case <-owned.Done():
		}
	}()
	return h.ConsumerGroupHandler.ConsumeClaim(session{sess, marking, q}, claim{c, q.out})
}

type session struct {
	sarama.ConsumerGroupSession

	marking context.Context
	queue   *queue
}

func (s session) Context() context.Context { return s.marking }

// MarkMessage checks again, since the user's tracer may show Watermill another context.
func (s session) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	if s.marking.Err() == nil {
		s.ConsumerGroupSession.MarkMessage(msg, metadata)
	}
	s.queue.marked()
}

type claim struct {
	sarama.ConsumerGroupClaim

	messages <-chan *sarama.ConsumerMessage
}

func (c claim) Messages() <-chan *sarama.ConsumerMessage { return c.messages }
