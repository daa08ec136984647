package start

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// gatherFor is how long a batch waits for the rest of a session's partitions. sarama begins their claims one by one.
const gatherFor = 200 * time.Millisecond

// batcher makes one call for all the partitions that ask at about the same time, and one call at a time.
type batcher[R any] struct {
	session context.Context
	size    func() int // A batch of this many partitions has nobody to wait for.
	call    func([]kafkaconn.Partition) (map[kafkaconn.Partition]result[R], error)

	calling sync.Mutex
	mu      sync.Mutex
	next    *batch[R]
}

// result is one partition's part of a call that did not fail as a whole.
type result[R any] struct {
	value R
	err   error
}

type batch[R any] struct {
	partitions []kafkaconn.Partition
	full       chan struct{} // It holds one signal.
	done       chan struct{} // It is closed once results and err are set.
	results    map[kafkaconn.Partition]result[R]
	err        error
}

// do returns the partition's result from a call that began after do did.
func (b *batcher[R]) do(ctx context.Context, p kafkaconn.Partition) (none R, _ error) {
	joined := b.join(p)
	select {
	case <-joined.done:
		own := joined.results[p]
		return own.value, cmp.Or(joined.err, own.err)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (b *batcher[R]) join(p kafkaconn.Partition) *batch[R] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = &batch[R]{full: make(chan struct{}, 1), done: make(chan struct{})}
		go b.run(b.next)
	}
	b.next.partitions = append(b.next.partitions, p)
	if len(b.next.partitions) >= b.size() && len(b.next.full) == 0 {
		b.next.full <- struct{}{}
	}
	return b.next
}

func (b *batcher[R]) run(next *batch[R]) {
	defer close(next.done)
	select {
	case <-next.full:
	case <-time.After(gatherFor):
	case <-b.session.Done():
	}
	b.calling.Lock()
	defer b.calling.Unlock()
	b.mu.Lock()
	b.next = nil
	b.mu.Unlock()

	next.err = b.session.Err()
	if next.err == nil {
		next.results, next.err = b.call(next.partitions)
	}
}
