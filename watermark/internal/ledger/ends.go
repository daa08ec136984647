package ledger

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// end is what is known of a partition's high watermark, and of its start.
type end struct {
	offset   int64
	readAt   time.Time // readAt is when the request that gave the offset was begun.
	first    int64     // first is the first offset that was read.
	askedAt  time.Time // askedAt is when the request in flight was begun, or else zero.
	fault    *reading.Fault
	failures int // failures counts the requests in a row that have failed.
	start    start
}

// End returns where a partition was last seen to end, or None.
func (t *Topic) End(p int32) int64 {
	if !t.Has(p) {
		return reading.None
	}
	return t.ends[p].offset
}

// EndReadAfter reports whether a partition's end comes from a request that was begun after a time.
func (t *Topic) EndReadAfter(p int32, at time.Time) bool {
	return t.Has(p) && t.ends[p].readAt.After(at)
}

func (t *Topic) askEnds(partitions []int32, now time.Time) {
	for _, p := range partitions {
		t.ends[p].askedAt = now
	}
	for _, c := range t.groups {
		c.beginChecks(partitions)
	}
}

// RecordEnds takes a leader's answer, checks the commits against it unless it is
// void, and returns the partitions for which it answers the request in flight.
func (t *Topic) RecordEnds(r reading.EndsRead, void bool) []int32 {
	answered := make([]int32, 0, len(r.Share[t.Name]))
	offsets := r.Offsets[t.Name]
	for i, p := range r.Share[t.Name] {
		if !t.Has(p) || !t.ends[p].askedAt.Equal(r.At) {
			continue
		}
		answered = append(answered, p)
		t.ends[p].askedAt = time.Time{}
		if !void {
			t.ends[p].record(offsets[i], r.At)
		}
	}
	if !void {
		for _, c := range t.groups {
			c.finishChecks(answered, r.Leader, r.At)
		}
	}
	return answered
}

func (e *end) record(answer reading.Offset, askedAt time.Time) {
	e.fault = reading.FaultOf(answer.Err)
	if e.fault != nil {
		e.failures++
		return
	}
	e.failures = 0
	e.offset = answer.Offset
	e.readAt = askedAt
	e.start.noteEnd(e.offset, askedAt)
	if e.first == reading.None {
		e.first = e.offset
	}
}
