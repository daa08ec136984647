package status

import (
	"cmp"
	"slices"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/retention"
)

type topicStatus struct {
	Topic string `json:"topic"`
	// TopicID tells a later reader whether it is still the same topic.
	TopicID string `json:"topic_id,omitempty"`
	// Held is false for a topic that only a stage reads.
	Held bool `json:"held"`
	// The finding's lag is the sum of the partitions' that are known, and the rest is the worst partition's.
	lag.Finding
	// The margin is that of the oldest record among the partitions', with the first error of any.
	retention.Margin
	// DeletedUnread has, by group, the offsets that are gone and that its commits haven't passed.
	DeletedUnread map[string]int64  `json:"deleted_unread,omitempty"`
	Group         *groupLag         `json:"group,omitempty"`
	Partitions    []partitionStatus `json:"partitions"`

	groups []string        // The keys of each partition's Commits, in order.
	oldest partitionStatus // The one whose margin is the topic's.
}

type partitionStatus struct {
	Partition int32            `json:"partition"`
	Commits   map[string]int64 `json:"commits"`
	Watermark int64            `json:"watermark"`
	Start     int64            `json:"start"`
	End       int64            `json:"end"`
	lag.Finding
	// The margin is that of the first record that the slowest group on this topic hasn't passed.
	retention.Margin
	Group *groupLag `json:"group,omitempty"`

	slowest string // Empty if every group has passed every record.
	next    int64  // The first offset that it hasn't passed.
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

func (q topicQuery) status(s kafka.Snapshot, topic kafka.Topic) topicStatus {
	t := topicStatus{Topic: q.topic, TopicID: topic.ID, Held: q.held, DeletedUnread: map[string]int64{}, Partitions: make([]partitionStatus, len(s.Of(q.dependencies[0])))}
	for p := range t.Partitions {
		row := partitionStatus{Partition: int32(p), Commits: map[string]int64{}, End: lag.Unknown}
		var err error
		if row.Start, err = topic.Start(row.Partition); err != nil {
			row.Unknown = err.Error()
		}
		t.Partitions[p] = row
	}
	for _, stage := range q.read {
		for p, standing := range s.OfStage(stage) {
			t.Partitions[p].End = max(t.Partitions[p].End, standing.End)
		}
	}
	for _, stage := range q.readers {
		t.addReader(stage.Group, s.OfStage(stage))
	}
	for i, d := range q.dependencies {
		for p, standing := range s.Of(d) {
			row := &t.Partitions[p]
			f := lag.Of(standing, row.Start, row.End)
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

func (t *topicStatus) addReader(group string, standings []watermark.Standing) {
	t.groups = append(t.groups, group)
	for p, s := range standings {
		row := &t.Partitions[p]
		if row.Commits[group] = s.Committed; s.Watermark == lag.Unknown && s.State != watermark.StateNeverCommitted {
			continue
		}
		if n := lag.Deleted(s.Committed, row.Start); n > 0 {
			t.DeletedUnread[group] += n
		}
		if next := max(s.Committed, row.Start); next != lag.Unknown && next < row.End && (row.slowest == "" || next < row.next) {
			row.slowest, row.next = group, next
		}
	}
}

func (t topicStatus) position(row partitionStatus) watermark.Position {
	return watermark.Position{Topic: t.Topic, Partition: row.Partition, Offset: row.next}
}

// unpassed returns the first offset that a group hasn't passed, for each partition that has one.
func (t topicStatus) unpassed() (positions []watermark.Position) {
	for _, row := range t.Partitions {
		if row.slowest != "" {
			positions = append(positions, t.position(row))
		}
	}
	return positions
}

func (t *topicStatus) addMargins(margins map[watermark.Position]retention.Margin) {
	var unknown string
	for i := range t.Partitions {
		row := &t.Partitions[i]
		if row.slowest != "" {
			m := margins[t.position(*row)]
			m.Unknown = cmp.Or(row.Unknown, m.Unknown)
			row.Margin = m
		}
		if unknown = cmp.Or(unknown, row.Unknown); row.OlderThan(t.oldest.Margin) {
			t.oldest = *row
		}
	}
	t.Margin = t.oldest.Margin
	t.Unknown = unknown
}

func (t *topicStatus) addGroup(name string, standings []watermark.Standing) {
	t.Group = &groupLag{Name: name, Lag: lag.Unknown, Releasable: lag.Unknown, Held: lag.Unknown}
	for p, s := range standings {
		row := &t.Partitions[p]
		g := &groupLag{Name: name, Committed: &s.Committed, Lag: lag.Distance(s.Watermark, row.End), Releasable: lag.Unknown, Held: lag.Unknown}
		switch {
		case lag.IsEmpty(row.Start, row.End):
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
