package core

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// Surveys go to each broker in turn, so of two in a row at least one shows
	// that a broker has been fenced. Two must fit well within two seconds.
	surveyEvery = 750 * time.Millisecond
	// Brokers learn of a new topic or partition one by one, so a message from
	// one that we don't know speeds the surveys up for a moment.
	surveyHurried = 50 * time.Millisecond
	hurryFor      = time.Second
)

type topic struct {
	name        string
	id          [16]byte
	partitions  int // Falls only when the topic is replaced.
	describedAt time.Time
	replaced    chan struct{} // Closed and made anew when the topic turns out to be a new one.
	fault       *Fault
	ledgers     []*ledger
	routes      []*Route // Those that hold it, or have it in a stage.

	wanted   int // How many partitions the messages so far show it to have.
	wantedAt time.Time
}

// TopicInfo is what a broker says of a topic.
type TopicInfo struct {
	ID         [16]byte // Zero before Kafka 2.8.
	Partitions int
	Err        error
}

// Survey is the job that asks which brokers, topics and partitions there are.
type Survey struct {
	Bell Bell

	board    *Board
	askedAt  time.Time
	newTopic bool
}

// Due returns when to survey next.
func (s *Survey) Due(time.Time) time.Time {
	if s.newTopic {
		return s.askedAt
	}
	due := Never
	for _, t := range s.board.topics {
		if t.wanted > t.partitions && s.askedAt.Before(t.wantedAt.Add(hurryFor)) {
			return s.askedAt.Add(surveyHurried)
		}
		due = s.askedAt.Add(surveyEvery)
	}
	return due
}

// Begin returns the topics to ask about. The answer goes to Board.Described.
func (s *Survey) Begin(now time.Time) []string {
	s.askedAt, s.newTopic = now, false
	return slices.Collect(maps.Keys(s.board.topics))
}

// expect notes a message from a partition. One that doesn't exist may be asked
// for forever, so only the first time hurries the survey.
func (s *Survey) expect(t *topic, partition int32, now time.Time) {
	if int(partition) >= max(t.partitions, t.wanted) {
		t.wanted, t.wantedAt = int(partition)+1, now
		s.Bell.Ring()
	}
}

// Described takes a broker's word on a topic.
func (b *Board) Described(name string, info TopicInfo, askedAt, now time.Time) {
	t := b.topics[name]
	if b.void(askedAt) || askedAt.Before(t.describedAt) {
		return
	}
	fault := faultOf(info.Err)
	if fault != nil && fault.State != TopicMissing && fault.State != NotAuthorized && t.partitions > 0 {
		return // No news of the topic. The readings tell whether Kafka answers.
	}
	if fault == nil {
		wasMissing := t.fault != nil && t.fault.State == TopicMissing
		if t.partitions > 0 && (info.ID != t.id || wasMissing && info.ID == [16]byte{}) {
			t.forget()
			b.voidAt = now
		}
		t.id = info.ID
		t.partitions = max(t.partitions, info.Partitions)
		for _, l := range t.ledgers {
			l.grow(now)
			if t.fault != nil {
				l.group.demand(now) // Its job sleeps while none of its topics can be read.
			}
		}
	}
	t.describedAt, t.fault = askedAt, fault
	settle(t.routes, now)
}

func (t *topic) lacks(p int32) *Fault {
	return &Fault{TopicMissing, fmt.Errorf("topic %q has no partition %d", t.name, p)}
}

// forget drops all that was known of an earlier topic with the same name.
func (t *topic) forget() {
	close(t.replaced)
	t.partitions, t.wanted, t.replaced = 0, 0, make(chan struct{})
	for _, l := range t.ledgers {
		l.cells, l.broken = nil, 0
	}
	for _, r := range t.routes {
		r.reset()
		for _, k := range r.links {
			if k.topic == t {
				k.ends, k.tails = nil, nil
			}
		}
	}
}

func (b *Board) topic(name string) *topic {
	if b.topics[name] == nil {
		b.topics[name] = &topic{name: name, replaced: make(chan struct{})}
		b.Survey.newTopic = true
		b.Survey.Bell.Ring()
	}
	return b.topics[name]
}
