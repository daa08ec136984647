package status

import (
	"slices"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
)

type topicStatus struct {
	Topic string `json:"topic"`
	// Held is false for a topic that only a stage reads.
	Held bool `json:"held"`
	// The finding's lag is the sum of the partitions' that are known, and the rest is the worst partition's.
	lag.Finding
	Group      *groupLag         `json:"group,omitempty"`
	Partitions []partitionStatus `json:"partitions"`

	groups []string // The keys of each partition's Commits, in order.
}

type partitionStatus struct {
	Partition int32            `json:"partition"`
	Commits   map[string]int64 `json:"commits"`
	Watermark int64            `json:"watermark"`
	End       int64            `json:"end"`
	lag.Finding
	Group *groupLag `json:"group,omitempty"`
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

func (q topicQuery) status(s kafka.Snapshot) topicStatus {
	t := topicStatus{Topic: q.topic, Held: q.held, Partitions: make([]partitionStatus, len(s.Of(q.dependencies[0])))}
	for p := range t.Partitions {
		t.Partitions[p] = partitionStatus{Partition: int32(p), Commits: map[string]int64{}, End: lag.Unknown}
	}
	for _, stage := range q.read {
		for p, standing := range s.OfStage(stage) {
			t.Partitions[p].End = max(t.Partitions[p].End, standing.End)
		}
	}
	for _, stage := range q.readers {
		t.groups = append(t.groups, stage.Group)
		for p, standing := range s.OfStage(stage) {
			t.Partitions[p].Commits[stage.Group] = standing.Committed
		}
	}
	for i, d := range q.dependencies {
		for p, standing := range s.Of(d) {
			row := &t.Partitions[p]
			f := lag.Of(standing, row.End)
			if i == 0 || lag.WorstFirst(f, row.Finding) < 0 {
				row.Finding = f
			}
			if i == 0 || standing.Watermark < row.Watermark {
				row.Watermark = standing.Watermark
			}
		}
	}
	if q.group != "" {
		t.addGroup(q.group, s.OfStage(watermark.Stage{Topic: q.topic, Group: q.group}))
	}

	t.Finding = slices.MinFunc(t.Partitions, func(a, b partitionStatus) int { return lag.WorstFirst(a.Finding, b.Finding) }).Finding
	t.Lag = lag.Unknown
	for _, row := range t.Partitions {
		t.Lag = lag.AddKnown(t.Lag, row.Lag)
	}
	if kafka.CountPartitions(s.Of(q.dependencies[0])) == 0 && t.Partitions[0].End == lag.Unknown {
		t.Partitions = []partitionStatus{}
	}
	return t
}

func (t *topicStatus) addGroup(name string, standings []watermark.Standing) {
	t.Group = &groupLag{Name: name, Lag: lag.Unknown, Releasable: lag.Unknown, Held: lag.Unknown}
	for p, s := range standings {
		row := &t.Partitions[p]
		g := &groupLag{Name: name, Committed: &s.Committed, Lag: lag.Distance(s.Watermark, row.End), Releasable: lag.Unknown, Held: lag.Unknown}
		switch {
		case row.End == 0:
			g.Lag, g.Releasable, g.Held = 0, 0, 0
		case g.Lag == lag.Unknown:
			g.State, g.Detail = s.State, s.Detail
			t.Group.State, t.Group.Detail = g.State, g.Detail
		case row.Watermark != lag.Unknown:
			g.Releasable = min(lag.Distance(s.Committed, row.Watermark), g.Lag)
			g.Held = g.Lag - g.Releasable
		case g.Lag == 0 || row.State == watermark.StateNeverCommitted || row.State == watermark.StateBeyondEnd:
			// In the other states, a gate that has run for longer or has other rights may know a watermark.
			g.Releasable, g.Held = 0, g.Lag
		}
		row.Group = g
		t.Group.Lag, t.Group.Releasable, t.Group.Held = lag.AddKnown(t.Group.Lag, g.Lag), lag.AddKnown(t.Group.Releasable, g.Releasable), lag.AddKnown(t.Group.Held, g.Held)
	}
}
