package main

import (
	"cmp"
	"slices"

	"github.com/headgate/headgate/watermark"
)

type topicStatus struct {
	Topic string `json:"topic"`
	// Held is false for a topic that only a stage reads.
	Held bool `json:"held"`
	// The finding's lag is the sum of the partitions' that are known, and the rest is the worst partition's.
	finding
	Group      *groupLag         `json:"group,omitempty"`
	Partitions []partitionStatus `json:"partitions"`

	groups []string // The keys of each partition's Commits, in order.
}

type partitionStatus struct {
	Partition int32            `json:"partition"`
	Commits   map[string]int64 `json:"commits"`
	Watermark int64            `json:"watermark"`
	End       int64            `json:"end"`
	finding
	Group *groupLag `json:"group,omitempty"`
}

// finding says how far the watermark is from the end, and because of whom.
type finding struct {
	Lag     int64           `json:"lag"`
	State   watermark.State `json:"state"`
	Laggard watermark.Stage `json:"laggard,omitzero"`
	Detail  string          `json:"detail,omitempty"`
}

// severity puts trouble before a plain lag. A partition with no lag holds nothing, whatever its state.
func (f finding) severity() int {
	switch {
	case f.State == watermark.StateClear:
		return 0
	case f.Lag == 0:
		return 1
	case f.State == watermark.StateBehind && f.Lag != unknown:
		return 2
	case f.State == watermark.StateBehind:
		return 3
	}
	return 4
}

func worstFirst(a, b finding) int {
	return cmp.Or(cmp.Compare(b.severity(), a.severity()), cmp.Compare(b.Lag, a.Lag))
}

// groupLag splits the lag of the group that waits. A topic's has the sums of what is known.
type groupLag struct {
	Name       string          `json:"name"`
	State      watermark.State `json:"state,omitempty"`
	Detail     string          `json:"detail,omitempty"`
	Committed  *int64          `json:"committed,omitempty"`
	Lag        int64           `json:"lag"`
	Releasable int64           `json:"releasable"`
	Held       int64           `json:"held"`
}

// topicQuery says what to show of one topic.
type topicQuery struct {
	topic        string
	held         bool
	dependencies []watermark.Dependency // Those whose least watermark is the topic's.
	readers      []watermark.Stage      // Those whose commits are shown.
	read         []watermark.Stage      // Those that may know the ends.
	group        string
}

func (q topicQuery) status(s snapshot) topicStatus {
	t := topicStatus{Topic: q.topic, Held: q.held, Partitions: make([]partitionStatus, len(s.of(q.dependencies[0])))}
	for p := range t.Partitions {
		t.Partitions[p] = partitionStatus{Partition: int32(p), Commits: map[string]int64{}, End: unknown}
	}
	for _, stage := range q.read {
		for p, standing := range s.ofStage(stage) {
			t.Partitions[p].End = max(t.Partitions[p].End, standing.End)
		}
	}
	for _, stage := range q.readers {
		t.groups = append(t.groups, stage.Group)
		for p, standing := range s.ofStage(stage) {
			t.Partitions[p].Commits[stage.Group] = standing.Committed
		}
	}
	for i, d := range q.dependencies {
		for p, standing := range s.of(d) {
			row := &t.Partitions[p]
			f := standingFinding(standing, row.End)
			if i == 0 || worstFirst(f, row.finding) < 0 {
				row.finding = f
			}
			if i == 0 || standing.Watermark < row.Watermark {
				row.Watermark = standing.Watermark
			}
		}
	}
	if q.group != "" {
		t.addGroup(q.group, s.ofStage(watermark.Stage{Topic: q.topic, Group: q.group}))
	}

	t.finding = slices.MinFunc(t.Partitions, func(a, b partitionStatus) int { return worstFirst(a.finding, b.finding) }).finding
	t.Lag = unknown
	for _, row := range t.Partitions {
		t.Lag = addKnown(t.Lag, row.Lag)
	}
	if countPartitions(s.of(q.dependencies[0])) == 0 && t.Partitions[0].End == unknown {
		t.Partitions = []partitionStatus{}
	}
	return t
}

// standingFinding calls a dependency behind when it would hold a record, where a gate does so only while it holds one.
func standingFinding(s watermark.Standing, end int64) finding {
	f := finding{Lag: distance(s.Watermark, end), State: s.State, Laggard: s.Stage, Detail: s.Detail}
	switch {
	case s.State != watermark.StateClear && s.State != watermark.StateBehind && s.State != watermark.StateNeverCommitted:
	case end == 0 && s.State == watermark.StateNeverCommitted:
		return finding{State: s.State} // No consumer commits on a partition that has had no record.
	case end == 0 || f.Lag == 0:
		return finding{State: watermark.StateClear}
	case s.State == watermark.StateClear:
		f.State = watermark.StateBehind
	}
	return f
}

func (t *topicStatus) addGroup(name string, standings []watermark.Standing) {
	t.Group = &groupLag{Name: name, Lag: unknown, Releasable: unknown, Held: unknown}
	for p, s := range standings {
		row := &t.Partitions[p]
		g := &groupLag{Name: name, Committed: &s.Committed, Lag: distance(s.Watermark, row.End), Releasable: unknown, Held: unknown}
		switch {
		case row.End == 0:
			g.Lag, g.Releasable, g.Held = 0, 0, 0
		case g.Lag == unknown:
			g.State, g.Detail = s.State, s.Detail
			t.Group.State, t.Group.Detail = g.State, g.Detail
		case row.Watermark != unknown:
			g.Releasable = min(distance(s.Committed, row.Watermark), g.Lag)
			g.Held = g.Lag - g.Releasable
		case g.Lag == 0 || row.State == watermark.StateNeverCommitted || row.State == watermark.StateBeyondEnd:
			// In the other states, a gate that has run for longer or has other rights may know a watermark.
			g.Releasable, g.Held = 0, g.Lag
		}
		row.Group = g
		t.Group.Lag, t.Group.Releasable, t.Group.Held = addKnown(t.Group.Lag, g.Lag), addKnown(t.Group.Releasable, g.Releasable), addKnown(t.Group.Held, g.Held)
	}
}

func distance(from, to int64) int64 {
	if from == unknown || to == unknown {
		return unknown
	}
	return max(to-from, 0)
}

// addKnown is unknown only if both are.
func addKnown(a, b int64) int64 {
	if a == unknown || b == unknown {
		return max(a, b)
	}
	return a + b
}
