// Package commit takes the commits of a consumer group session away from sarama,
// and sends them on a connection of its own.
//
// There must be one writer, since requests on two connections can change places.
// It must also stand outside the gate, which gives up a held message by acking it
// with marking turned off. So of the handlers that wrap a session, the outermost
// does the committing, and any further in only tell it that it is wanted.
//
// Of ours it imports only kafkaconn.
package commit

import (
	"cmp"
	"context"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// Config is for the handler of one subscription.
type Config struct {
	Subscriber kafka.SubscriberConfig
	// ClusterID, unless empty, is the only cluster to talk to.
	ClusterID string
	// MaxPerSecond asks for prompt commits. If no handler of a session does, sarama
	// keeps its commits, unless AutoCommit is off.
	MaxPerSecond int
	Logger       watermill.LoggerAdapter
}

// Handler returns inner with its marks committed as the config says.
func Handler(inner sarama.ConsumerGroupHandler, config Config) sarama.ConsumerGroupHandler {
	logger := config.Logger.With(watermill.LogFields{"consumer_group": config.Subscriber.ConsumerGroup})
	return &handler{inner: inner, config: config, failures: &failures{logger: logger}}
}

// handler serves one session after another.
type handler struct {
	inner    sarama.ConsumerGroupHandler
	config   Config
	client   *kafkaconn.Member // It is nil until a session needs a writer.
	failures *failures
	writer   *writer  // It is nil if sarama or a handler further out commits for this session.
	session  *session // It is what inner gets while there is a writer.
}

// limitKey leads from a session's context to the outermost handler's limit. A
// context is the one thing that gets through the wrappers of a user's tracer.
type limitKey struct{}

func (h *handler) Setup(sess sarama.ConsumerGroupSession) error {
	if outer, ok := sess.Context().Value(limitKey{}).(*int); ok {
		*outer = cmp.Or(*outer, h.config.MaxPerSecond)
		return h.inner.Setup(sess)
	}
	limit := h.config.MaxPerSecond
	s := &session{ConsumerGroupSession: sess, ctx: context.WithValue(sess.Context(), limitKey{}, &limit)}
	if err := h.inner.Setup(s); err != nil {
		return err
	}
	subscriber := h.config.Subscriber
	saramaCommits := limit == 0 && subscriber.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Enable
	if saramaCommits {
		return nil
	}
	if h.client == nil {
		client, err := kafkaconn.NewMember(subscriber.Brokers, subscriber.OverwriteSaramaConfig, subscriber.ConsumerGroup, h.config.ClusterID)
		if err != nil {
			return err
		}
		h.client = client
	}
	h.writer = startWriter(h.client, sess, limit, h.failures)
	h.session = s
	s.writer.Store(h.writer)
	// A mark in Setup is a seek, so it had to reach sarama. Left pending there, it would undo our first commits.
	if s.markedInSarama.Load() {
		sess.Commit()
		h.writer.expectLateCommit()
	}
	return nil
}

func (h *handler) ConsumeClaim(sess sarama.ConsumerGroupSession, c sarama.ConsumerGroupClaim) error {
	if h.writer == nil {
		return h.inner.ConsumeClaim(sess, c)
	}
	p := kafkaconn.Partition{Topic: c.Topic(), Index: c.Partition()}
	h.writer.claim(p, c)
	defer h.writer.release(p)
	return h.inner.ConsumeClaim(h.session, c)
}

func (h *handler) Cleanup(sess sarama.ConsumerGroupSession) error {
	if h.writer != nil {
		h.writer.stop()
		h.session.writer.Store(nil)
		sess = h.session
		h.writer = nil
		h.session = nil
	}
	return h.inner.Cleanup(sess)
}
