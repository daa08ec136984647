package headgate

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/call"
	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// refusal is a message that can never pass, and the reason.
type refusal struct {
	reader judge.Reader
	offset int64
	state  watermark.State
	cause  error
}

// notAttached returns the refusal of a message that has neither an attached subscriber nor a position from Config.Position.
func notAttached(msg *message.Message, topic string) refusal {
	ctx := msg.Context()
	handler := message.HandlerNameFromCtx(ctx)
	partition, _ := kafka.MessagePartitionFromCtx(ctx)
	offset, fromKafka := kafka.MessagePartitionOffsetFromCtx(ctx)
	cause := fmt.Errorf("%w: handler %.300q has a subscriber that the gate isn't attached to: to gate it, call "+
		"gate.Attach(&subscriberConfig) before kafka.NewSubscriber; if it is a dependency or needs no gate, "+
		"add gate.Middleware to the gated handler alone, or list the topic in Ungated", watermark.ErrHeld, handler)
	if !fromKafka {
		offset = -1
		cause = fmt.Errorf("%w: message %.300q from topic %.300q, for handler %.300q, has no Kafka position: consume it with "+
			"watermill-kafka and keep its context, set Config.Position, or list the topic in Ungated", watermark.ErrHeld, msg.UUID, topic, handler)
	}
	return refusal{judge.Reader{Topic: topic, Partition: partition, Handler: handler}, offset, watermark.StateNotAttached, cause}
}

// untraceable returns the refusal of a message from the gate's own subscriber that doesn't lead to its partition.
func untraceable(msg *message.Message, topic string) refusal {
	r := notAttached(msg, topic)
	r.cause = fmt.Errorf("%w: the subscriber's Tracer has replaced the record's Timestamp, by which the gate knows its partition: "+
		"pass the Timestamp on as it is", watermark.ErrHeld)
	return r
}

// noDependency returns the refusal of a message whose topic the watch can't cover.
func noDependency(r judge.Reader, offset int64, cause error) refusal {
	return refusal{r, offset, watermark.StateNoDependency, fmt.Errorf("%w: %w", watermark.ErrHeld, errUncovered(cause))}
}

// refuse holds a message whose subscriber the gate can't tell to give it up.
// When its context ends it is Nacked. An error would have it dead-lettered by middleware outside the gate.
func (g *Gate) refuse(msg *message.Message, r refusal) error {
	if !call.IsFromRouter(msg.Context()) {
		return r.cause
	}
	g.holdRefused(msg.Context(), r)
	msg.Nack()
	return nil
}

// holdRefused shows a refusal in the status and the log, and returns when ctx ends.
func (g *Gate) holdRefused(ctx context.Context, r refusal) {
	if g.ownHolds.Renew(r.reader, r.offset, r.state, r.cause.Error(), judge.UntilRenewed) {
		g.logger.Error("Refusing messages", r.cause, r.reader.Fields().Add(watermill.LogFields{"state": string(r.state)}))
	}
	<-ctx.Done()
	g.ownHolds.Expire(r.reader, r.state)
}
