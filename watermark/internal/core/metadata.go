package core

import (
	"maps"
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// Each broker is asked in turn, so of two answers in a row at least one shows
	// that a broker has been fenced. Two must fit well within two seconds.
	describeEvery = 750 * time.Millisecond
	// Brokers learn of a new topic or partition one by one, so a message from one
	// that we don't know has its topic described more often for a moment.
	describeHurried = 50 * time.Millisecond
	hurryFor        = time.Second
)

// metadata is the job that asks which brokers, topics and partitions there are.
type metadata struct {
	topics   map[*topic]*expected // Those in use.
	hurried  map[*topic]*expected // Those among them that are new, or lack a partition.
	newTopic bool

	askedAt, wholeAt time.Time
	inFlight         *Describe
}

// expected is how many partitions the messages so far show a topic to have, and since when.
type expected struct {
	partitions int
	since      time.Time
}

// follow starts or stops describing a topic, as its use says.
func (m *metadata) follow(t *topic, now time.Time) {
	switch {
	case !t.used():
		delete(m.topics, t)
		delete(m.hurried, t)
	case m.topics[t] == nil:
		if len(m.topics) == 0 {
			m.wholeAt = latest(t.describedAt, now.Add(-describeEvery/2))
		}
		m.topics[t] = &expected{}
		if now.Sub(t.describedAt) > describeEvery {
			m.hurried[t], m.newTopic = m.topics[t], true
		}
	}
}

// expect notes a message from a partition. One that doesn't exist may be asked
// for forever, so only the first time hurries the job.
func (m *metadata) expect(t *topic, p int32, now time.Time) {
	if t.has(p) {
		return
	}
	if e := m.topics[t]; e != nil && int(p) >= e.partitions {
		*e = expected{int(p) + 1, now}
		m.hurried[t] = e
	}
}

func describe(now time.Time, topics ...string) Describe {
	return Describe{Asked: Asked{At: now}, Topics: topics}
}

func (m *metadata) dueAt(time.Time) time.Time {
	switch {
	case m.inFlight != nil || len(m.topics) == 0:
		return Never
	case m.newTopic:
		return m.askedAt
	case len(m.hurried) > 0:
		return m.askedAt.Add(describeHurried)
	}
	return m.wholeAt.Add(describeEvery)
}

func (m *metadata) begin(now time.Time) Request {
	topics := m.hurried
	if len(topics) == 0 || now.Sub(m.wholeAt) >= describeEvery {
		topics, m.wholeAt = m.topics, now
	}
	m.askedAt, m.newTopic, m.inFlight = now, false, &Describe{Asked: Asked{At: now}}
	for t := range topics {
		m.inFlight.Topics = append(m.inFlight.Topics, t.name)
	}
	slices.Sort(m.inFlight.Topics)
	return m.inFlight
}

// answered follows each answer, once the topics have it.
func (m *metadata) answered(r *Describe) {
	if r == m.inFlight {
		m.inFlight = nil
	}
	maps.DeleteFunc(m.hurried, func(t *topic, e *expected) bool {
		return !t.describedAt.IsZero() && (len(t.ends) >= e.partitions || r.At.Sub(e.since) > hurryFor)
	})
}

// expects reports whether a message has come from a partition that the topic lacks.
func (m *metadata) expects(t *topic) bool {
	return m.topics[t] != nil && m.topics[t].partitions > len(t.ends)
}

// replaced forgets what was expected of the topic before.
func (m *metadata) replaced(t *topic) {
	if e := m.topics[t]; e != nil {
		*e = expected{}
	}
}
