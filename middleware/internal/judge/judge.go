// Package judge decides when a message of one partition may pass, for both forms of the gate,
// marks one that goes early, and notices one that keeps coming back. Of ours it imports only watermark.
package judge

import (
	"context"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// Judge decides when the messages of one partition may pass. It is given one message at a time.
type Judge interface {
	// Pass may be tried before Arrive, as [watermark.Cursor.Pass] may.
	Pass(offset int64) bool
	// Arrive reports whether the message may pass at once. The record is as in an [Arrival].
	Arrive(msg *message.Message, record *sarama.ConsumerMessage, offset int64) (watermark.Delivery, bool)
	// Wait is called after Arrive, and returns once the message may go, as [watermark.Delivery.WaitFunc] does.
	Wait(ctx context.Context, a *Arrival, beforeEarly func() error) (*watermark.Early, error)
	// Unavailable and Acked tell how the handler fared, as the methods of [watermark.Cursor] do.
	Unavailable(offset int64, group string, cause error) error
	Acked(offset int64)
	// MarkedRanges returns the ranges whose messages go as skipped or unproven. It may be called at any time.
	MarkedRanges() []watermark.MarkedRange
	// Restore takes the ranges that the partition's last owner had, before the first message.
	Restore([]watermark.MarkedRange)
	// Replaced closes if the partition's topic is found to be a new one.
	Replaced() <-chan struct{}
	// Close ends the judge. A second call does nothing.
	Close()
}

// Maker makes the judges of one subscription or handler. Its calls don't overlap.
type Maker func(Reader) (Judge, error)

// Reader is a partition, and who reads it. Only the middleware knows the handler.
type Reader struct {
	Topic                  string
	Partition              int32
	ConsumerGroup, Handler string
}

// Fields names the reader in the log.
func (r Reader) Fields() watermill.LogFields {
	fields := watermill.LogFields{"topic": r.Topic, "partition": r.Partition}
	if r.ConsumerGroup != "" {
		fields["consumer_group"] = r.ConsumerGroup
	}
	if r.Handler != "" {
		fields["handler"] = r.Handler
	}
	return fields
}

// Arrival is a message that could not be handed over at once.
type Arrival struct {
	Msg *message.Message
	// Record is the message as Kafka gave it. It is nil if the gate makes no copies, or the message isn't from Kafka.
	Record   *sarama.ConsumerMessage
	Offset   int64
	Delivery watermark.Delivery
}

// Await returns once the message may be handed over, and marks it if it goes early.
// That replaces the mark which this judge gave it before.
func (a *Arrival) Await(ctx context.Context, j Judge) error {
	early, err := j.Wait(ctx, a, nil)
	if err != nil {
		return err
	}
	a.Msg.SetContext(withMark(a.Msg.Context(), j, early))
	return nil
}

// IsAcked reports whether the message has been acked.
func IsAcked(msg *message.Message) bool {
	select {
	case <-msg.Acked():
		return true
	default:
		return false
	}
}

// Live makes judges that go by a message's own position.
func Live(watch *watermark.Watch) Maker {
	return func(r Reader) (Judge, error) {
		cursor, err := watch.NewCursorFor(watermark.Waiter{ConsumerGroup: r.ConsumerGroup, Handler: r.Handler}, r.Topic, r.Partition)
		if err != nil {
			return nil, err
		}
		return live{cursor}, nil
	}
}

type live struct{ *watermark.Cursor }

func (j live) Arrive(msg *message.Message, _ *sarama.ConsumerMessage, offset int64) (watermark.Delivery, bool) {
	return j.ArriveAt(offset, Timestamp(msg))
}

func (live) Wait(ctx context.Context, a *Arrival, beforeEarly func() error) (*watermark.Early, error) {
	return a.Delivery.WaitFunc(ctx, Timestamp(a.Msg), beforeEarly)
}

// Timestamp returns that of the message's record, or zero if it has none.
func Timestamp(msg *message.Message) time.Time {
	timestamp, _ := kafka.MessageTimestampFromCtx(msg.Context())
	return timestamp
}
