package core

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// This file has the reports, and how they are kept up to date. The other report*.go files read them.

// TopicReport is what the status and the log know of a watched topic, beyond what a release needs.
type TopicReport struct {
	// Dependencies has a report for each of the topic's dependencies, in the same order.
	Dependencies []*DependencyReport

	topic      *WatchedTopic
	retentions *retentions
	// inOutage has the cursors that have an outage, by partition.
	inOutage map[int32][]*CursorState
	// ages has the age of the latest message at the gate, by partition; see report_age.go.
	ages map[int32]ageSample
}

// DependencyReport is what the status and the log know of one dependency of a watched topic.
type DependencyReport struct {
	Counts Counts

	topic      *WatchedTopic
	dependency *dependency
	// held counts the messages that the dependency's readings hold, and unusual those held in a state that isn't ordinary.
	held, unusual int
	// gaveUp is true if the topic's latest hold was cut short.
	gaveUp bool

	// The other fields are about messages that went early; see report_early.go.

	// overtaken has an entry for each partition on which the dependency is not yet past them.
	overtaken map[int32]*overtaken
	// keptUp is true if, while waived, it has passed one of them in good time, or all of a partition's.
	keptUp bool
	// skips has the skips that messages were marked for, and whether TakeSkips has returned each.
	skips map[ledger.Skip]bool
}

// HoldBuckets are the upper bounds by which holds are counted.
var HoldBuckets = [...]time.Duration{
	5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute, 30 * time.Minute,
}

// Counts counts the holds whose last blocker a dependency was, and the messages that passed it early.
type Counts struct {
	Holds   uint64
	HeldFor time.Duration
	// UpTo is a cumulative histogram of the holds, by HoldBuckets.
	UpTo [len(HoldBuckets)]uint64
	// Early is indexed by Reason.
	Early [Unproven + 1]uint64
}

func (c *Counts) addHold(heldFor time.Duration) {
	c.Holds++
	c.HeldFor += heldFor
	for i, limit := range HoldBuckets {
		if heldFor <= limit {
			c.UpTo[i]++
		}
	}
}

func (c *Counts) addEarly(reason Reason) { c.Early[reason]++ }

func newTopicReport(t *WatchedTopic, retentions *retentions) *TopicReport {
	return &TopicReport{
		topic:      t,
		retentions: retentions,
		inOutage:   map[int32][]*CursorState{},
		ages:       map[int32]ageSample{},
	}
}

// noteDependency is called for each of the topic's dependencies, in order.
func (r *TopicReport) noteDependency(d *dependency) {
	r.Dependencies = append(r.Dependencies, &DependencyReport{
		topic:      r.topic,
		dependency: d,
		overtaken:  map[int32]*overtaken{},
		skips:      map[ledger.Skip]bool{},
	})
}

// noteHeldIn is called when the state in which a dependency holds a message is set.
func (r *TopicReport) noteHeldIn(i int, before, after reading.Condition) {
	if before != after {
		r.Dependencies[i].countHeld(before, -1)
		r.Dependencies[i].countHeld(after, +1)
	}
}

func (r *DependencyReport) countHeld(state reading.Condition, delta int) {
	if state == notHeld {
		return
	}
	r.held += delta
	if !state.Ordinary() {
		r.unusual += delta
	}
}

// noteHoldEnded is called when a message that was held is released or given up.
func (r *TopicReport) noteHoldEnded(msg *Message, released bool, now time.Time) {
	heldFor := now.Sub(msg.HeldAt)
	for i, d := range r.Dependencies {
		d.holdEnded(heldFor, released, i == msg.blocker)
	}
}

// holdEnded takes the end of a hold, which is counted only for its last blocker.
func (r *DependencyReport) holdEnded(heldFor time.Duration, released, wasBlocker bool) {
	r.gaveUp = !released
	if wasBlocker {
		r.Counts.addHold(heldFor)
	}
}

// noteNews is called after any news of a dependency.
func (r *TopicReport) noteNews(i int, now time.Time) { r.Dependencies[i].refreshOvertaken(now) }

// noteOutages is called when a cursor's outages have changed. The cursor stays listed for as long as it has any.
func (r *TopicReport) noteOutages(c *CursorState) {
	p := c.Partition
	r.inOutage[p] = without(r.inOutage[p], c)
	if len(c.outages.ongoing) > 0 {
		r.inOutage[p] = append(r.inOutage[p], c)
	}
	if len(r.inOutage[p]) == 0 {
		delete(r.inOutage, p)
	}
}
