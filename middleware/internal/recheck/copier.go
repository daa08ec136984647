package recheck

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark"
)

// publishPatience is how long a message waits for its copy, or for the next attempt,
// before it is judged again. By then it may need no copy.
const publishPatience = 500 * time.Millisecond

// copyingJudge lets a message go early only once its copy is published.
type copyingJudge struct {
	judge.Judge

	copier *copier
}

func (j copyingJudge) Wait(ctx context.Context, a *judge.Arrival, _ func() error) (early *watermark.Early, err error) {
	c := j.copier
	hold := c.config.OwnHolds.New(c.reader, a.Offset, watermark.StateAwaitingCopy)
	defer hold.Hide()
	var cause error // Of the latest failure to publish.
	var loggedAt time.Time
	retry.Until(ctx, publishPatience, func() (failed error) {
		hold.Hide() // If the waiver is over, it is a dependency that holds the message now.
		early, err = j.Judge.Wait(ctx, a, func() error {
			if cause != nil {
				hold.Show(cause.Error())
			}
			if failed = c.publish(ctx, a); failed != nil {
				cause = fmt.Errorf("cannot publish a copy to topic %q: %w", c.config.Topic, failed)
				return cause
			}
			hold.Hide()
			return nil
		})
		return failed
	}, func(_ error, lasting bool) {
		hold.Show(cause.Error())
		if lasting && time.Since(loggedAt) > time.Minute {
			loggedAt = time.Now()
			c.config.Logger.Error("Holding a message until its copy is published", cause, c.reader.Fields().Add(watermill.LogFields{"offset": a.Offset}))
		}
	})
	return early, err
}

// copier publishes the copies of one subscription's partition, one at a time.
//
// It remembers only the latest, which is all that a resend or a rebalance brings
// back at once. An older copy may have been handled since, and so proves nothing.
type copier struct {
	config Config
	reader judge.Reader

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

// publish returns nil once the message has a copy.
func (c *copier) publish(ctx context.Context, a *judge.Arrival) error {
	of := record{a.Offset, a.Msg.UUID, judge.Timestamp(a.Msg).UnixMilli()}
	patience := time.After(publishPatience)
	for ctx.Err() == nil {
		p := c.start(a.Msg, of)
		select {
		case <-p.done:
			if p.of == of {
				return p.err
			}
		case <-patience:
			return errors.New("the publisher has not answered")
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
	go c.latest.run(c.config, newCopy(msg, watermark.Position{Topic: c.reader.Topic, Partition: c.reader.Partition, Offset: of.offset}))
	return c.latest
}

func (p *publication) run(to Config, msg *message.Message) {
	defer close(p.done)
	// No Recoverer covers this goroutine, and sarama panics in a send that its Close overtakes.
	defer func() {
		if r := recover(); r != nil {
			p.err = fmt.Errorf("the publisher panicked: %v", r)
		}
	}()
	p.err = to.Publisher.Publish(to.Topic, msg)
}
