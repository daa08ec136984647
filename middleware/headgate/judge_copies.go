package headgate

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// copyJudge judges a record of the recheck topic by its original's position.
type copyJudge struct {
	subscription *subscription
	partition    int32
	invalid      error // Why the latest record is no copy, if it isn't.

	mu sync.Mutex // A claim may end while its last message arrives.
	// cursors are by the originals' topic and partition. A copy that is resent or out of order gets a fresh reading.
	cursors map[cursorKey]*watermark.Cursor
}

func (j *copyJudge) arrive(msg *message.Message, _ int64) (watermark.Delivery, bool) {
	var cursor *watermark.Cursor
	original, err := originalOf(msg)
	if err == nil {
		cursor, err = j.cursor(original)
	}
	if j.invalid = err; err != nil {
		return watermark.Delivery{}, false
	}
	msg.SetContext(context.WithValue(msg.Context(), recheckKey, original))
	return cursor.Arrive(original.Offset)
}

func (j *copyJudge) cursor(original watermark.Position) (*watermark.Cursor, error) {
	s, key := j.subscription, cursorKey{topic: original.Topic, partition: original.Partition}
	j.mu.Lock()
	defer j.mu.Unlock()
	if cursor := j.cursors[key]; cursor != nil {
		return cursor, nil
	}
	if original.Topic == s.topic {
		return nil, fmt.Errorf("it names the recheck topic itself, %q, as its original's", s.topic)
	}
	if slices.Contains(s.gate.ungated, original.Topic) {
		return nil, fmt.Errorf("its original's topic %q is in Ungated, so nothing says when the data is fresh", original.Topic)
	}
	cursor, err := s.gate.rechecks.watch.NewCursor(original.Topic, original.Partition,
		watermill.LogFields{"consumer_group": s.config.ConsumerGroup, "recheck_topic": s.topic, "recheck_partition": j.partition})
	if err != nil {
		return nil, fmt.Errorf("the gate can't wait on its original's topic: %.1000s", err.Error())
	}
	j.cursors[key] = cursor
	return cursor, nil
}

func (j *copyJudge) wait(ctx context.Context, delivery *watermark.Delivery, _ *message.Message, offset int64) (*Early, error) {
	if j.invalid == nil {
		// With no timestamp, since the copy's says nothing of when the original's topic deletes.
		return delivery.Wait(ctx, time.Time{})
	}
	j.subscription.holdInvalid(ctx, j.partition, offset, func() error { return j.invalid })
	return nil, ctx.Err()
}

// replaced never closes. The tracker reads the originals' topics, and not this one.
func (*copyJudge) replaced() <-chan struct{} { return nil }

func (j *copyJudge) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, cursor := range j.cursors {
		cursor.Close()
	}
}

// holdInvalid holds a record of the recheck topic until attempt succeeds or ctx ends.
func (s *subscription) holdInvalid(ctx context.Context, partition int32, offset int64, attempt func() error) {
	hold := s.gate.ownHolds.newHold()
	defer hold.end()
	var loggedAt time.Time
	retry(ctx, attempt, func(err error, _ bool) {
		hold.set(s.ownHold(partition, offset, watermark.StateInvalidCopy, err.Error()))
		if time.Since(loggedAt) > 15*time.Minute {
			loggedAt = time.Now()
			s.gate.rechecks.logger.Error("Holding a record that is not a valid copy", err, s.fields(partition).Add(watermill.LogFields{"offset": offset}))
		}
	})
}

// holdingUnmarshaler holds a record of the recheck topic that can't be unmarshaled. Given the
// error, Watermill would leave the group and join it again for ever, and live messages may share that group.
type holdingUnmarshaler struct{ subscription *subscription }

func (u holdingUnmarshaler) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	s := u.subscription
	// If the partition goes first, this is given up like any message that was held.
	msg := message.NewMessage("", nil)
	s.holdInvalid(s.partition(record.Partition).owned, record.Partition, record.Offset, func() error {
		unmarshaled, err := s.config.Unmarshaler.Unmarshal(record)
		if err != nil {
			return fmt.Errorf("it can't be unmarshaled: %.300q", err.Error())
		}
		msg = unmarshaled
		return nil
	})
	return msg, nil
}
