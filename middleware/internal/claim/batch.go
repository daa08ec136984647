package claim

import (
	"context"
	"sync"
	"time"
)

// gatherFor is how long a batch waits for the rest of a session's partitions. sarama begins their claims one by one.
const gatherFor = 200 * time.Millisecond

// batcher makes one call for all the partitions that ask at about the same time, and one call at a time.
type batcher[R any] struct {
	session context.Context
	size    func() int // A batch of so many has nobody to wait for.
	call    func(partitions []int32) (R, error)

	calling sync.Mutex
	mu      sync.Mutex
	next    *batch[R]
}

type batch[R any] struct {
	partitions []int32
	full, done chan struct{}
	result     R
	err        error
}

// do returns the outcome of a call that began after it did, and names the partition.
func (b *batcher[R]) do(ctx context.Context, partition int32) (none R, _ error) {
	b.mu.Lock()
	if b.next == nil {
		b.next = &batch[R]{full: make(chan struct{}, 1), done: make(chan struct{})}
		go b.run(b.next)
	}
	mine := b.next
	if mine.partitions = append(mine.partitions, partition); len(mine.partitions) >= b.size() && len(mine.full) == 0 {
		mine.full <- struct{}{}
	}
	b.mu.Unlock()
	select {
	case <-mine.done:
		return mine.result, mine.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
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
	if next.err = b.session.Err(); next.err == nil {
		next.result, next.err = b.call(next.partitions)
	}
}
