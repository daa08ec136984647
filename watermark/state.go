package watermark

import "github.com/headgate/headgate/watermark/internal/reading"

// State says why a dependency holds a partition. Later releases may add states.
type State string

// These are the states. docs/runbook.md has the causes of each, and what to do.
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
	// StateAckedWhileHeld means that middleware outside the gate acked a message which had not passed it.
	// The gate keeps that from being committed.
	StateAckedWhileHeld = State("acked_while_held")
	// StateUnreadable means that the subscriber's Unmarshaler fails on a record. It is tried again, and never skipped.
	StateUnreadable = State("unreadable")
)

// states is the one table of states. The metrics and the status page are made from it.
var states = []struct {
	state   State
	meaning string
}{
	{StateClear, ""},
	{StateAwaitingReading, "A reading is on its way."},
	{StateBehind, "It has not committed this far yet."},
	{StateStalled, "It has stopped committing here."},
	{StateRewound, "Its commit fell, and is not back where it was."},
	{StateNeverCommitted, "Kafka has no commit of it here: is the name right? If it doesn't read this topic, use Dependencies or Ungated."},
	{StateBeyondEnd, "Its commit lay beyond the partition's end, and is not believed."},
	{StateOpenTransaction, "It waits for a producer's transaction to end."},
	{StateDeletedUnread, "Offsets were deleted before it had passed them."},
	{StateUnavailable, "It has committed, but the handler's calls to it fail. A waiver lifts this."},
	{StateTopicMissing, "The topic or partition doesn't exist."},
	{StateLoginFailed, "The tracker can't log in to Kafka."},
	{StateNotAuthorized, "The tracker lacks a right."},
	{StateUnreachable, "Kafka gives no usable answer."},
	{StateClosed, "The gate or its tracker is closed."},
	{StateWrongCluster, "The brokers that answer are another cluster's."},
	{StateTopicReplaced, "The message is from a topic that was since deleted and created again. Restart this service."},
	{StateAwaitingOwnCommit, "The subscriber has yet to commit the offset that it starts from."},
	{StateAwaitingCopy, "The message would go early, but its copy has not been published."},
	{StateInvalidCopy, "A record on the recheck topic names no position to wait for."},
	{StateRedelivering, "The handler keeps failing on one message. The gate doesn't hold it, so no waiver helps."},
	{StateNotAttached, "A gated handler needs both the gate's middleware and an attached subscriber."},
	{StateNoDependency, "The topic is in neither Dependencies nor Ungated."},
	{StateAckedWhileHeld, "Middleware outside the gate acked a message that had not passed it. It is not committed."},
	{StateUnreadable, "The subscriber's Unmarshaler fails on a record, which is never skipped."},
}

// States returns every state that this release has.
func States() []State {
	all := make([]State, len(states))
	for i, row := range states {
		all[i] = row.state
	}
	return all
}

// Meaning explains the state in a sentence or two, as the status page does. It is empty for [StateClear].
func (s State) Meaning() string {
	for _, row := range states {
		if row.state == s {
			return row.meaning
		}
	}
	return ""
}
