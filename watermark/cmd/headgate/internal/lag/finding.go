// Package lag says how far a dependency is behind, and which of two is worse off. It asks Kafka nothing.
package lag

import (
	"cmp"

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

func WorstFirst(a, b Finding) int {
	return cmp.Or(cmp.Compare(b.severity(), a.severity()), cmp.Compare(b.Lag, a.Lag))
}

// Of calls a dependency behind when it would hold a record, where a gate does so only while it holds one.
func Of(s watermark.Standing, end int64) Finding {
	f := Finding{Lag: Distance(s.Watermark, end), State: s.State, Laggard: s.Stage, Detail: s.Detail}
	switch {
	case s.State != watermark.StateClear && s.State != watermark.StateBehind && s.State != watermark.StateNeverCommitted:
	case end == 0 && s.State == watermark.StateNeverCommitted:
		return Finding{State: s.State} // No consumer commits on a partition that has had no record.
	case end == 0 || f.Lag == 0:
		return Finding{State: watermark.StateClear}
	case s.State == watermark.StateClear:
		f.State = watermark.StateBehind
	}
	return f
}

func Distance(from, to int64) int64 {
	if from == Unknown || to == Unknown {
		return Unknown
	}
	return max(to-from, 0)
}

// AddKnown is unknown only if both are.
func AddKnown(a, b int64) int64 {
	if a == Unknown || b == Unknown {
		return max(a, b)
	}
	return a + b
}
