package recheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark"
)

// publishPatience is how long a message waits for its copy, or for the next attempt,
// before it is judged again. By then it may need no copy.
const publishPatience = 500 * time.Millisecond

var errUnanswered = errors.New("the broker has not answered")

// liveJudge judges a live message, and lets it go early only once its copy is published.
type liveJudge struct {
	judge.Judge

	copier *copier
}

// Wait judges the message anew after each failure to publish its copy.
func (j liveJudge) Wait(ctx context.Context, a *judge.Arrival, _ func() error) (*watermark.Early, error) {
	c := j.copier
	w := copyWait{copier: c, arrival: a, hold: c.config.OwnHolds.New(c.reader, a.Offset, watermark.StateAwaitingCopy)}
	defer w.hold.Hide()

	var early *watermark.Early
	var held error
	judgeOnce := func() error {
		w.hold.Hide() // If the waiver is over, it is a dependency that holds the message now.
		var failure error
		early, held = j.Judge.Wait(ctx, a, func() error {
			failure = w.publish(ctx)
			return failure
		})
		return failure
	}
	if !retry.Until(ctx, publishPatience, judgeOnce, w.report) {
		return nil, fmt.Errorf("%w: %w: %w", watermark.ErrHeld, w.failure, ctx.Err())
	}
	return early, held
}

// copyWait is one message's wait for its copy, as the status and the log show it.
type copyWait struct {
	copier  *copier
	arrival *judge.Arrival
	hold    *judge.OwnHold

	// failure is that of the latest attempt, or nil.
	failure error
	// logged is the latest failure that was logged.
	logged   error
	loggedAt time.Time
}

// publish makes one attempt. The failure of the one before stays in the status meanwhile.
func (w *copyWait) publish(ctx context.Context) error {
	if w.failure != nil {
		w.hold.Show(w.failure.Error())
	}
	if err := w.copier.publish(ctx, w.arrival); err != nil {
		w.failure = fmt.Errorf("cannot publish a copy to topic %q: %w", w.copier.config.Topic, err)
		return w.failure
	}
	w.failure = nil
	w.hold.Hide()
	return nil
}

// report shows a failure, and logs one that lasts.
func (w *copyWait) report(failure error, lasting bool) {
	w.hold.Show(failure.Error())
	isDue := time.Since(w.loggedAt) > time.Minute
	explainsSilence := errors.Is(w.logged, errUnanswered) && !errors.Is(failure, errUnanswered)
	if lasting && (isDue || explainsSilence) {
		w.logged = failure
		w.loggedAt = time.Now()
		fields := w.copier.reader.Fields().Add(watermill.LogFields{"offset": w.arrival.Offset})
		w.copier.config.Logger.Error("Holding a message until its copy is published", failure, fields)
	}
}

// publishFunc returns nil once Kafka has a copy. from is its original's partition.
type publishFunc func(c *sarama.ProducerMessage, from int32) error

// copier publishes the copies of one subscription's partition, one at a time and so in order.
//
// It remembers only the latest, which is all that a resend or a rebalance brings
// back at once. An older copy may have been handled since, and so proves nothing.
type copier struct {
	config Config
	reader judge.Reader
	send   publishFunc

	mu     sync.Mutex
	latest *publication
}

// publication is one attempt to publish a copy. sarama takes no context, so the attempt
// has a goroutine of its own, and neither a rebalance nor a shutdown waits for it.
type publication struct {
	of   messageID
	done chan struct{}
	err  error // It is set before done closes.
	// previous is the failure of the attempt before, or nil. It stands as the cause while this one is slow to fail too.
	previous error
}

// messageID tells a message from another at its offset, in a topic that was created again.
type messageID struct {
	offset    int64
	uuid      string
	timestamp int64
}

// publish returns nil once the message has a copy.
func (c *copier) publish(ctx context.Context, a *judge.Arrival) error {
	id := messageID{offset: a.Offset, uuid: a.Msg.UUID, timestamp: judge.Timestamp(a.Msg).UnixMilli()}
	patience := time.After(publishPatience)
	for ctx.Err() == nil {
		p, err := c.start(a, id)
		if err != nil {
			return err
		}
		select {
		case <-p.done:
			if p.of == id {
				return p.err
			}
		case <-patience:
			return cmp.Or(p.previous, errUnanswered)
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// start returns the publication to wait for: the message's, or another's that is still under way.
func (c *copier) start(a *judge.Arrival, id messageID) (*publication, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.latest; p != nil && (p.underWay() || p.succeededFor(id)) {
		return p, nil
	}
	record, err := c.copyOf(a)
	if err != nil {
		return nil, err
	}
	p := &publication{of: id, done: make(chan struct{})}
	if c.latest != nil {
		p.previous = c.latest.err
	}
	c.latest = p
	go func() {
		defer close(p.done)
		p.err = c.send(record, c.reader.Partition)
	}()
	return p, nil
}

// copyOf returns the record to write for a message.
func (c *copier) copyOf(a *judge.Arrival) (*sarama.ProducerMessage, error) {
	at := watermark.Position{Topic: c.reader.Topic, Partition: c.reader.Partition, Offset: a.Offset}
	if a.Record == nil {
		return copyOfMessage(a.Msg, at)
	}
	of := original{Position: at}
	// With Config.Position, the position may be in a topic on which the group commits nothing.
	isRecords := at == watermark.Position{Topic: a.Record.Topic, Partition: a.Record.Partition, Offset: a.Record.Offset}
	canBeWatched := watermark.Dependency{Topic: at.Topic, Group: c.reader.ConsumerGroup}.Validate() == nil
	if isRecords && canBeWatched {
		of.group = c.reader.ConsumerGroup
	}
	return copyOfRecord(a.Record, of), nil
}

func (p *publication) underWay() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// succeededFor may be called only once the publication is over.
func (p *publication) succeededFor(id messageID) bool { return p.of == id && p.err == nil }
