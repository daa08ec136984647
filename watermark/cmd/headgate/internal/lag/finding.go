// Package lag says how far a dependency is behind, and which of two is worse off. It asks Kafka nothing.
package lag

import (
	"cmp"
	"slices"

	"github.com/headgate/headgate/watermark"
)

// Unknown stands for an offset or a count that there isn't, as in a gate's status.
const Unknown = -1

// Finding says how far the watermark is from the end, and because of whom.
type Finding struct {
	Lag     int64           `json:"lag"`
	State   watermark.State `json:"state"`
	Laggard watermark.Stage `json:"laggard,omitzero"`
	Detail  string          `json:"detail,omitempty"`
}

// severity puts trouble before a plain lag. A partition with no lag holds nothing, whatever its state.
func (f Finding) severity() int {
	switch {
	case f.State == watermark.StateClear:
		return 0
	case f.Lag == 0:
		return 1
	case f.State == watermark.StateBehind && f.Lag != Unknown:
		return 2
	case f.State == watermark.StateBehind:
		return 3
	}
	return 4
}

// WorstFirst orders findings for a reader.
func WorstFirst(a, b Finding) int {
	return cmp.Or(cmp.Compare(b.severity(), a.severity()), cmp.Compare(b.Lag, a.Lag))
}

// Of judges a standing, given the start and the end of the held partition. It calls a
// dependency behind when it would hold a record, where a gate does so only while it holds one.
func Of(s watermark.Standing, start, end int64) Finding {
	f := Finding{Lag: Distance(s.Watermark, end), State: s.State, Laggard: s.Stage, Detail: s.Detail}
	if !slices.Contains(lagStates, s.State) {
		return f
	}
	heldStage := watermark.Stage{Topic: s.Dependency.Topic, Group: s.Dependency.Group}
	readsHeldTopic := s.Stage == heldStage && s.Dependency.Origin == ""
	if readsHeldTopic && Deleted(Passed(s), start) > 0 {
		f.State = watermark.StateDeletedUnread
		f.Detail = "" // The report counts the offsets itself.
	}
	empty := IsEmpty(start, end)
	lacksCommit := f.State == watermark.StateNeverCommitted || f.State == watermark.StateDeletedUnread
	switch {
	case empty && lacksCommit:
		return Finding{State: f.State} // No consumer need commit where there is no record.
	case empty || f.Lag == 0:
		return Finding{State: watermark.StateClear}
	case f.State == watermark.StateClear:
		f.State = watermark.StateBehind
	}
	return f
}

// lagStates are the states that the partition's start and end can change. The others are faults, which stand as they are.
var lagStates = []watermark.State{
	watermark.StateClear, watermark.StateBehind, watermark.StateNeverCommitted, watermark.StateDeletedUnread,
}

// Passed returns a group's commit, or its watermark if that has been raised past the markers after the commit.
func Passed(s watermark.Standing) int64 { return max(s.Committed, s.Watermark) }

// IsEmpty reports whether a partition is known to have no record, since it never had one or retention has deleted them all.
func IsEmpty(start, end int64) bool { return end != Unknown && end <= max(start, 0) }

// Deleted returns how many offsets are known to be gone that a commit hasn't passed.
func Deleted(commit, start int64) int64 { return max(Distance(commit, start), 0) }

// Distance returns how far one offset lies beyond another. It is unknown if either offset is, and never negative otherwise.
func Distance(from, to int64) int64 {
	if from == Unknown || to == Unknown {
		return Unknown
	}
	return max(to-from, 0)
}

// AddKnown adds two counts. The sum is unknown only if both are.
func AddKnown(a, b int64) int64 {
	if a == Unknown || b == Unknown {
		return max(a, b)
	}
	return a + b
}
