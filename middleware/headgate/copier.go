package headgate

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// publishPatience is how long a message waits for its copy, or for the next attempt,
// before it is judged again. By then it may need no copy.
const publishPatience = 500 * time.Millisecond

var errPublishing = errors.New("the publisher has not answered")

// copier publishes the copies of one subscription's partition, one at a time.
//
// It remembers only the latest, which is all that a resend or a rebalance brings
// back at once. An older copy may have been handled since, and so proves nothing.
type copier struct {
	gate      *Gate
	topic     string
	partition int32
	holder    watermark.HeldMessage // Who waits.

	mu     sync.Mutex
	latest *publication
}

// publication is one call of Publish. That takes no context, so it runs by itself and nobody has to wait for it.
type publication struct {
	of   record
	done chan struct{}
	err  error // Set before done closes.
}

// record tells a message from another at its offset, in a topic that was created again.
type record struct {
	offset    int64
	uuid      string
	timestamp int64
}

// newCopier returns nil if the gate makes no copies.
func (g *Gate) newCopier(topic string, partition int32, holder watermark.HeldMessage) *copier {
	if g.rechecks == nil {
		return nil
	}
	return &copier{gate: g, topic: topic, partition: partition, holder: holder}
}

// wait is [watermark.Delivery.Wait], but a message goes early only once its copy is published. A nil c makes none.
func (c *copier) wait(ctx context.Context, delivery *watermark.Delivery, msg *message.Message, offset int64) (*Early, error) {
	timestamp, _ := kafka.MessageTimestampFromCtx(msg.Context())
	if c == nil {
		return delivery.Wait(ctx, timestamp)
	}
	held := c.holder
	held.Offset, held.Since = offset, time.Now()
	hold := c.gate.ownHolds.newHold()
	defer hold.end()
	var cause error
	show := func() {
		if cause != nil {
			hold.set(watermark.OwnHold{Topic: c.topic, Partition: c.partition, Held: held, State: watermark.StateAwaitingCopy, Detail: cause.Error()})
		}
	}

	var loggedAt time.Time
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, publishPatience) {
		failed := false
		hold.end() // If the waiver is over, it is a dependency that holds the message now.
		early, err := delivery.WaitFunc(ctx, timestamp, func() error {
			show()
			if cause = c.publish(ctx, msg, record{offset, msg.UUID, timestamp.UnixMilli()}); cause == nil {
				hold.end()
				return nil
			}
			failed, cause = true, fmt.Errorf("cannot publish a copy to topic %q: %w", c.gate.rechecks.Topic, cause)
			return cause
		})
		if !failed || ctx.Err() != nil {
			return early, err
		}
		show()
		if pause == publishPatience && time.Since(loggedAt) > time.Minute {
			loggedAt = time.Now()
			c.gate.rechecks.logger.Error("Holding a message until its copy is published", cause, c.fields(offset))
		}
		if !errors.Is(cause, errPublishing) {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	}
}

// publish returns nil once the record has a copy.
func (c *copier) publish(ctx context.Context, msg *message.Message, of record) error {
	patience := time.After(publishPatience)
	for ctx.Err() == nil {
		p := c.start(msg, of)
		select {
		case <-p.done:
			if p.of == of {
				return p.err
			}
		case <-patience:
			return errPublishing
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// start returns the publication to wait for: the record's, or another's that is still under way.
func (c *copier) start(msg *message.Message, of record) *publication {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.latest; p != nil {
		select {
		case <-p.done:
			if p.of == of && p.err == nil {
				return p
			}
		default:
			return p
		}
	}
	c.latest = &publication{of: of, done: make(chan struct{})}
	go c.latest.run(c.gate.rechecks.Recheck, newCopy(msg, watermark.Position{Topic: c.topic, Partition: c.partition, Offset: of.offset}))
	return c.latest
}

func (p *publication) run(to Recheck, msg *message.Message) {
	defer close(p.done)
	// No Recoverer covers this goroutine, and sarama panics in a send that its Close overtakes.
	defer func() {
		if r := recover(); r != nil {
			p.err = fmt.Errorf("the publisher panicked: %v", r)
		}
	}()
	p.err = to.Publisher.Publish(to.Topic, msg)
}

func (c *copier) fields(offset int64) watermill.LogFields {
	fields := watermill.LogFields{"topic": c.topic, "partition": c.partition, "offset": offset}
	if c.holder.Handler != "" {
		fields["handler"] = c.holder.Handler
	}
	if c.holder.ConsumerGroup != "" {
		fields["consumer_group"] = c.holder.ConsumerGroup
	}
	return fields
}

// holdBacklogs counts a message that awaits its copy as held, with all behind it.
// The watch takes it for released, but more instances would not help.
func holdBacklogs(backlogs []watermark.Backlog, holds []watermark.OwnHold) {
	awaiting := map[watermark.Backlog]bool{} // By whose they are, with no counts.
	for _, h := range holds {
		if h.State == watermark.StateAwaitingCopy {
			awaiting[watermark.Backlog{Topic: h.Topic, Partition: h.Partition, ConsumerGroup: h.Held.ConsumerGroup, Handler: h.Held.Handler}] = true
		}
	}
	for i, b := range backlogs {
		if awaiting[watermark.Backlog{Topic: b.Topic, Partition: b.Partition, ConsumerGroup: b.ConsumerGroup, Handler: b.Handler}] {
			backlogs[i].Releasable, backlogs[i].Held = 0, 1+b.Releasable+b.Held
		}
	}
}
