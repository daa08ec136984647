package core

import (
	"math"
	"time"
)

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

// needed returns the commit that lets the message go. The greatest there is lies beyond every end.
func (q Query) needed() int64 { return min(q.Offset, math.MaxInt64-1) + 1 }
