package ledger

import (
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// Each broker is asked in turn, so of two answers in a row at least one shows
	// that a broker has been fenced. Two must fit well within two seconds.
	metadataEvery = 750 * time.Millisecond
	// Brokers learn of a new topic or partition one by one, so a message from one
	// that we don't know has its topic asked about more often for a moment.
	metadataHurried = 50 * time.Millisecond
	hurryFor        = time.Second
)

// Metadata is the job that asks which brokers, topics and partitions there are.
type Metadata struct {
	topics   map[*Topic]*expected // topics has the topics in use.
	hurried  map[*Topic]*expected // hurried has those among them that are new, or lack a partition.
	newTopic bool

	askedAt  time.Time
	wholeAt  time.Time // wholeAt is when all the topics were last asked for.
	inFlight *reading.ReadMetadata
}

// expected is how many partitions the messages so far show a topic to have, and since when.
type expected struct {
	partitions int
	since      time.Time
}

// NewMetadata returns the job, with no topic to ask about.
func NewMetadata() *Metadata {
	return &Metadata{topics: map[*Topic]*expected{}, hurried: map[*Topic]*expected{}}
}

// Follow starts or stops asking about a topic.
func (m *Metadata) Follow(t *Topic, used bool, now time.Time) {
	switch {
	case !used:
		delete(m.topics, t)
		delete(m.hurried, t)
	case m.topics[t] == nil:
		if len(m.topics) == 0 {
			m.wholeAt = pace.Latest(t.metadataAt, now.Add(-metadataEvery/2))
		}
		m.topics[t] = &expected{}
		if now.Sub(t.metadataAt) > metadataEvery {
			m.hurried[t] = m.topics[t]
			m.newTopic = true
		}
	}
}

// Expect notes a message from a partition. One that doesn't exist may be asked
// for forever, so only the first time hurries the job.
func (m *Metadata) Expect(t *Topic, p int32, now time.Time) {
	if t.Has(p) {
		return
	}
	if e := m.topics[t]; e != nil && int(p) >= e.partitions {
		*e = expected{partitions: int(p) + 1, since: now}
		m.hurried[t] = e
	}
}

// DueAt returns when to call Begin.
func (m *Metadata) DueAt(time.Time) time.Time {
	switch {
	case m.inFlight != nil || len(m.topics) == 0:
		return pace.Never
	case m.newTopic:
		return m.askedAt
	case len(m.hurried) > 0:
		return m.askedAt.Add(metadataHurried)
	}
	return m.wholeAt.Add(metadataEvery)
}

// Begin returns the next request.
func (m *Metadata) Begin(now time.Time) reading.Request {
	topics := m.hurried
	if len(topics) == 0 || now.Sub(m.wholeAt) >= metadataEvery {
		topics = m.topics
		m.wholeAt = now
	}
	m.askedAt = now
	m.newTopic = false
	m.inFlight = &reading.ReadMetadata{Asked: reading.Asked{At: now}}
	for t := range topics {
		m.inFlight.Topics = append(m.inFlight.Topics, t.Name)
	}
	slices.Sort(m.inFlight.Topics)
	return m.inFlight
}

// Answered is called after each answer, once the topics have it.
func (m *Metadata) Answered(r *reading.ReadMetadata) {
	if r == m.inFlight {
		m.inFlight = nil
	}
	maps.DeleteFunc(m.hurried, func(t *Topic, e *expected) bool {
		complete := len(t.ends) >= e.partitions
		overdue := r.At.Sub(e.since) > hurryFor
		return !t.metadataAt.IsZero() && (complete || overdue)
	})
}

// Record gives a topic a broker's word. It also reports whether a message has come from a partition that the topic lacks.
func (m *Metadata) Record(t *Topic, info reading.TopicInfo, askedAt, now time.Time) (news News, lacking bool) {
	news = t.RecordMetadata(info, askedAt, now)
	e := m.topics[t]
	if e != nil && news == Replaced {
		*e = expected{}
	}
	return news, e != nil && e.partitions > len(t.ends)
}
