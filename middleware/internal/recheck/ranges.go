package recheck

import (
	"cmp"
	"slices"

	"github.com/headgate/headgate/watermark"
)

// A copy has its original's mark. So the ranges that outlive a restart are those of the originals' partitions.

// Restore keeps the ranges until a copy from their topic comes, since only then is there a cursor to take them.
func (j *copyJudge) Restore(ranges []watermark.MarkedRange) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stored = ranges
}

// restoreTo gives a new cursor the stored ranges of its topic. The caller holds the lock.
func (j *copyJudge) restoreTo(cursor *watermark.Cursor, topic string) {
	cursor.Restore(j.stored)
	j.stored = slices.DeleteFunc(j.stored, func(r watermark.MarkedRange) bool { return r.Topic == topic })
}

// MarkedRanges covers every partition of the originals' topics, since copies from any may be yet to come.
// The partitions from which some have come are first, because a commit may not have room for all.
func (j *copyJudge) MarkedRanges() []watermark.MarkedRange {
	j.mu.Lock()
	defer j.mu.Unlock()
	dependencies := j.copies.watches.dependencies
	ranges := slices.Clone(j.stored)
	asked := map[string]bool{}
	for key, cursor := range j.cursors {
		if key.watch == dependencies && !asked[key.topic] {
			asked[key.topic] = true
			ranges = append(ranges, cursor.MarkedRangesOfTopic()...)
		}
	}
	slices.SortStableFunc(ranges, func(a, b watermark.MarkedRange) int { return cmp.Compare(a.Topic, b.Topic) })

	var first, rest []watermark.MarkedRange
	for _, r := range ranges {
		if j.cursors[cursorKey{watch: dependencies, topic: r.Topic, partition: r.Partition}] != nil {
			first = append(first, r)
		} else {
			rest = append(rest, r)
		}
	}
	return append(first, rest...)
}
