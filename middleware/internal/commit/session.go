package commit

import (
	"context"
	"sync/atomic"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// session keeps marks from sarama while it has a writer, which is from the end of Setup until Cleanup.
type session struct {
	sarama.ConsumerGroupSession

	ctx            context.Context // It leads to the session's limit.
	writer         atomic.Pointer[writer]
	markedInSarama atomic.Bool // It is set by a mark that came while there was no writer.
}

func (s *session) Context() context.Context { return s.ctx }

func (s *session) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	s.MarkOffset(msg.Topic, msg.Partition, msg.Offset+1, metadata)
}

func (s *session) MarkOffset(topic string, partition int32, offset int64, metadata string) {
	if w := s.writer.Load(); w != nil {
		w.move(kafkaconn.Partition{Topic: topic, Index: partition}, kafkaconn.OffsetAndMetadata{Offset: offset, Metadata: metadata}, raise)
		return
	}
	s.markedInSarama.Store(true)
	s.ConsumerGroupSession.MarkOffset(topic, partition, offset, metadata)
}

func (s *session) ResetOffset(topic string, partition int32, offset int64, metadata string) {
	if w := s.writer.Load(); w != nil {
		w.move(kafkaconn.Partition{Topic: topic, Index: partition}, kafkaconn.OffsetAndMetadata{Offset: offset, Metadata: metadata}, lower)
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
