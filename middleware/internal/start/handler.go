// Package start decides where a consumer group begins to read each partition that it claims,
// so that no restart passes over a record in silence.
//
// A session may be wrapped several times, by gates and by promptcommit. The outermost handler
// starts its partitions, and those further in only ask it to report to them too.
// Of ours it imports judge, retry, kafkaconn, and watermark for its states.
package start

import (
	"context"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// Config is for the handler of one subscription.
type Config struct {
	// Subscriber must have a sarama config, with ResetInvalidOffsets on. With that off, a commit
	// that is out of range would stop the group before the handler could mend it.
	Subscriber kafka.SubscriberConfig
	// ClusterID, unless empty, is the only cluster to talk to.
	ClusterID string
	Logger    watermill.LoggerAdapter
	// Gate is nil for a subscription that has no gate.
	Gate *Gate
}

// Gate is where a gate's status learns what happened at a start.
type Gate struct {
	OwnHolds *judge.OwnHolds
	Losses   *Losses
}

// Handler returns a handler that gives inner a claim only once its start is safe. It belongs
// inside a commit.Handler, since it commits through the session. Its connections end with each session.
func Handler(inner sarama.ConsumerGroupHandler, config Config) sarama.ConsumerGroupHandler {
	return &handler{inner: inner, config: config}
}

// handler serves one session after another.
type handler struct {
	inner   sarama.ConsumerGroupHandler
	config  Config
	starter *starter // It is nil if a handler further out starts this session's partitions.
}

// configsKey leads from the context of a session in Setup to the configs of all its handlers.
// A context is the one thing that gets through the wrappers of a user's tracer.
type configsKey struct{}

func (h *handler) Setup(sess sarama.ConsumerGroupSession) error {
	if outer, ok := sess.Context().Value(configsKey{}).(*[]Config); ok {
		*outer = append(*outer, h.config)
		return h.inner.Setup(sess)
	}
	configs := []Config{h.config}
	err := h.inner.Setup(session{sess, context.WithValue(sess.Context(), configsKey{}, &configs)})
	if err != nil {
		return err
	}
	h.starter, err = newStarter(sess, configs)
	return err
}

func (h *handler) ConsumeClaim(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	if h.starter == nil {
		return h.inner.ConsumeClaim(sess, claim)
	}
	waiting := newWaitingClaim(sess.Context(), claim)
	if claim.InitialOffset() < 0 && !h.starter.settle(waiting) {
		return nil // That ends the session, and sarama joins again.
	}
	started, stop := waiting.handOver()
	defer stop()
	return h.inner.ConsumeClaim(sess, started)
}

func (h *handler) Cleanup(sess sarama.ConsumerGroupSession) error {
	if h.starter != nil {
		h.starter.client.Disconnect()
		h.starter = nil
	}
	return h.inner.Cleanup(sess)
}

type session struct {
	sarama.ConsumerGroupSession

	ctx context.Context
}

func (s session) Context() context.Context { return s.ctx }
