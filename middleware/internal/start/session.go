package start

import (
	"context"
	"sync"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// session adds to each mark what the partition's commits state. A mark that has metadata of its own keeps it.
type session struct {
	sarama.ConsumerGroupSession

	ctx     context.Context // It leads to the session itself.
	configs []Config        // Each of the session's handlers adds its own during Setup.

	mu         sync.RWMutex
	statements map[kafkaconn.Partition]*statement
}

// sessionKey is in the context of a session, which is the one thing that gets through the wrappers of a user's tracer.
type sessionKey struct{}

func newSession(outer sarama.ConsumerGroupSession, config Config) *session {
	s := &session{ConsumerGroupSession: outer, configs: []Config{config}, statements: map[kafkaconn.Partition]*statement{}}
	s.ctx = context.WithValue(outer.Context(), sessionKey{}, s)
	return s
}

// sessionBehind returns the session of ours that sess wraps, or nil.
func sessionBehind(sess sarama.ConsumerGroupSession) *session {
	s, _ := sess.Context().Value(sessionKey{}).(*session)
	return s
}

// begin makes a partition's marks state what a commit does, from now on.
func (s *session) begin(p kafkaconn.Partition, from commit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.statements[p] = newStatement(s.ConsumerGroupSession, p, from)
}

// statement returns nil for a partition that has not begun.
func (s *session) statement(topic string, partition int32) *statement {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.statements[kafkaconn.Partition{Topic: topic, Index: partition}]
}

func (s *session) Context() context.Context { return s.ctx }

func (s *session) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	s.MarkOffset(msg.Topic, msg.Partition, msg.Offset+1, metadata)
}

func (s *session) MarkOffset(topic string, partition int32, offset int64, metadata string) {
	if statement := s.statement(topic, partition); statement != nil {
		statement.mark(offset, metadata)
		return
	}
	s.ConsumerGroupSession.MarkOffset(topic, partition, offset, metadata)
}

func (s *session) ResetOffset(topic string, partition int32, offset int64, metadata string) {
	if statement := s.statement(topic, partition); statement != nil {
		statement.reset(offset, metadata)
		return
	}
	s.ConsumerGroupSession.ResetOffset(topic, partition, offset, metadata)
}
