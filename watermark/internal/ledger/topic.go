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

	id         [16]byte
	metadataAt time.Time // metadataAt is zero until a broker has spoken of the topic.
	seenAt     time.Time // seenAt is when a broker last said that it exists.
	fault      *reading.Fault
	// ends has an element for each partition, and all has their numbers. They shrink only when the topic is replaced.
	ends   []end
	all    []int32
	groups []*Commits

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

// Follow adds a group's commits to the topic, until Forget.
func (t *Topic) Follow(group string, maxAge time.Duration) *Commits {
	c := &Commits{Stage: reading.GroupTopic{Topic: t.Name, Group: group}, Topic: t, maxAge: maxAge}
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

// Partitions returns all the partitions that the topic is known to have. The result must not be changed.
func (t *Topic) Partitions() []int32 { return t.all }

// Has reports whether the topic is known to have a partition.
func (t *Topic) Has(p int32) bool { return p >= 0 && int(p) < len(t.ends) }

// Lacks returns the fault of a message from a partition that the topic is not known to have.
func (t *Topic) Lacks(p int32) *reading.Fault {
	return &reading.Fault{State: reading.TopicMissing, Err: fmt.Errorf("topic %q has no partition %d", t.Name, p)}
}

// Fault returns why the topic can't be read, if a broker has said so.
func (t *Topic) Fault() *reading.Fault { return t.fault }

// Readable reports whether the latest word on the topic is that it is there.
func (t *Topic) Readable() bool { return t.fault == nil && !t.metadataAt.IsZero() }

// Missing reports whether the latest word on the topic is that it doesn't exist.
func (t *Topic) Missing() bool { return t.fault != nil && t.fault.State == reading.TopicMissing }

// Seen reports whether a broker has said that the topic exists, since it was last taken up.
func (t *Topic) Seen() bool { return !t.seenAt.IsZero() }

// HasID reports whether the topic can be told from another with its name.
func (t *Topic) HasID() bool { return t.id != [16]byte{} }

// News is what a broker's metadata has changed.
type News int

// These are the kinds of news.
const (
	NoNews   News = iota
	Changed       // The topic has more partitions, or another fault or none.
	Replaced      // The topic is a new one with the old name.
)

// RecordMetadata takes a broker's word on the topic.
func (t *Topic) RecordMetadata(info reading.TopicInfo, askedAt, now time.Time) News {
	fault := reading.FaultOf(info.Err)
	if fault != nil && t.outlasts(fault) {
		return NoNews
	}
	if fault == nil && t.IsOldNews(info, now) {
		return NoNews
	}
	grew := info.Partitions > len(t.ends)
	if askedAt.Before(t.metadataAt) {
		// A late answer may still come from the only broker that knows of a new partition.
		sameTopic := fault == nil && info.ID == t.id && askedAt.After(t.replacedAt)
		if sameTopic && grew {
			t.grow(info.Partitions)
			return Changed
		}
		return NoNews
	}

	news := NoNews
	if fault != nil || !t.Readable() || grew {
		news = Changed
	}
	if fault == nil {
		if t.isAnother(info) {
			news = Replaced
			t.replace(now)
		}
		// While a cluster is upgraded, only some of its brokers give the ID.
		t.id = cmp.Or(info.ID, t.id)
		t.seenAt = askedAt
		t.retiredSince = time.Time{}
		t.grow(info.Partitions)
	}
	t.metadataAt = askedAt
	t.fault = fault
	return news
}

// outlasts reports whether what is known of the topic stands in spite of a fault.
// It does if Kafka just doesn't answer, since the readings will show that.
func (t *Topic) outlasts(fault *reading.Fault) bool {
	aboutTopic := fault.State == reading.TopicMissing || fault.State == reading.NotAuthorized
	known := len(t.ends) > 0 && !t.metadataAt.IsZero()
	return known && !aboutTopic
}

// grow gives each partition its end, and a commit of each group.
func (t *Topic) grow(partitions int) {
	for p := len(t.ends); p < partitions; p++ {
		t.ends = append(t.ends, end{offset: reading.None, first: reading.None})
		t.all = append(t.all, int32(p))
	}
	for _, c := range t.groups {
		c.grow()
	}
}

// replace drops all that was known of the topic before, but for its ID.
func (t *Topic) replace(now time.Time) {
	t.ends = nil
	t.all = nil
	t.oldSeenAt = t.seenAt
	t.replacedAt = now
	if t.HasID() {
		dropped := max(len(t.retired)+1-keptRetired, 0)
		t.retired = append(t.retired[dropped:], t.id)
	}
	for _, c := range t.groups {
		c.topicReplaced()
	}
}

// IsOldNews reports whether metadata comes from a broker that has yet to hear that the topic was replaced.
func (t *Topic) IsOldNews(info reading.TopicInfo, now time.Time) bool {
	if info.ID == t.id || !slices.Contains(t.retired, info.ID) {
		return false
	}
	if t.retiredSince.IsZero() {
		t.retiredSince = now
	}
	return now.Sub(t.retiredSince) < retiredFor
}

// isAnother reports whether metadata is of a new topic with the old name.
// With no ID, only a gap in which the topic was missing shows that.
func (t *Topic) isAnother(info reading.TopicInfo) bool {
	if t.HasID() {
		return info.ID != [16]byte{} && info.ID != t.id
	}
	return t.Missing() && len(t.ends) > 0
}

// Expire is called after a time in which the topic wasn't followed. Nothing is judged until a broker speaks of it again.
func (t *Topic) Expire() {
	t.metadataAt = time.Time{}
	t.seenAt = time.Time{}
	t.fault = nil
}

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
