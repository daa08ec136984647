package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// topic is what is known of a topic: its identity, and where its partitions end.
type topic struct {
	usage

	name        string
	id          [16]byte
	describedAt time.Time // Zero until a broker has spoken of it.
	seenAt      time.Time // When one last said that it exists.
	fault       *Fault
	ends        []end // One for each partition. They get fewer only when the topic is replaced.

	// The topic before this one was still there at oldSeenAt, and was found replaced at replacedAt.
	oldSeenAt, replacedAt time.Time
	// retired has the IDs of the latest topics before this one. Since retiredSince, if that is set, brokers have given only those.
	retired      [][16]byte
	retiredSince time.Time
}

const (
	keptRetired = 8
	// retiredFor is how long a retired ID is taken for the word of a broker that is behind. After that it is
	// the topic's: a tracker may have heard of the new topic first, and of the old one second.
	retiredFor = 15 * time.Second
)

// end is a partition's high watermark.
type end struct {
	offset   int64
	first    int64     // The first that was read.
	askedAt  time.Time // Of the request in flight, or else zero.
	fault    *Fault
	failures int // In a row.
}

// usage counts the dependencies in use that need something. With none, it isn't read.
type usage struct{ users int }

func (u *usage) use(delta int) { u.users += delta }
func (u *usage) used() bool    { return u.users > 0 }

func (t *topic) readable() bool { return t.fault == nil && !t.describedAt.IsZero() }
func (t *topic) hasID() bool    { return t.id != [16]byte{} }
func (t *topic) missing() bool  { return t.fault != nil && t.fault.State == TopicMissing }

func (t *topic) has(p int32) bool { return p >= 0 && int(p) < len(t.ends) }

func (t *topic) lacks(p int32) *Fault {
	return &Fault{State: TopicMissing, Err: fmt.Errorf("topic %q has no partition %d", t.name, p)}
}

// news is what a description has changed.
type news int

const (
	noNews   news = iota
	changed       // It has more partitions, or another fault or none.
	replaced      // It is a new topic with the old name.
)

func (t *topic) describe(info TopicInfo, askedAt, now time.Time) news {
	fault := FaultOf(info.Err)
	// If Kafka doesn't answer, the readings will show it.
	silent := fault != nil && fault.State != TopicMissing && fault.State != NotAuthorized && len(t.ends) > 0 && !t.describedAt.IsZero()
	if silent || fault == nil && t.isOldNews(info, now) {
		return noNews
	}
	if askedAt.Before(t.describedAt) {
		// It may still come from the only broker that knows of a new partition.
		if fault == nil && info.ID == t.id && askedAt.After(t.replacedAt) && t.grow(info.Partitions) {
			return changed
		}
		return noNews
	}
	result := noNews
	if fault != nil || !t.readable() || info.Partitions > len(t.ends) {
		result = changed
	}
	if fault == nil {
		if t.isAnother(info) {
			result, t.ends = replaced, nil
			t.oldSeenAt, t.replacedAt = t.seenAt, now
			t.retire()
		}
		t.seenAt, t.retiredSince = askedAt, time.Time{}
		// While a cluster is upgraded, only some of its brokers give the ID.
		if info.ID != [16]byte{} {
			t.id = info.ID
		}
		t.grow(info.Partitions)
	}
	t.describedAt, t.fault = askedAt, fault
	return result
}

func (t *topic) grow(partitions int) (grown bool) {
	for len(t.ends) < partitions {
		t.ends, grown = append(t.ends, end{offset: None, first: None}), true
	}
	return grown
}

func (t *topic) retire() {
	if t.hasID() {
		t.retired = append(t.retired[max(len(t.retired)+1-keptRetired, 0):], t.id)
	}
}

// isOldNews reports whether a description comes from a broker that has yet to hear that the topic was replaced.
func (t *topic) isOldNews(info TopicInfo, now time.Time) bool {
	if info.ID == t.id || !slices.Contains(t.retired, info.ID) {
		return false
	}
	if t.retiredSince.IsZero() {
		t.retiredSince = now
	}
	return now.Sub(t.retiredSince) < retiredFor
}

func (t *topic) isAnother(info TopicInfo) bool {
	if t.hasID() {
		return info.ID != [16]byte{} && info.ID != t.id
	}
	return t.missing() && len(t.ends) > 0
}

// expire follows a time in which the topic wasn't followed. Nothing is judged until it is described again.
func (t *topic) expire() { t.describedAt, t.seenAt, t.fault = time.Time{}, time.Time{}, nil }

var errReplaced = errors.New("the topic was deleted and created again, and this message is from the old one: restart the service")

// predates reports whether a message is known to be from an earlier topic with this name.
func (t *topic) predates(q Query) bool {
	if !q.Since.Before(t.replacedAt) || q.Offset == None {
		return false
	}
	if q.Since.Before(t.oldSeenAt) || !t.has(q.Partition) {
		return true
	}
	first := t.ends[q.Partition].first
	return first != None && q.Offset >= first
}

func (t *topic) askEnd(p int32, now time.Time) { t.ends[p].askedAt = now }

// takeEnd reports whether the answer is to the partition's request in flight.
func (t *topic) takeEnd(p int32, askedAt time.Time) bool {
	if !t.has(p) || !t.ends[p].askedAt.Equal(askedAt) {
		return false
	}
	t.ends[p].askedAt = time.Time{}
	return true
}

func (t *topic) recordEnd(p int32, answer Offset) {
	e := &t.ends[p]
	if e.fault = FaultOf(answer.Err); e.fault != nil {
		e.failures++
		return
	}
	e.offset, e.failures = answer.Offset, 0
	if e.first == None {
		e.first = e.offset
	}
}
