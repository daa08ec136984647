package recheck

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark"
)

// copyJudge judges the records of one partition of the recheck topic. A copy may pass once the
// dependencies are past its original, and so is the group that was handling that.
type copyJudge struct {
	copies *Copies
	reader judge.Reader

	mu sync.Mutex // A claim may end while its last message arrives.
	// cursors has one for each watch and each partition that copies came from.
	// A copy that is resent or out of order gets a fresh reading from its cursors.
	cursors map[cursorKey]*watermark.Cursor
	latest  arrivedCopy
	stored  []watermark.MarkedRange // These are the restored ranges that no cursor has taken yet.
	closed  bool
}

// cursorKey is a watch, and a partition that copies came from.
type cursorKey struct {
	watch     *watermark.Watch
	topic     string
	partition int32
}

// arrivedCopy is a record that has reached the judge.
type arrivedCopy struct {
	// offset is the record's own, on the recheck topic.
	offset int64
	// invalid says why the record is no copy. If it is set, the fields below are not.
	invalid error

	original     original
	dependencies *watermark.Cursor
	// ownGroup judges the copy by the group that it names, and is nil if it names none.
	// ownDelivery is the copy's arrival at that cursor.
	ownGroup    *watermark.Cursor
	ownDelivery *watermark.Delivery
}

func newCopyJudge(copies *Copies, reader judge.Reader) *copyJudge {
	return &copyJudge{copies: copies, reader: reader, cursors: map[cursorKey]*watermark.Cursor{}, latest: arrivedCopy{offset: -1}}
}

// Pass is false, since only the record says what it is a copy of.
func (j *copyJudge) Pass(int64) bool { return false }

// Arrive marks a valid copy's context with its original's position.
func (j *copyJudge) Arrive(msg *message.Message, record *sarama.ConsumerMessage, offset int64) (watermark.Delivery, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// The copy before this one is done. Its cursor can't tell, since this one may be from another partition, or of the same original.
	if before := j.latest; before.dependencies != nil && before.offset != offset {
		before.dependencies.Acked(before.original.Offset)
	}

	c, err := j.open(msg, record)
	c.offset = offset
	c.invalid = err
	j.latest = c
	if err != nil {
		return watermark.Delivery{}, false
	}
	msg.SetContext(context.WithValue(msg.Context(), originalKey, c.original.Position))

	delivery, passed := c.dependencies.ArriveAt(c.original.Offset, judge.Timestamp(msg))
	if c.ownGroup == nil {
		return delivery, passed
	}
	ownDelivery, ownPassed := c.ownGroup.ArriveAt(c.original.Offset, judge.Timestamp(msg))
	j.latest.ownDelivery = &ownDelivery
	return delivery, passed && ownPassed
}

// open finds a copy's original and the cursors that judge it, or says why the record is no valid copy.
func (j *copyJudge) open(msg *message.Message, record *sarama.ConsumerMessage) (arrivedCopy, error) {
	of, err := originalOf(record, msg)
	if err != nil {
		return arrivedCopy{}, err
	}
	if of.Topic == j.reader.Topic {
		return arrivedCopy{}, fmt.Errorf("it names the recheck topic itself, %q, as its original's", of.Topic)
	}
	if slices.Contains(j.copies.config.Ungated, of.Topic) {
		return arrivedCopy{}, fmt.Errorf("its original's topic %q is in Ungated, so nothing says when the data is fresh", of.Topic)
	}
	dependencies, err := j.cursor(j.copies.watches.dependencies, of)
	if err != nil {
		return arrivedCopy{}, err
	}
	if of.group == "" {
		return arrivedCopy{original: of, dependencies: dependencies}, nil
	}

	watch, err := j.copies.watches.ofGroup(of.group)
	if err != nil {
		return arrivedCopy{}, fmt.Errorf("the gate can't wait for the group that it names: %.1000s", err.Error())
	}
	ownGroup, err := j.cursor(watch, of)
	if err != nil {
		return arrivedCopy{}, err
	}
	return arrivedCopy{original: of, dependencies: dependencies, ownGroup: ownGroup}, nil
}

// cursor returns a watch's cursor for the original's partition. The caller holds the lock.
func (j *copyJudge) cursor(watch *watermark.Watch, of original) (*watermark.Cursor, error) {
	key := cursorKey{watch: watch, topic: of.Topic, partition: of.Partition}
	if cursor := j.cursors[key]; cursor != nil {
		return cursor, nil
	}
	who := watermark.Waiter{
		ConsumerGroup: j.reader.ConsumerGroup,
		Handler:       j.reader.Handler,
		Fields:        watermill.LogFields{"recheck_topic": j.reader.Topic, "recheck_partition": j.reader.Partition},
	}
	cursor, err := watch.NewCursorFor(who, of.Topic, of.Partition)
	if err != nil {
		return nil, fmt.Errorf("the gate can't wait on its original's topic: %.1000s", err.Error())
	}
	if j.closed {
		cursor.Close() // Nothing else would.
	}
	if watch == j.copies.watches.dependencies {
		j.restoreTo(cursor, of.Topic)
	}
	j.cursors[key] = cursor
	return cursor, nil
}

// Wait waits for the dependencies last, so that their verdict is the fresh one.
func (j *copyJudge) Wait(ctx context.Context, a *judge.Arrival, _ func() error) (*watermark.Early, error) {
	c, isLatest := j.arrived(a.Offset)
	if !isLatest {
		return nil, fmt.Errorf("%w: another record has arrived since offset %d of topic %q", watermark.ErrHeld, a.Offset, j.reader.Topic)
	}
	if c.invalid != nil {
		return nil, j.holdInvalid(ctx, c)
	}
	if c.ownGroup != nil {
		// A mark would say that the group skipped the original, which leaves the copy no result to overtake.
		if _, err := c.ownDelivery.Wait(ctx, judge.Timestamp(a.Msg)); err != nil {
			return nil, err
		}
	}
	return a.Delivery.Wait(ctx, judge.Timestamp(a.Msg))
}

// holdInvalid holds a record that is no copy until ctx ends. It never returns nil.
func (j *copyJudge) holdInvalid(ctx context.Context, c arrivedCopy) error {
	config := j.copies.config
	hold := config.OwnHolds.New(j.reader, c.offset, watermark.StateInvalidCopy)
	hold.Show(c.invalid.Error())
	defer hold.Hide()
	for {
		config.Logger.Error("Holding a record that is not a valid copy", c.invalid, j.reader.Fields().Add(watermill.LogFields{"offset": c.offset}))
		if !sleep(ctx, retry.LogAgainAfter) {
			return fmt.Errorf("%w: offset %d of topic %q is no valid copy: %w: %w", watermark.ErrHeld, c.offset, j.reader.Topic, c.invalid, ctx.Err())
		}
	}
}

// Unavailable passes the report on to the cursor of the copy's original.
func (j *copyJudge) Unavailable(offset int64, group string, cause error) error {
	if c, _ := j.arrived(offset); c.dependencies != nil {
		return c.dependencies.Unavailable(c.original.Offset, group, cause)
	}
	return nil
}

// Acked passes the ack on to the cursor of the copy's original.
func (j *copyJudge) Acked(offset int64) {
	if c, _ := j.arrived(offset); c.dependencies != nil {
		c.dependencies.Acked(c.original.Offset)
	}
}

// arrived returns the copy at an offset, if that is the latest to have arrived.
func (j *copyJudge) arrived(offset int64) (arrivedCopy, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.latest.offset != offset {
		return arrivedCopy{}, false
	}
	return j.latest, true
}

// Replaced never closes. The tracker reads the originals' topics, and not this one.
func (*copyJudge) Replaced() <-chan struct{} { return nil }

// Close may be called again.
func (j *copyJudge) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = true
	for _, cursor := range j.cursors {
		cursor.Close()
	}
}
