// Package start decides where a consumer group begins to read each partition that it claims,
// so that no restart passes over a record in silence. It also makes each of the group's commits
// state that start, and the ranges that a gate has marked, in the format of package commitmeta.
//
// plan.go has the decision, free of I/O, and start.go the steps around it.
//
// A session may be wrapped several times, by gates and by promptcommit. The outermost handler
// starts its partitions, and those further in only ask it to report to them too.
// Of ours it imports hook, judge, retry, commitmeta, kafkaconn, and watermark for its states.
package start

import (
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

// Gate is what a gate asks of a start, and where its status learns what happened.
type Gate struct {
	OwnHolds *judge.OwnHolds
	Losses   *Losses
	// FromOldest, unless empty, is a topic that a new group reads from its oldest record, whatever Offsets.Initial says.
	FromOldest string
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

func (h *handler) Setup(sess sarama.ConsumerGroupSession) error {
	if outer := sessionBehind(sess); outer != nil {
		outer.configs = append(outer.configs, h.config)
		return h.inner.Setup(sess)
	}
	own := newSession(sess, h.config)
	err := h.inner.Setup(own)
	if err != nil {
		return err
	}
	h.starter, err = newStarter(own)
	return err
}

func (h *handler) ConsumeClaim(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	if h.starter == nil {
		return h.inner.ConsumeClaim(sess, claim)
	}
	waiting := newWaitingClaim(sess.Context(), claim)
	if !h.starter.start(waiting) {
		return nil // That ends the session, and sarama joins again.
	}
	own := h.starter.sess
	defer own.statement(claim.Topic(), claim.Partition()).end()
	started, stop := waiting.handOver()
	defer stop()
	return h.inner.ConsumeClaim(own, started)
}

func (h *handler) Cleanup(sess sarama.ConsumerGroupSession) error {
	if h.starter != nil {
		h.starter.lookup.close()
		sess = h.starter.sess
		h.starter = nil
	}
	return h.inner.Cleanup(sess)
}
