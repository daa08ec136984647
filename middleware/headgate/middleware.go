package headgate

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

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
	cursors := &cursors{gate: g, byKey: map[cursorKey]*liveJudge{}}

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

		judge, err := cursors.get(cursorKey{message.HandlerNameFromCtx(ctx), position.Topic, position.Partition})
		if err != nil {
			return nil, refuse(msg, err)
		}
		delivery, passed := judge.cursor.Arrive(position.Offset)
		if passed {
			return h(msg)
		}
		defer runtime.KeepAlive(cursors) // The caller may have let go of this function.
		return holdAndHandle(judge, &delivery, position.Offset, msg, h)
	}
}

// holdAndHandle, like errNoPosition and cursors.add, is a function of its own so
// that a message which may pass fits in its goroutine's first stack.
func holdAndHandle(judge *liveJudge, delivery *watermark.Delivery, offset int64, msg *message.Message, h message.HandlerFunc) ([]*message.Message, error) {
	ctx := msg.Context()
	early, err := judge.wait(ctx, delivery, msg, offset)
	if err != nil {
		return nil, refuse(msg, err)
	}
	if early != nil {
		msg.SetContext(withEarly(ctx, *early))
		defer msg.SetContext(ctx) // A Retry outside the gate has each attempt judged anew.
	}
	return h(msg)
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
	if g.rechecks == nil {
		return custom
	}
	return func(msg *message.Message) (watermark.Position, bool) {
		if topic := message.SubscribeTopicFromCtx(msg.Context()); g.rechecks.reads(topic) {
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

type cursorKey struct {
	handler, topic string
	partition      int32
}

// cursors are one handler's. A router doesn't tell middleware that a handler has
// stopped, but it lets go of it, so they are closed when they are collected.
type cursors struct {
	gate  *Gate
	mu    sync.RWMutex
	byKey map[cursorKey]*liveJudge
}

func (c *cursors) get(key cursorKey) (*liveJudge, error) {
	c.mu.RLock()
	judge := c.byKey[key]
	c.mu.RUnlock()
	if judge == nil {
		return c.add(key)
	}
	return judge, nil
}

func (c *cursors) add(key cursorKey) (*liveJudge, error) {
	if c.gate.rechecks.reads(key.topic) {
		return nil, fmt.Errorf("%w: topic %q has the gate's copies, which would stall every rebalance if they waited in middleware: "+
			"read it with the gate's NewSubscriber", watermark.ErrHeld, key.topic)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if judge := c.byKey[key]; judge != nil {
		return judge, nil
	}
	cursor, err := c.gate.watch.NewCursor(key.topic, key.partition, watermill.LogFields{"handler": key.handler})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", watermark.ErrHeld, errUncovered(err))
	}
	c.byKey[key] = &liveJudge{c.gate.newCopier(key.topic, key.partition, watermark.HeldMessage{Handler: key.handler}), cursor}
	runtime.AddCleanup(c, (*watermark.Cursor).Close, cursor)
	return c.byKey[key], nil
}
