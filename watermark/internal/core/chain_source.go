package core

import (
	"fmt"
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// source is where a chain's candidates come from.
type source interface {
	// candidate returns the latest, which is lower than the one before after a fall.
	candidate(now time.Time) []int64
	// judge is Clear if the source has nothing against the message. next is how the stage after it stands.
	judge(q Query, next Verdict, now time.Time) Verdict
	// awaited changes judge's Clear for a message that no candidate lies above yet.
	awaited(v Verdict) Verdict
	// demand takes a query that needs fresh readings, and reports whether that concerns the source.
	demand(q Query) bool
	reset()
}

// firstCommits is the source for Then: what the first stage has committed on the held topic.
type firstCommits struct {
	commits *commits
	latest  []int64
}

func (s *firstCommits) candidate(now time.Time) []int64 {
	var next []int64
	for _, p := range s.commits.all {
		offset, ok := s.commits.believed(p, now)
		if !ok {
			offset = min(at(s.latest, p), s.commits.ceiling(p))
		}
		if offset == at(s.latest, p) {
			continue
		}
		if next == nil {
			next = slices.Repeat([]int64{None}, len(s.commits.all))
			copy(next, s.latest)
		}
		next[p] = offset
	}
	if next != nil {
		s.latest = next
	}
	return s.latest
}

func (s *firstCommits) judge(q Query, _ Verdict, now time.Time) Verdict {
	return s.commits.reached(q.Partition, q.needed(), q.NotBefore, q.Since, now)
}

func (s *firstCommits) awaited(v Verdict) Verdict {
	v.State = Unread
	return v
}

func (s *firstCommits) demand(Query) bool { return false }
func (s *firstCommits) reset()            { s.latest = nil }

// heldEnds is the source for Origin: how far the held topic goes. A message that
// exists was made from records that exist, so a target taken afterwards covers them.
type heldEnds struct {
	topicEnds

	wantedAt time.Time // Ends read after this are needed.
}

func (s *heldEnds) candidate(time.Time) []int64 { return s.offsets }

func (s *heldEnds) judge(q Query, v Verdict, _ time.Time) Verdict {
	switch {
	case v.State != Clear, v.Fail(s.topic.fault):
	case !s.readAt.After(q.NotBefore):
		v.State = Unread
		v.Fail(s.fault)
	case !s.topic.has(q.Partition):
		v.Fail(s.topic.lacks(q.Partition))
	}
	return v
}

func (s *heldEnds) awaited(v Verdict) Verdict { return s.topicEnds.awaited(v, s.offsets != nil) }
func (s *heldEnds) reset()                    { s.forget() }

func (s *heldEnds) demand(q Query) bool {
	s.wantedAt = q.NotBefore
	return true
}

// callers is the source for catching up: how many have called so far.
type callers struct{ count []int64 }

func (s *callers) candidate(time.Time) []int64                      { return s.count }
func (s *callers) judge(_ Query, next Verdict, _ time.Time) Verdict { return next }
func (s *callers) reset()                                           { s.count = nil }

func (s *callers) demand(q Query) bool {
	s.count = []int64{q.needed()}
	return true
}

func (s *callers) awaited(v Verdict) Verdict {
	v.State = Unread
	return v
}

// topicEnds is the high watermarks of all of a topic's partitions, as a chain last read them.
type topicEnds struct {
	topic   *topic
	offsets []int64
	readAt  time.Time // When the request for them was begun.
	askedAt time.Time // The same for the latest request, answered or not.
	fault   *Fault
}

func (e *topicEnds) ask(now time.Time) { e.askedAt = now }
func (e *topicEnds) forget()           { e.offsets = nil }

// record takes an answer, and reports whether it can be used, and whether an end has fallen.
func (e *topicEnds) record(r TargetRead) (ok, fell bool) {
	if e.fault = FaultOf(r.Err); e.fault == nil && len(r.Ends) < len(e.topic.ends) {
		// A broker may be slow to learn of a partition. With no topic IDs, that looks like a new and smaller topic.
		e.fault = FaultOf(fmt.Errorf("a broker lists %d partitions of topic %q, which had %d: if it was created again, restart the service",
			len(r.Ends), e.topic.name, len(e.topic.ends)))
	}
	if e.fault != nil {
		return false, false
	}
	fell = !covers(r.Ends, e.offsets)
	e.offsets, e.readAt = r.Ends, r.At
	return true, fell
}

// awaited makes v say that the ends are about to be read, or why they can't be.
func (e *topicEnds) awaited(v Verdict, underWay bool) Verdict {
	v.State = Unread
	if !v.Fail(e.fault) && underWay {
		v.State = Behind
	}
	return v
}

// covers reports whether a is at or above b on every partition.
func covers(a, b []int64) bool {
	for p, offset := range b {
		if at(a, int32(p)) < offset {
			return false
		}
	}
	return true
}
