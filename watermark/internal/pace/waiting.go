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
	unknown    map[int32]int32 // The waiters of those that the topic is not known to have.
	named      []int32         // In order, or nil if it has to be worked out again.
	prunedAt   time.Time
}

// Partition is what a schedule knows of one.
type Partition struct {
	waiters int32
	named   bool
	tickAt  time.Time // When a commit was last placed closely.
}

// Add counts a partition's waiters up or down. With a delta of 0 it has it named all the same.
func (w *Waiting) Add(p, delta int32) {
	if int(p) < len(w.partitions) {
		on := &w.partitions[p]
		if on.waiters += delta; !on.named {
			on.named, w.named = true, nil
		}
		return
	}
	if w.unknown == nil {
		w.unknown = map[int32]int32{}
	}
	if w.unknown[p] += delta; w.unknown[p] == 0 {
		delete(w.unknown, p)
	}
}

// Partition returns one that Names has given, or could have.
func (w *Waiting) Partition(p int32) *Partition { return &w.partitions[p] }

// Names returns the partitions that a partial reading names, of a topic that has n.
func (w *Waiting) Names(n int, s *Schedule, now time.Time) []int32 {
	for p := int32(len(w.partitions)); int(p) < n; p++ {
		w.partitions, w.named = append(w.partitions, Partition{waiters: w.unknown[p], named: w.unknown[p] > 0}), nil
		delete(w.unknown, p)
	}
	if w.named == nil {
		w.named = []int32{}
		for p, on := range w.partitions {
			if on.named {
				w.named = append(w.named, int32(p))
			}
		}
	}
	end, _ := slices.BinarySearch(w.named, int32(n))
	names := w.named[:end]
	if now.Sub(w.prunedAt) >= s.idle {
		w.prunedAt = now
		for _, p := range w.named {
			if on := &w.partitions[p]; on.waiters == 0 {
				on.named, w.named = false, nil
			}
		}
	}
	return names
}
