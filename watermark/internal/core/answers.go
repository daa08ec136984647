package core

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Step takes an answer from Kafka. It records the answer, judges the held messages that it may
// concern, and plans the next requests. [Machine.Ready] then has the messages to wake.
func (m *Machine) Step(answer reading.Answer, now time.Time) {
	// A void answer may be from a broker that has since left, or about a topic that has since been replaced.
	void := !answer.AskedAt().After(m.voidAt)
	switch answer := answer.(type) {
	case reading.CommitsRead:
		m.commitsRead(answer, void, now)
	case reading.EndsRead:
		m.endsRead(answer, void, now)
	case reading.StartsRead:
		m.startsRead(answer, void, now)
	case reading.MetadataRead:
		m.metadataRead(answer, void, now)
	case reading.TargetRead:
		m.targetRead(answer, void, now)
	case reading.ProbesRead:
		m.probesRead(answer, void, now)
	case reading.WaiversRead:
		m.waiversRead(answer, void, now)
	case reading.RetentionRead:
		m.retentions.record(answer)
		m.plan(m.retentions, now)
	}
}

// commitsRead takes a group's commits, which is what releases most messages.
func (m *Machine) commitsRead(answer reading.CommitsRead, void bool, now time.Time) {
	g := m.groups[answer.Group]
	if g == nil || g.inFlight != answer.ReadCommits {
		return // The group was forgotten meanwhile.
	}
	if void {
		g.discard(now)
		m.plan(g, now)
		return
	}
	g.record(answer, now)
	for _, s := range g.stages {
		if len(s.asked) > 0 || answer.Err != nil {
			m.endCheck.Consider(s.Commits, s.asked, now)
			s.passOnSkips(now)
			m.refreshPartitions(s.dependents, s.News(), now)
		}
	}
	m.plan(m.endCheck, now)
	m.plan(g, now)
}

// endsRead takes one leader's high watermarks, which commits are checked against.
func (m *Machine) endsRead(answer reading.EndsRead, void bool, now time.Time) {
	for name := range answer.Share {
		topic := m.topics[name]
		if topic == nil {
			continue
		}
		answered := topic.RecordEnds(answer, void)
		for _, commits := range topic.Groups() {
			m.endCheck.Consider(commits, answered, now)
		}
		// This also turns Behind into Stalled, since a group that stands still gives no reading with news.
		m.refreshPartitions(topic.dependents, answered, now)
	}
	m.plan(m.endCheck, now)
}

// startsRead takes one leader's log start offsets. A group that retention may have overtaken is read again at once.
func (m *Machine) startsRead(answer reading.StartsRead, void bool, now time.Time) {
	if void {
		return
	}
	for name := range answer.Share {
		topic := m.topics[name]
		if topic == nil {
			continue
		}
		for _, commits := range topic.RecordStarts(answer, now) {
			s := m.stages[commits.Stage]
			s.demand(everyPartition, now)
			m.plan(s.group, now)
		}
	}
}

// metadataRead takes what a broker says of the topics, and of the other brokers.
func (m *Machine) metadataRead(answer reading.MetadataRead, void bool, now time.Time) {
	// A dependency is refreshed once, however many of its topics have news.
	concerned := map[*dependency]bool{}
	for _, name := range answer.Topics {
		topic := m.topics[name]
		if topic == nil || void {
			continue
		}
		changed := m.recordMetadata(topic, answer.Infos[name], answer.At, now)
		if changed {
			for _, d := range topic.dependents {
				concerned[d] = true
			}
		}
	}
	for d := range concerned {
		m.refresh(d, now)
	}
	for broker, listedAt := range answer.Gone {
		m.brokerGone(broker, listedAt, now)
	}
	m.metadata.Answered(answer.ReadMetadata)
	m.plan(m.metadata, now)
	m.plan(m.starts, now)
}

// recordMetadata takes one topic's metadata, and reports whether a verdict on the topic may have changed.
func (m *Machine) recordMetadata(topic *followedTopic, info reading.TopicInfo, askedAt, now time.Time) (changed bool) {
	seenBefore := topic.Seen()
	news, lacking := m.metadata.Record(&topic.Topic, info, askedAt, now)

	firstSeen := !seenBefore && topic.Seen()
	if firstSeen && !topic.HasID() {
		m.ready.WithoutID = append(m.ready.WithoutID, topic.Name)
	}
	if news == ledger.Replaced {
		m.voidAt = now
		if seenBefore {
			m.ready.Replaced = append(m.ready.Replaced, topic.Name)
		}
		for _, d := range topic.dependents {
			d.topicReplaced(topic)
		}
	}
	if news != ledger.NoNews && topic.Readable() {
		for _, commits := range topic.Groups() {
			m.stages[commits.Stage].demand(everyPartition, now)
		}
	}
	return news != ledger.NoNews || lacking
}

// brokerGone voids what came from a broker that the others no longer list. If it was cut off from the
// controller, it has been answering with old offsets, though not before listedAt, when one of them last listed it.
func (m *Machine) brokerGone(broker int32, listedAt, now time.Time) {
	m.voidAt = now
	for _, g := range m.groups {
		g.brokerGone(broker, now)
	}
	// The broker that listed it may itself have been slow to hear.
	doubtFrom := listedAt.Add(-m.limits.MaxAge)
	for d := range m.allDependencies {
		if d.chain != nil {
			d.chain.Retract(doubtFrom)
		}
		m.refresh(d, now)
	}
}

// targetRead takes the log ends that a chain's stage has to reach.
func (m *Machine) targetRead(answer reading.TargetRead, void bool, now time.Time) {
	d := m.takeAsker(answer.ReadTarget)
	if void {
		d.chain.Discard()
	} else {
		doubted := d.chain.RecordTarget(answer, now)
		m.readAgain(doubted, now)
	}
	m.refresh(d, now)
}

// readAgain has commits that a target has put in doubt read and checked anew. They may be nil.
func (m *Machine) readAgain(doubted *ledger.Commits, now time.Time) {
	if doubted == nil {
		return
	}
	if s := m.stages[doubted.Stage]; s != nil {
		doubted.Doubt()
		s.demand(everyPartition, now)
	}
}

// probesRead takes what lies between a stage's commits and its target.
func (m *Machine) probesRead(answer reading.ProbesRead, void bool, now time.Time) {
	d := m.takeAsker(answer.ReadProbes)
	if void {
		d.chain.Discard()
	} else {
		d.chain.RecordProbes(answer, now)
	}
	m.refresh(d, now)
}

// takeAsker returns the dependency whose chain sent a request that is now answered.
func (m *Machine) takeAsker(request reading.Request) *dependency {
	d := m.askedBy[request]
	delete(m.askedBy, request)
	return d
}

// waiversRead takes records of the waiver topic. If the waivers in force have changed, every held message is judged again.
func (m *Machine) waiversRead(answer reading.WaiversRead, void bool, now time.Time) {
	if void {
		m.waivers.Discard()
	} else {
		changed := m.waivers.Record(answer, now)
		if changed {
			m.rejudgeAll(now)
		}
	}
	m.plan(m.waivers, now)
}
