// Package judge decides when a message of one partition may pass, for both forms of the gate,
// marks one that goes early, and notices one that keeps coming back. Of ours it imports only watermark.
package judge

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// Judge decides when the messages of one partition may pass. It is given one message at a time.
type Judge interface {
	// Pass may be tried before Arrive, as [watermark.Cursor.Pass] may.
	Pass(offset int64) bool
	// Arrive reports whether the message may pass at once.
	Arrive(msg *message.Message, offset int64) (watermark.Delivery, bool)
	// Wait follows Arrive, as [watermark.Delivery.WaitFunc] does.
	Wait(ctx context.Context, a *Arrival, beforeEarly func() error) (*watermark.Early, error)
	// Unavailable and Acked tell how the handler fared, as the methods of [watermark.Cursor] do.
	Unavailable(offset int64, group string, cause error) error
	Acked(offset int64)
	// Replaced closes if the partition's topic is found to be a new one.
	Replaced() <-chan struct{}
	// Close may be called again.
	Close()
}

// Maker makes the judges of one subscription or handler. Its calls don't overlap.
type Maker func(Reader) (Judge, error)

// Reader is a partition, and who reads it. The subscriber knows the group, and the middleware the handler.
type Reader struct {
	Topic                  string
	Partition              int32
	ConsumerGroup, Handler string
}

// Fields names the reader in the log.
func (r Reader) Fields() watermill.LogFields {
	if r.Handler != "" {
		return watermill.LogFields{"topic": r.Topic, "partition": r.Partition, "handler": r.Handler}
	}
	return watermill.LogFields{"topic": r.Topic, "partition": r.Partition, "consumer_group": r.ConsumerGroup}
}

// Arrival is a message that could not be handed over at once.
type Arrival struct {
	Msg      *message.Message
	Offset   int64
	Delivery watermark.Delivery
}

// Await returns once the message may be handed over, and reports whether it has marked it as going early.
func (a *Arrival) Await(ctx context.Context, j Judge) (marked bool, _ error) {
	early, err := j.Wait(ctx, a, nil)
	if early != nil {
		a.Msg.SetContext(withEarly(a.Msg.Context(), *early))
	}
	return early != nil, err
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

func (j live) Arrive(msg *message.Message, offset int64) (watermark.Delivery, bool) {
	return j.ArriveAt(offset, Timestamp(msg))
}

func (live) Wait(ctx context.Context, a *Arrival, beforeEarly func() error) (*watermark.Early, error) {
	return a.Delivery.WaitFunc(ctx, Timestamp(a.Msg), beforeEarly)
}

// Timestamp is that of the message's record, or zero if it has none.
func Timestamp(msg *message.Message) time.Time {
	timestamp, _ := kafka.MessageTimestampFromCtx(msg.Context())
	return timestamp
}
