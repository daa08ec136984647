// Package commit takes the commits of a consumer group session away from sarama,
// and sends them on a connection of its own.
//
// There must be one writer, since requests on two connections can change places.
// It must also stand outside the gate, which gives up a held message by acking it
// with marking turned off. So of the handlers that wrap a session, the outermost
// does the committing, and any further in only tell it that it is wanted.
// Of ours it imports only kafkaconn.
package commit

import (
	"context"
	"sync/atomic"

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
	return &handler{
		inner: inner, config: config,
		failures: &failures{logger: config.Logger.With(watermill.LogFields{"consumer_group": config.Subscriber.ConsumerGroup})},
	}
}

// handler serves one session after another.
type handler struct {
	inner    sarama.ConsumerGroupHandler
	config   Config
	client   *kafkaconn.Member // Nil until a session needs a writer.
	failures *failures
	writer   *writer  // Nil if sarama or a handler further out commits for this session.
	session  *session // What inner gets while there is a writer.
}

// limitKey leads from a session's context to the outermost handler's limit. A
// context is the one thing that gets through the wrappers of a user's tracer.
type limitKey struct{}

func (h *handler) Setup(sess sarama.ConsumerGroupSession) error {
	if outer, ok := sess.Context().Value(limitKey{}).(*int); ok {
		if *outer == 0 {
			*outer = h.config.MaxPerSecond
		}
		return h.inner.Setup(sess)
	}
	limit := h.config.MaxPerSecond
	s := &session{ConsumerGroupSession: sess, ctx: context.WithValue(sess.Context(), limitKey{}, &limit)}
	if err := h.inner.Setup(s); err != nil {
		return err
	}
	if limit == 0 && h.config.Subscriber.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Enable {
		return nil
	}
	if h.client == nil {
		var err error
		own := h.config.Subscriber
		if h.client, err = kafkaconn.NewMember(own.Brokers, own.OverwriteSaramaConfig, own.ConsumerGroup, h.config.ClusterID); err != nil {
			return err
		}
	}
	h.writer, h.session = startWriter(h.client, sess, limit, h.failures), s
	s.writer.Store(h.writer)
	// A mark in Setup is a seek, so it had to reach sarama. Left pending there, it would undo our first commits.
	if s.markedInSarama.Load() {
		sess.Commit()
		h.writer.doubt()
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
		sess, h.writer, h.session = h.session, nil, nil
	}
	return h.inner.Cleanup(sess)
}

// session keeps marks from sarama while it has a writer, which is from the end of Setup until Cleanup.
type session struct {
	sarama.ConsumerGroupSession

	ctx            context.Context
	writer         atomic.Pointer[writer]
	markedInSarama atomic.Bool
}

func (s *session) Context() context.Context { return s.ctx }

func (s *session) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	s.MarkOffset(msg.Topic, msg.Partition, msg.Offset+1, metadata)
}

func (s *session) MarkOffset(topic string, partition int32, offset int64, metadata string) {
	if w := s.writer.Load(); w != nil {
		w.move(kafkaconn.Partition{Topic: topic, Index: partition}, kafkaconn.Mark{Next: offset, Metadata: metadata}, true)
		return
	}
	s.markedInSarama.Store(true)
	s.ConsumerGroupSession.MarkOffset(topic, partition, offset, metadata)
}

func (s *session) ResetOffset(topic string, partition int32, offset int64, metadata string) {
	if w := s.writer.Load(); w != nil {
		w.move(kafkaconn.Partition{Topic: topic, Index: partition}, kafkaconn.Mark{Next: offset, Metadata: metadata}, false)
		return
	}
	s.markedInSarama.Store(true)
	s.ConsumerGroupSession.ResetOffset(topic, partition, offset, metadata)
}

func (s *session) Commit() {
	if w := s.writer.Load(); w != nil {
		w.flush()
		return
	}
	s.ConsumerGroupSession.Commit()
}
