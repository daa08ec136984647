package core

import "slices"

// waiting counts the messages that wait on each partition, and has the partitions that
// a partial reading names. One stays named for up to a second after its last
// waiter has gone, since another is likely to come.
type waiting struct {
	partitions []waiters
	unknown    map[int32]waiters // Those that the topic is not known to have.
	named      []int32           // In order, or nil if it has to be worked out again.
}

type waiters struct {
	count int32
	named bool
}

// add counts a partition's waiters up or down. With a delta of 0 it has it named all the same.
func (w *waiting) add(p, delta int32) {
	if int(p) < len(w.partitions) {
		on := &w.partitions[p]
		if on.count += delta; !on.named {
			on.named, w.named = true, nil
		}
		return
	}
	if w.unknown == nil {
		w.unknown = map[int32]waiters{}
	}
	if w.unknown[p] = (waiters{w.unknown[p].count + delta, true}); w.unknown[p].count == 0 {
		delete(w.unknown, p)
	}
}

func (w *waiting) on(p int32) bool { return w.partitions[p].count > 0 }

func (w *waiting) grow(partitions int) {
	for p := int32(len(w.partitions)); int(p) < partitions; p++ {
		w.partitions, w.named = append(w.partitions, w.unknown[p]), nil
		delete(w.unknown, p)
	}
}

// names returns those of the first n partitions that are named.
func (w *waiting) names(n int) []int32 {
	if w.named == nil {
		w.named = []int32{}
		for p, on := range w.partitions {
			if on.named {
				w.named = append(w.named, int32(p))
			}
		}
	}
	end, _ := slices.BinarySearch(w.named, int32(n))
	return w.named[:end]
}

// prune stops naming the partitions that have no waiter.
func (w *waiting) prune() {
	for p := range w.partitions {
		if on := &w.partitions[p]; on.named && on.count == 0 {
			on.named, w.named = false, nil
		}
	}
}
