package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// Topic is what is known of a topic: its identity, where its partitions end, and its groups' commits.
type Topic struct {
	Name string

	id          [16]byte
	describedAt time.Time // Zero until a broker has spoken of it.
	seenAt      time.Time // When one last said that it exists.
	fault       *reading.Fault
	ends        []end   // One for each partition. They get fewer only when the topic is replaced.
	all         []int32 // Their numbers.
	groups      []*Commits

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

// end is a partition's high watermark, and its start while that is followed.
type end struct {
	offset   int64
	readAt   time.Time // When the request that gave the offset was begun.
	first    int64     // The first that was read.
	askedAt  time.Time // Of the request in flight, or else zero.
	fault    *reading.Fault
	failures int // In a row.
	start    start
}

// Follow adds a group's commits to the topic, until Forget.
func (t *Topic) Follow(group string, maxAge time.Duration) *Commits {
	c := &Commits{Stage: reading.Stage{Topic: t.Name, Group: group}, Topic: t, maxAge: maxAge}
	t.groups = append(t.groups, c)
	c.grow()
	return c
}

// Forget undoes Follow.
func (t *Topic) Forget(c *Commits) {
	t.groups = slices.DeleteFunc(t.groups, func(other *Commits) bool { return other == c })
}

// Groups returns the commits that are followed.
func (t *Topic) Groups() []*Commits { return t.groups }

// Partitions returns all that the topic is known to have. The result must not be changed.
func (t *Topic) Partitions() []int32 { return t.all }

// Has reports whether a partition is among them.
func (t *Topic) Has(p int32) bool { return p >= 0 && int(p) < len(t.ends) }

// Lacks returns the fault of a message from a partition that isn't.
func (t *Topic) Lacks(p int32) *reading.Fault {
	return &reading.Fault{State: reading.TopicMissing, Err: fmt.Errorf("topic %q has no partition %d", t.Name, p)}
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

// Fault returns why the topic can't be read, if a broker has said so.
func (t *Topic) Fault() *reading.Fault { return t.fault }

// Readable reports whether the latest word on the topic is that it is there.
func (t *Topic) Readable() bool { return t.fault == nil && !t.describedAt.IsZero() }

// Missing reports whether the latest word is that it isn't.
func (t *Topic) Missing() bool { return t.fault != nil && t.fault.State == reading.TopicMissing }

// Seen reports whether it has been there since it was last taken up.
func (t *Topic) Seen() bool { return !t.seenAt.IsZero() }

// HasID reports whether it can be told from another with its name.
func (t *Topic) HasID() bool { return t.id != [16]byte{} }

// News is what a description has changed.
type News int

// The news.
const (
	NoNews   News = iota
	Changed       // It has more partitions, or another fault or none.
	Replaced      // It is a new topic with the old name.
)

// Describe takes a broker's word on the topic.
func (t *Topic) Describe(info reading.TopicInfo, askedAt, now time.Time) News {
	fault := reading.FaultOf(info.Err)
	// If Kafka doesn't answer, the readings will show it.
	silent := fault != nil && fault.State != reading.TopicMissing && fault.State != reading.NotAuthorized && len(t.ends) > 0 && !t.describedAt.IsZero()
	if silent || fault == nil && t.IsOldNews(info, now) {
		return NoNews
	}
	if askedAt.Before(t.describedAt) {
		// It may still come from the only broker that knows of a new partition.
		if fault == nil && info.ID == t.id && askedAt.After(t.replacedAt) && info.Partitions > len(t.ends) {
			t.grow(info.Partitions)
			return Changed
		}
		return NoNews
	}
	news := NoNews
	if fault != nil || !t.Readable() || info.Partitions > len(t.ends) {
		news = Changed
	}
	if fault == nil {
		if t.isAnother(info) {
			news = Replaced
			t.replace(now)
		}
		// While a cluster is upgraded, only some of its brokers give the ID.
		t.id, t.seenAt, t.retiredSince = cmp.Or(info.ID, t.id), askedAt, time.Time{}
		t.grow(info.Partitions)
	}
	t.describedAt, t.fault = askedAt, fault
	return news
}

// grow gives each partition its end, and a commit of each group.
func (t *Topic) grow(partitions int) {
	for p := len(t.ends); p < partitions; p++ {
		t.ends, t.all = append(t.ends, end{offset: reading.None, first: reading.None}), append(t.all, int32(p))
	}
	for _, c := range t.groups {
		c.grow()
	}
}

func (c *Commits) grow() {
	for len(c.partitions) < len(c.Topic.ends) {
		c.partitions = append(c.partitions, commit{offset: reading.None, fellFrom: reading.None})
	}
}

func (t *Topic) replace(now time.Time) {
	t.ends, t.all, t.oldSeenAt, t.replacedAt = nil, nil, t.seenAt, now
	if t.HasID() {
		t.retired = append(t.retired[max(len(t.retired)+1-keptRetired, 0):], t.id)
	}
	for _, c := range t.groups {
		c.partitions, c.skipped, c.broken, c.falls = nil, nil, 0, c.falls+1
	}
}

// IsOldNews reports whether a description comes from a broker that has yet to hear that the topic was replaced.
func (t *Topic) IsOldNews(info reading.TopicInfo, now time.Time) bool {
	if info.ID == t.id || !slices.Contains(t.retired, info.ID) {
		return false
	}
	if t.retiredSince.IsZero() {
		t.retiredSince = now
	}
	return now.Sub(t.retiredSince) < retiredFor
}

func (t *Topic) isAnother(info reading.TopicInfo) bool {
	if t.HasID() {
		return info.ID != [16]byte{} && info.ID != t.id
	}
	return t.Missing() && len(t.ends) > 0
}

// Expire follows a time in which the topic wasn't followed. Nothing is judged until it is described again.
func (t *Topic) Expire() { t.describedAt, t.seenAt, t.fault = time.Time{}, time.Time{}, nil }

// Predates reports whether a message is known to be from an earlier topic with this name.
func (t *Topic) Predates(q reading.Query) bool {
	if !q.Since.Before(t.replacedAt) || q.Offset == reading.None {
		return false
	}
	if q.Since.Before(t.oldSeenAt) || !t.Has(q.Partition) {
		return true
	}
	first := t.ends[q.Partition].first
	return first != reading.None && q.Offset >= first
}

func (t *Topic) askEnds(partitions []int32, now time.Time) {
	for _, p := range partitions {
		t.ends[p].askedAt = now
	}
	for _, c := range t.groups {
		c.claim(partitions)
	}
}

// RecordEnds takes a leader's answer, checks the commits against it unless it is
// void, and returns the partitions for which it answers the request in flight.
func (t *Topic) RecordEnds(r reading.EndsRead, void bool) []int32 {
	answered := make([]int32, 0, len(r.Share[t.Name]))
	offsets := r.Offsets[t.Name]
	for i, p := range r.Share[t.Name] {
		if t.Has(p) && t.ends[p].askedAt.Equal(r.At) {
			if answered, t.ends[p].askedAt = append(answered, p), (time.Time{}); !void {
				t.ends[p].record(offsets[i], r.At)
			}
		}
	}
	if !void {
		for _, c := range t.groups {
			c.checkClaims(answered, r.Leader, r.At)
		}
	}
	return answered
}

func (e *end) record(answer reading.Offset, askedAt time.Time) {
	if e.fault = reading.FaultOf(answer.Err); e.fault != nil {
		e.failures++
		return
	}
	e.offset, e.failures = answer.Offset, 0
	e.readAt = askedAt
	e.start.noteEnd(e.offset, askedAt)
	if e.first == reading.None {
		e.first = e.offset
	}
}
