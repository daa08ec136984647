package watermark

import (
	"errors"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Standing is where one dependency stands on one partition. An offset is -1 where there is none.
type Standing struct {
	Dependency Dependency `json:"dependency"`
	State      State      `json:"state"`
	// Detail has Kafka's error, the missing right or the like, if the state has more to say.
	Detail string `json:"detail,omitempty"`
	// Holding means that it holds a message. A waived dependency never does.
	Holding bool `json:"holding"`
	// Held is that message, or the longest held of several.
	Held   HeldMessage `json:"held,omitzero"`
	Waived bool        `json:"waived"`
	// StalledFor is how long that message has waited with no commit, in [StateStalled]. It counts from
	// the record's timestamp at the earliest, so a rebalance or a restart doesn't reset it as it does Held.Since.
	StalledFor time.Duration `json:"stalled_for_ns,omitempty"`
	// Overtaken means that a message has gone early which it isn't past yet.
	Overtaken bool `json:"overtaken"`
	// Watermark is the first offset on the held partition that this dependency would hold.
	Watermark int64 `json:"watermark"`

	// Stage and Partition are what the state and the rest are about. On a chain
	// they name the stage that is holding, and a partition of that stage's topic.
	Stage     Stage `json:"stage"`
	Partition int32 `json:"partition"`
	// Committed is the group's offset in the latest reading, believed or not.
	Committed int64 `json:"committed"`
	// Needed is the offset that it must commit for the held message to go, or to
	// catch up with the latest that went early.
	Needed int64 `json:"needed"`
	// End is where the partition ended a few seconds ago at most. End less Committed is the group's lag.
	End int64 `json:"end"`
	// ReadingAge is the time since the latest good reading was requested, or zero before the first.
	ReadingAge time.Duration `json:"reading_age_ns"`
}

// String gives the standing in one line.
func (s Standing) String() string {
	v := reading.Verdict{
		State:     reading.Condition(s.State),
		Stage:     reading.GroupTopic(s.Stage),
		Partition: s.Partition,
		Committed: s.Committed,
		Needed:    s.Needed,
	}
	if s.Detail != "" {
		v.Err = errors.New(s.Detail)
	}
	return v.Summary()
}

// newStanding puts a dependency's status into public form.
func newStanding(d core.DependencyStatus, now time.Time) Standing {
	s := Standing{
		Dependency: newDependency(d.Report.Spec()),
		State:      State(d.State),
		Waived:     d.Waived,
		Overtaken:  d.Overtaken,
		Watermark:  d.Watermark,
		Stage:      Stage(d.Stage),
		Partition:  d.Partition,
		Committed:  d.Committed,
		Needed:     reading.None,
		End:        d.End,
	}
	if d.Holding != nil {
		s.Holding = true
		s.Held = newHeldMessage(d.Holding)
		s.StalledFor = d.StalledFor
	}
	if d.Needed > 0 {
		s.Needed = d.Needed
	}
	if d.State != reading.BeyondEnd && d.End != reading.None {
		s.End = max(d.End, d.Committed) // The commit may be the newer of the two.
	}
	if d.Err != nil {
		s.Detail = d.Err.Error()
	}
	if !d.ReadAt.IsZero() {
		s.ReadingAge = now.Sub(d.ReadAt)
	}
	return s
}
