package watermark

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
