package claim

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/headgate/headgate/middleware/internal/start"
)

// lease is one partition, for as long as one subscription reads it.
type lease struct {
	topic     string
	partition int32
	tag       tag
	guard     guard

	// owned ends when the partition is revoked, or the subscription shuts down.
	owned  context.Context
	revoke context.CancelFunc
	// marking ends when a message is given up. No later offset may be marked after that.
	marking     context.Context
	stopMarking context.CancelFunc
	// reading ends when Watermill has stopped. While a message is unacked, only a shutdown stops it.
	reading     context.Context
	stopReading context.CancelFunc

	mu           sync.Mutex
	gates        []*Partition
	restartPause time.Duration
}

// newLease returns a lease that is revoked at the latest when ctx ends.
func newLease(ctx context.Context, topic string, partition int32) *lease {
	l := &lease{topic: topic, partition: partition, tag: newTag()}
	l.owned, l.revoke = context.WithCancel(ctx)
	l.marking, l.stopMarking = context.WithCancel(context.WithoutCancel(ctx))
	l.reading, l.stopReading = context.WithCancel(context.Background())
	l.guard.init(l)
	return l
}

// join gives an attachment's gate its partition of the lease, before the first message.
// A gate that was attached twice keeps the one that it has. With no group, commits is nil.
func (l *lease) join(a *Attachment, commits *start.Partition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.gates, func(p *Partition) bool { return p.attachment.config.Table == a.config.Table }) {
		return
	}
	p := newPartition(l, a, commits)
	l.gates = append(l.gates, p)
	a.config.Table.add(p)
}

func (l *lease) partitions() []*Partition {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.gates
}

// restartAfter stops the marking now, and ends the claim after a pause. sarama then
// joins the group again, and the partition starts from its commit.
func (l *lease) restartAfter(pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restartPause = pause
	l.stopMarking()
}

// awaitRestart waits out the pause, if one was asked for. A rebalance cuts it short.
func (l *lease) awaitRestart() {
	l.mu.Lock()
	pause := l.restartPause
	l.mu.Unlock()
	select {
	case <-time.After(pause):
	case <-l.owned.Done():
	}
}

// end is called when Watermill has stopped reading the partition.
func (l *lease) end() {
	l.revoke()
	l.stopMarking()
	l.stopReading()
	for _, p := range l.partitions() {
		p.close()
	}
}
