package claim

import (
	"context"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
)

// tag says which lease a record was read under.
//
// A middleware has only the message to go by, and two subscriptions may be at the very same record.
// Watermill replaces any context that an Unmarshaler sets, and resends a copy of the message, so
// neither can carry a lease. But it keeps the record's timestamp in the context, and a timestamp points
// to its time zone. Each lease has its own copy of the local zone: the time reads the same, and the pointer is the tag.
type tag struct{ zone *time.Location }

func newTag() tag {
	_ = time.Local.String() // Go loads the local zone when it is first used.
	return tag{new(*time.Local)}
}

func (t tag) putOn(record *sarama.ConsumerMessage) { record.Timestamp = record.Timestamp.In(t.zone) }

func tagOf(timestamp time.Time) tag { return tag{timestamp.Location()} }

// keptAfterEnd is how long a message can still find a partition whose lease has ended.
// It may be in other middleware at a shutdown, and must not be taken for one that never had a lease.
const keptAfterEnd = time.Minute

// Table has the partitions that one gate's subscribers read. Its zero value is ready for use.
type Table struct {
	givenUp givenUpOffsets

	mu         sync.RWMutex
	partitions map[*time.Location]*Partition // The key is a tag's zone.
}

// Of returns the partition of the message with this context, or nil if the gate isn't attached to its subscriber.
func (t *Table) Of(ctx context.Context) *Partition {
	timestamp, _ := kafka.MessageTimestampFromCtx(ctx)
	return t.tagged(tagOf(timestamp))
}

func (t *Table) tagged(with tag) *Partition {
	t.mu.RLock()
	p := t.partitions[with.zone]
	t.mu.RUnlock()
	return p
}

func (t *Table) add(p *Partition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.partitions == nil {
		t.partitions = map[*time.Location]*Partition{}
	}
	t.partitions[p.lease.tag.zone] = p
}

func (t *Table) remove(p *Partition) {
	time.AfterFunc(keptAfterEnd, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.partitions, p.lease.tag.zone)
	})
}
