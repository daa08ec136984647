package gated

import (
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
)

// Journal records each call of a handler. The zero value is empty, and safe for concurrent use.
type Journal struct {
	mu    sync.Mutex
	calls map[int32][]*call // The key is the partition.
}

type call struct {
	offset int64
	early  *headgate.Early // This is nil unless the message went early.
	// succeededAt is when the handler returned nil. It is zero until then.
	succeededAt time.Time
}

// Recording returns a handler that records its call, and then calls next unless that is nil.
func (j *Journal) Recording(next message.NoPublishHandlerFunc) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		ctx := msg.Context()
		partition, _ := kafka.MessagePartitionFromCtx(ctx)
		c := &call{}
		c.offset, _ = kafka.MessagePartitionOffsetFromCtx(ctx)
		if early, ok := headgate.EarlyFromCtx(ctx); ok {
			c.early = &early
		}
		j.add(partition, c)
		if next != nil {
			if err := next(msg); err != nil {
				return err
			}
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		c.succeededAt = time.Now()
		return nil
	}
}

// Handle is a handler that only records its call.
func (j *Journal) Handle(msg *message.Message) error { return j.Recording(nil)(msg) }

// Add records an offset that reached a consumer with no Watermill handler.
func (j *Journal) Add(partition int32, offset int64) { j.add(partition, &call{offset: offset}) }

func (j *Journal) add(partition int32, c *call) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.calls == nil {
		j.calls = map[int32][]*call{}
	}
	j.calls[partition] = append(j.calls[partition], c)
}

// Forget empties the journal. It is for a topic that is replaced, whose offsets are all new again.
func (j *Journal) Forget() {
	j.mu.Lock()
	defer j.mu.Unlock()
	clear(j.calls)
}

// Offsets returns the offset of each call for a partition, in order, whether or not it succeeded.
func (j *Journal) Offsets(partition int32) (offsets []int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, c := range j.calls[partition] {
		offsets = append(offsets, c.offset)
	}
	return offsets
}

// Reached reports whether the handler has been called with this offset or a later one.
func (j *Journal) Reached(partition int32, offset int64) bool {
	return slices.ContainsFunc(j.Offsets(partition), func(called int64) bool { return called >= offset })
}

// WentEarly tells of the latest call for an offset of partition 0.
func (j *Journal) WentEarly(offset int64) (headgate.Early, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, c := range slices.Backward(j.calls[0]) {
		if c.offset != offset {
			continue
		}
		if c.early == nil {
			break
		}
		return *c.early, true
	}
	return headgate.Early{}, false
}

// Handled returns when the handler first succeeded with each offset of a partition.
func (j *Journal) Handled(partition int32) map[int64]time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	handled := map[int64]time.Time{}
	for _, c := range slices.Backward(j.calls[partition]) {
		if !c.succeededAt.IsZero() {
			handled[c.offset] = c.succeededAt
		}
	}
	return handled
}

// Count returns how many calls have succeeded, on all partitions.
func (j *Journal) Count() int64 {
	return j.count(func(c *call) bool { return !c.succeededAt.IsZero() })
}

// CountEarly returns how many calls were for a message that went early.
func (j *Journal) CountEarly() int64 {
	return j.count(func(c *call) bool { return c.early != nil })
}

func (j *Journal) count(counts func(*call) bool) (n int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, calls := range j.calls {
		for _, c := range calls {
			if counts(c) {
				n++
			}
		}
	}
	return n
}
