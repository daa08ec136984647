package pace

import (
	"slices"
	"time"
)

// Waiting counts the messages that wait on each partition of a topic, and has the partitions
// that a partial reading names. One stays named for up to a second after its last
// waiter has gone, since another is likely to come.
type Waiting struct {
	partitions []Partition
	// unknown has the waiters of the partitions that the topic is not known to have.
	unknown map[int32]int32
	// named has the named partitions in order, or is nil if they have to be listed again.
	named    []int32
	prunedAt time.Time
}

// Partition is what a schedule knows of one partition.
type Partition struct {
	waiters int32
	named   bool
	tickAt  time.Time // tickAt is when a commit was last placed closely.
}

// Add counts a partition's waiters up or down. With a delta of 0 it has the partition named all the same.
func (w *Waiting) Add(p, delta int32) {
	if int(p) < len(w.partitions) {
		partition := &w.partitions[p]
		partition.waiters += delta
		if !partition.named {
			partition.named = true
			w.named = nil
		}
		return
	}
	if w.unknown == nil {
		w.unknown = map[int32]int32{}
	}
	w.unknown[p] += delta
	if w.unknown[p] == 0 {
		delete(w.unknown, p)
	}
}

// Partition returns a partition that Names has given, or could have.
func (w *Waiting) Partition(p int32) *Partition { return &w.partitions[p] }

// Names returns the partitions that a partial reading names, of a topic that has n.
func (w *Waiting) Names(n int, s *Schedule, now time.Time) []int32 {
	w.grow(n)
	if w.named == nil {
		w.named = []int32{}
		for p, partition := range w.partitions {
			if partition.named {
				w.named = append(w.named, int32(p))
			}
		}
	}
	end, _ := slices.BinarySearch(w.named, int32(n))
	names := w.named[:end]
	if now.Sub(w.prunedAt) >= s.idle {
		w.prunedAt = now
		w.prune()
	}
	return names
}

// grow adds the partitions that the topic has gained, with the waiters that they already have.
func (w *Waiting) grow(n int) {
	for p := int32(len(w.partitions)); int(p) < n; p++ {
		waiters := w.unknown[p]
		delete(w.unknown, p)
		w.partitions = append(w.partitions, Partition{waiters: waiters, named: waiters > 0})
		w.named = nil
	}
}

// prune stops naming the partitions on which nothing waits.
func (w *Waiting) prune() {
	for _, p := range w.named {
		if partition := &w.partitions[p]; partition.waiters == 0 {
			partition.named = false
			w.named = nil
		}
	}
}
