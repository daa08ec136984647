package headgate

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// Middleware holds each message before the handler, and so before the ack. Every
// error of its own matches watermark.ErrHeld.
//
// Add it before Timeout, PoisonQueue and InstantAck, which would otherwise take
// a hold for the handler's work, and start a new group at the oldest offset. A
// rebalance waits for held messages. [Gate.NewSubscriber] has none of these limits.
//
// It makes copies for [Config.Recheck], but refuses one that the subscriber has not held.
func (g *Gate) Middleware(h message.HandlerFunc) message.HandlerFunc {
	// A router calls Middleware once for each handler, so these are one subscription's.
	judges := &handlerJudges{gate: g, newJudge: g.judges(), byReader: map[judge.Reader]*handlerJudge{}}

	return func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		position, ok := g.position(msg)
		if !ok {
			position.Topic = message.SubscribeTopicFromCtx(ctx)
		}
		// A second wait could lose the message: InstantAck may have acked it by now.
		if topic, admitted := ctx.Value(admittedKey{g}).(string); admitted && (topic == position.Topic || position.Topic == "") {
			return h(msg)
		}
		if slices.Contains(g.ungated, position.Topic) {
			return h(msg)
		}
		if !ok {
			return nil, refuse(msg, errNoPosition(msg, position.Topic))
		}

		j, err := judges.get(judge.Reader{Topic: position.Topic, Partition: position.Partition, Handler: message.HandlerNameFromCtx(ctx)})
		if err != nil {
			return nil, refuse(msg, err)
		}
		defer runtime.KeepAlive(judges) // The caller may have let go of this function.
		// A router starts each handler on a new, small stack. Growing it costs more
		// than all the rest, so the frames on this path are kept few and small.
		if j.Pass(position.Offset) {
			return j.handle(h, msg, position.Offset)
		}
		return judgeAndHandle(j, position.Offset, msg, h)
	}
}

// judgeAndHandle, like errNoPosition and handlerJudges.add, is a function of its own so
// that a message which may pass fits in its goroutine's first stack.
func judgeAndHandle(j *handlerJudge, offset int64, msg *message.Message, h message.HandlerFunc) ([]*message.Message, error) {
	delivery, passed := j.Arrive(msg, offset)
	if passed {
		return j.handle(h, msg, offset)
	}
	ctx, arrival := msg.Context(), judge.Arrival{Msg: msg, Offset: offset, Delivery: delivery}
	marked, err := arrival.Await(ctx, j)
	if err != nil {
		return nil, refuse(msg, err)
	}
	if marked {
		defer msg.SetContext(ctx) // A Retry outside the gate has each attempt judged anew.
	}
	produced, err := j.handle(h, msg, offset)
	if err == nil {
		j.Acked(offset)
	}
	return produced, err
}

// refusalPause paces the resends of a message that can never pass. Some
// subscribers, gochannel among them, resend at once after a Nack.
const refusalPause = 250 * time.Millisecond

// refuse returns err after refusalPause, or as soon as the message's context ends.
func refuse(msg *message.Message, err error) error {
	select {
	case <-time.After(refusalPause):
	case <-msg.Context().Done():
	}
	return err
}

func errNoPosition(msg *message.Message, topic string) error {
	return fmt.Errorf("%w: message %q from topic %q has no Kafka position: consume it with watermill-kafka on a router "+
		"and keep its context, set Config.Position, or list the topic in Ungated", watermark.ErrHeld, msg.UUID, topic)
}

// positionFrom takes Config.Position. That isn't asked about a copy, whose metadata would pass it off as its original.
func (g *Gate) positionFrom(custom func(*message.Message) (watermark.Position, bool)) func(*message.Message) (watermark.Position, bool) {
	if custom == nil {
		return kafkaPosition
	}
	return func(msg *message.Message) (watermark.Position, bool) {
		if topic := message.SubscribeTopicFromCtx(msg.Context()); g.hasCopies(topic) {
			return watermark.Position{Topic: topic}, true
		}
		return custom(msg)
	}
}

func kafkaPosition(msg *message.Message) (watermark.Position, bool) {
	ctx := msg.Context()
	topic := message.SubscribeTopicFromCtx(ctx)
	partition, hasPartition := kafka.MessagePartitionFromCtx(ctx)
	offset, hasOffset := kafka.MessagePartitionOffsetFromCtx(ctx)
	return watermark.Position{Topic: topic, Partition: partition, Offset: offset}, topic != "" && hasPartition && hasOffset
}

// handlerJudges are one handler's. A router doesn't tell middleware that a handler has
// stopped, but it lets go of it, so they are closed when they are collected.
type handlerJudges struct {
	gate *Gate

	mu       sync.RWMutex
	newJudge judge.Maker
	byReader map[judge.Reader]*handlerJudge
}

func (h *handlerJudges) get(r judge.Reader) (*handlerJudge, error) {
	h.mu.RLock()
	j := h.byReader[r]
	h.mu.RUnlock()
	if j == nil {
		return h.add(r)
	}
	return j, nil
}

func (h *handlerJudges) add(r judge.Reader) (*handlerJudge, error) {
	if h.gate.hasCopies(r.Topic) {
		return nil, fmt.Errorf("%w: topic %q has the gate's copies, which would stall every rebalance if they waited in middleware: "+
			"read it with the gate's NewSubscriber", watermark.ErrHeld, r.Topic)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if j := h.byReader[r]; j != nil {
		return j, nil
	}
	j, err := h.newJudge(r)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", watermark.ErrHeld, errUncovered(err))
	}
	h.byReader[r] = newHandlerJudge(j)
	runtime.AddCleanup(h, (*handlerJudge).Close, h.byReader[r])
	return h.byReader[r], nil
}
