package core

import (
	"math"
	"time"
)

// State names why a message may or may not pass. Package watermark documents each.
type State string

// The states.
const (
	Clear           State = "clear"
	Unread          State = "awaiting_reading"
	Behind          State = "behind"
	Stalled         State = "stalled"
	Rewound         State = "rewound"
	NeverCommitted  State = "never_committed"
	BeyondEnd       State = "beyond_end"
	OpenTransaction State = "open_transaction"
	DeletedUnread   State = "deleted_unread"
	TopicMissing    State = "topic_missing"
	LoginFailed     State = "login_failed"
	NotAuthorized   State = "not_authorized"
	Unreachable     State = "unreachable"
	Closed          State = "closed"

	WrongCluster      State = "wrong_cluster"
	TopicReplaced     State = "topic_replaced"
	AwaitingOwnCommit State = "awaiting_own_commit"
)

// None stands for an offset that is absent or unknown.
const None int64 = -1

// StallAfter is how long a message is held, with no commit on the partition
// that holds it, before Behind becomes Stalled. An idle Flink job commits up to
// 10 s after its checkpoint, and Kafka Streams every 30 s. Neither is stalled.
const StallAfter = 35 * time.Second

// Query is a message to be judged.
type Query struct {
	Partition int32
	Offset    int64     // None asks how the partition stands with nothing held.
	NotBefore time.Time // Only readings begun after this count.
	Since     time.Time // When the message arrived.
}

// needed returns the commit that lets the message go. No audit passes the greatest there is.
func (q Query) needed() int64 { return min(q.Offset, math.MaxInt64-1) + 1 }

// Verdict is the answer to a Query. Stage and Partition say where the state was
// found, which on a chain need not be on the message's own topic.
type Verdict struct {
	State     State
	Stage     Stage
	Partition int32
	Committed int64
	Needed    int64
	End       int64
	ReadAt    time.Time
	Err       error
}

// fail reports whether there is a fault, and if so makes it the verdict.
func (v *Verdict) fail(f *Fault) bool {
	if f != nil {
		v.State, v.Err = f.State, f.Err
	}
	return f != nil
}
