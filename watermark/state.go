package watermark

import (
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// State says why a dependency holds a partition. Later releases may add states.
type State string

// The states. docs/runbook.md has the causes of each, and what to do.
const (
	// StateClear means that the dependency is in good order and holds nothing.
	StateClear = State(reading.Clear)
	// StateAwaitingReading means that a first or a fresh reading is on its way.
	StateAwaitingReading = State(reading.Unread)
	// StateBehind means that the group has not committed far enough yet.
	StateBehind = State(reading.Behind)
	// StateStalled means that it has been short of a held message for 35 s, with no commit on that partition.
	StateStalled = State(reading.Stalled)
	// StateRewound means that its commit fell, and is not back where it was.
	StateRewound = State(reading.Rewound)
	// StateNeverCommitted means that Kafka has no commit of the group on the partition.
	StateNeverCommitted = State(reading.NeverCommitted)
	// StateBeyondEnd means that the commit lay beyond the partition's end, and is not believed until it changes.
	StateBeyondEnd = State(reading.BeyondEnd)
	// StateOpenTransaction means that a stage's group waits for a transaction on its topic to end.
	StateOpenTransaction = State(reading.OpenTransaction)
	// StateDeletedUnread means that the topic, or a stage's, has lost offsets which the group had not passed.
	StateDeletedUnread = State(reading.DeletedUnread)
	// StateTopicMissing means that the topic or the partition doesn't exist.
	StateTopicMissing = State(reading.TopicMissing)
	// StateLoginFailed means that SASL or the check of a TLS certificate failed.
	StateLoginFailed = State(reading.LoginFailed)
	// StateNotAuthorized means that the tracker lacks the right that the detail names.
	StateNotAuthorized = State(reading.NotAuthorized)
	// StateUnreachable means that Kafka gives no usable answer.
	StateUnreachable = State(reading.Unreachable)
	// StateClosed means that the tracker or the gate is closed.
	StateClosed = State(reading.Closed)
	// StateWrongCluster means that the brokers which answer are another cluster's.
	StateWrongCluster = State(reading.WrongCluster)
	// StateTopicReplaced means that the held message's topic was deleted and created again. It takes a restart.
	StateTopicReplaced = State(reading.TopicReplaced)
	// StateAwaitingOwnCommit means that the gated subscriber has yet to commit the offset that it starts from.
	StateAwaitingOwnCommit = State(reading.AwaitingOwnCommit)
	// StateUnavailable means that a handler has reported that the group doesn't answer. The detail is its cause.
	StateUnavailable = State(reading.Unavailable)
	// StateAwaitingCopy means that a message would go early, but its copy has not been published.
	StateAwaitingCopy = State("awaiting_copy")
	// StateRedelivering means that the same message keeps coming back from its handler. The gate holds nothing for it.
	StateRedelivering = State("redelivering")
	// StateInvalidCopy means that a record on the recheck topic names no position that the gate can wait for.
	StateInvalidCopy = State("invalid_copy")
	// StateNotAttached means that a handler has the gate's middleware but no attached subscriber, or the other way round.
	StateNotAttached = State("not_attached")
	// StateNoDependency means that the message's topic is in neither Dependencies nor Ungated.
	StateNoDependency = State("no_dependency")
	// StateAckedWhileHeld means that middleware outside the gate acked a message which had not passed it. The gate keeps that from being committed.
	StateAckedWhileHeld = State("acked_while_held")
	// StateUnreadable means that the subscriber's Unmarshaler fails on a record. It is tried again, and never skipped.
	StateUnreadable = State("unreadable")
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
	line := fmt.Sprintf("group %.300q on topic %q partition %d (%s", s.Stage.Group, s.Stage.Topic, s.Partition, s.State)
	if s.Needed >= 0 {
		line += fmt.Sprintf(", needs %d", s.Needed)
	}
	if s.Committed >= 0 {
		line += fmt.Sprintf(", committed %d", s.Committed)
	}
	if s.Detail != "" {
		line += ": " + s.Detail
	}
	return line + ")"
}

// newStanding puts a standing into public form.
func newStanding(c core.DependencyStatus, now time.Time) Standing {
	s := Standing{
		Dependency: newDependency(c.Report.Spec()), State: State(c.State), Waived: c.Waived, Overtaken: c.Overtaken, Watermark: c.Watermark,
		Stage: Stage(c.Stage), Partition: c.Partition, Committed: c.Committed, Needed: reading.None, End: c.End,
	}
	if c.Holding != nil {
		s.Holding, s.Held = true, newHeldMessage(c.Holding)
		s.StalledFor = c.StalledFor
	}
	if c.Needed > 0 {
		s.Needed = c.Needed
	}
	if c.State != reading.BeyondEnd && c.End != reading.None {
		s.End = max(c.End, c.Committed) // The commit may be the newer of the two.
	}
	if c.Err != nil {
		s.Detail = c.Err.Error()
	}
	if !c.ReadAt.IsZero() {
		s.ReadingAge = now.Sub(c.ReadAt)
	}
	return s
}
