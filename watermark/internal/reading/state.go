// Package reading is the vocabulary of the tracker: what it asks of Kafka, what Kafka
// answers, and the states that follow. It decides nothing, and imports nothing of ours.
package reading

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Condition names why a message may or may not pass. It becomes a watermark.State, where each is documented.
type Condition string

// These are the states that readings can lead to. Those of the gate itself are in package watermark.
const (
	Clear           Condition = "clear"
	Unread          Condition = "awaiting_reading"
	Behind          Condition = "behind"
	Stalled         Condition = "stalled"
	Rewound         Condition = "rewound"
	NeverCommitted  Condition = "never_committed"
	BeyondEnd       Condition = "beyond_end"
	OpenTransaction Condition = "open_transaction"
	DeletedUnread   Condition = "deleted_unread"
	TopicMissing    Condition = "topic_missing"
	LoginFailed     Condition = "login_failed"
	NotAuthorized   Condition = "not_authorized"
	Unreachable     Condition = "unreachable"
	Closed          Condition = "closed"

	WrongCluster      Condition = "wrong_cluster"
	TopicReplaced     Condition = "topic_replaced"
	AwaitingOwnCommit Condition = "awaiting_own_commit"
	Unavailable       Condition = "unavailable"
)

// Ordinary reports whether a healthy system passes through the state every day.
func (s Condition) Ordinary() bool {
	return s == Clear || s == Unread || s == Behind || s == OpenTransaction
}

// Final reports whether the state holds for good, whatever a waiver or the message's age would allow.
func (s Condition) Final() bool { return s == Closed || s == TopicReplaced }

// None stands for an offset that is absent or unknown.
const None int64 = -1

// GroupTopic is a consumer group on a topic: one stage of a dependency.
type GroupTopic struct{ Topic, Group string }

// Query is a message to be judged.
type Query struct {
	Partition int32
	Offset    int64     // Offset is None if there is no message, as when the status asks how a partition stands.
	NotBefore time.Time // Only readings begun after NotBefore count.
	Since     time.Time // Since is when the message arrived.
}

// Needed returns the commit that lets the message go. For the greatest offset there is, that is one which lies beyond every end.
func (q Query) Needed() int64 { return min(q.Offset, math.MaxInt64-1) + 1 }

// Verdict says whether a dependency is past a message. Stage and Partition say where the state was
// found, which on a chain need not be on the message's own topic.
type Verdict struct {
	State     Condition
	Stage     GroupTopic
	Partition int32
	Committed int64
	Needed    int64
	End       int64
	ReadAt    time.Time
	Err       error
}

// Summary gives the verdict in one line, for an error or the log. It leaves out an offset that is None.
func (v *Verdict) Summary() string {
	line := fmt.Sprintf("group %.300q on topic %q partition %d (%s", v.Stage.Group, v.Stage.Topic, v.Partition, v.State)
	if v.Needed >= 0 {
		line += fmt.Sprintf(", needs %d", v.Needed)
	}
	if v.Committed >= 0 {
		line += fmt.Sprintf(", committed %d", v.Committed)
	}
	if v.Err != nil && v.Err.Error() != "" {
		line += ": " + v.Err.Error()
	}
	return line + ")"
}

// Fail reports whether there is a fault, and if so makes it the verdict.
func (v *Verdict) Fail(f *Fault) bool {
	if f == nil {
		return false
	}
	v.State = f.State
	v.Err = f.Err
	return true
}

// Worse reports whether v is more of a blocker than other: trouble comes before an
// ordinary wait, and then the greater distance.
func (v *Verdict) Worse(other *Verdict) bool {
	if ordinary := other.State.Ordinary(); v.State.Ordinary() != ordinary {
		return ordinary
	}
	return v.Needed-v.Committed > other.Needed-other.Committed
}

// Fault is an error that knows which state it leads to.
type Fault struct {
	State Condition
	Err   error
}

func (f *Fault) Error() string { return f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }

// FaultOf gives an error its state, which is Unreachable unless it wraps a Fault. It returns nil for nil.
func FaultOf(err error) *Fault {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*Fault](err); ok {
		return &Fault{State: f.State, Err: err}
	}
	return &Fault{State: Unreachable, Err: err}
}
