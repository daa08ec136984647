package recheck

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark"
)

// copyJudge judges a record of the recheck topic by its original's position.
type copyJudge struct {
	copies  *Copies
	reader  judge.Reader
	invalid error // Why the latest record is no copy, if it isn't.

	mu sync.Mutex // A claim may end while its last message arrives.
	// A copy that is resent or out of order gets a fresh reading from its cursor.
	cursors map[origin]*watermark.Cursor
	latest  arrivedCopy
}

// arrivedCopy leads from a copy's offset to its original's. The cursor is nil if there is none.
type arrivedCopy struct {
	offset, original int64
	cursor           *watermark.Cursor
}

// origin is a partition that copies came from.
type origin struct {
	topic     string
	partition int32
}

// Pass is false, since only the record says what it is a copy of.
func (j *copyJudge) Pass(int64) bool { return false }

func (j *copyJudge) Arrive(msg *message.Message, _ *sarama.ConsumerMessage, offset int64) (watermark.Delivery, bool) {
	var cursor *watermark.Cursor
	original, err := originalOf(msg)
	if err == nil {
		cursor, err = j.cursor(origin{original.Topic, original.Partition})
	}
	j.mu.Lock()
	before := j.latest
	j.latest = arrivedCopy{offset, original.Offset, cursor}
	j.mu.Unlock()
	// Its cursor can't tell: this copy may be from another partition, or of the same original.
	if before.cursor != nil && before.offset != offset {
		before.cursor.Acked(before.original)
	}
	if j.invalid = err; err != nil {
		return watermark.Delivery{}, false
	}
	msg.SetContext(context.WithValue(msg.Context(), originalKey, original))
	return cursor.ArriveAt(original.Offset, judge.Timestamp(msg))
}

func (j *copyJudge) cursor(from origin) (*watermark.Cursor, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if cursor := j.cursors[from]; cursor != nil {
		return cursor, nil
	}
	if from.topic == j.reader.Topic {
		return nil, fmt.Errorf("it names the recheck topic itself, %q, as its original's", from.topic)
	}
	if slices.Contains(j.copies.config.Ungated, from.topic) {
		return nil, fmt.Errorf("its original's topic %q is in Ungated, so nothing says when the data is fresh", from.topic)
	}
	who := watermark.Waiter{ConsumerGroup: j.reader.ConsumerGroup, Fields: watermill.LogFields{"recheck_topic": j.reader.Topic, "recheck_partition": j.reader.Partition}}
	cursor, err := j.copies.watch.NewCursorFor(who, from.topic, from.partition)
	if err != nil {
		return nil, fmt.Errorf("the gate can't wait on its original's topic: %.1000s", err.Error())
	}
	j.cursors[from] = cursor
	return cursor, nil
}

func (j *copyJudge) Wait(ctx context.Context, a *judge.Arrival, _ func() error) (*watermark.Early, error) {
	if j.invalid == nil {
		return a.Delivery.Wait(ctx, judge.Timestamp(a.Msg))
	}
	j.copies.holdInvalid(ctx, j.reader, a.Offset, func() error { return j.invalid })
	return nil, ctx.Err()
}

func (j *copyJudge) Unavailable(offset int64, group string, cause error) error {
	if c := j.arrived(offset); c.cursor != nil {
		return c.cursor.Unavailable(c.original, group, cause)
	}
	return nil
}

func (j *copyJudge) Acked(offset int64) {
	if c := j.arrived(offset); c.cursor != nil {
		c.cursor.Acked(c.original)
	}
}

// arrived knows only the latest copy.
func (j *copyJudge) arrived(offset int64) arrivedCopy {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.latest.offset != offset {
		return arrivedCopy{}
	}
	return j.latest
}

// Replaced never closes. The tracker reads the originals' topics, and not this one.
func (*copyJudge) Replaced() <-chan struct{} { return nil }

func (j *copyJudge) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, cursor := range j.cursors {
		cursor.Close()
	}
}

// holdInvalid holds a record of the recheck topic until attempt succeeds or ctx ends.
func (c *Copies) holdInvalid(ctx context.Context, r judge.Reader, offset int64, attempt func() error) {
	hold := c.config.OwnHolds.New(r, offset, watermark.StateInvalidCopy)
	defer hold.Hide()
	var loggedAt time.Time
	retry.Until(ctx, 10*time.Second, attempt, func(err error, _ bool) {
		hold.Show(err.Error())
		if time.Since(loggedAt) > 15*time.Minute {
			loggedAt = time.Now()
			c.config.Logger.Error("Holding a record that is not a valid copy", err, r.Fields().Add(watermill.LogFields{"offset": offset}))
		}
	})
}
