package status

import (
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
)

// groupLag splits the lag of the group that waits. For a topic, each count is the sum of those that are known.
type groupLag struct {
	Name       string          `json:"name"`
	State      watermark.State `json:"state,omitempty"`
	Detail     string          `json:"detail,omitempty"`
	Committed  *int64          `json:"committed,omitempty"`
	Lag        int64           `json:"lag"`
	Releasable int64           `json:"releasable"`
	Held       int64           `json:"held"`
}

// addGroup adds the lag of the group that waits. It is called after addFindings, since it needs the watermarks.
func (t *topicStatus) addGroup(name string, standings []watermark.Standing) {
	t.Group = &groupLag{Name: name, Lag: lag.Unknown, Releasable: lag.Unknown, Held: lag.Unknown}
	for p, standing := range standings {
		row := &t.Partitions[p]
		row.Group = splitLag(name, standing, *row)
		t.Group.add(*row.Group)
	}
}

// splitLag says how much of a group's lag on a partition a gate would release, and how much it would hold.
func splitLag(name string, s watermark.Standing, row partitionStatus) *groupLag {
	if lag.IsEmpty(row.Start, row.End) {
		return &groupLag{Name: name, Committed: &s.Committed}
	}
	g := &groupLag{
		Name:       name,
		Committed:  &s.Committed,
		Lag:        lag.Distance(s.Watermark, row.End),
		Releasable: lag.Unknown,
		Held:       lag.Unknown,
	}
	// In the other states, a gate that has run for longer or has other rights may know a watermark.
	holdsAll := row.State == watermark.StateNeverCommitted || row.State == watermark.StateBeyondEnd
	switch {
	case g.Lag == lag.Unknown:
		g.State = s.State
		g.Detail = s.Detail
	case row.Watermark != lag.Unknown:
		g.Releasable = min(lag.Distance(s.Watermark, row.Watermark), g.Lag)
		g.Held = g.Lag - g.Releasable
	case g.Lag == 0 || holdsAll:
		g.Releasable = 0
		g.Held = g.Lag
	}
	return g
}

// add counts a partition into a topic's sums.
func (g *groupLag) add(partition groupLag) {
	g.Lag = lag.AddKnown(g.Lag, partition.Lag)
	g.Releasable = lag.AddKnown(g.Releasable, partition.Releasable)
	g.Held = lag.AddKnown(g.Held, partition.Held)
	if partition.State != "" {
		g.State = partition.State
		g.Detail = partition.Detail
	}
}
