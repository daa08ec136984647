package commit

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// After a commit that got no reply, the group's commits are read back every readBackEvery, for readBackFor.
const (
	readBackEvery = time.Second
	readBackFor   = time.Minute
)

// expectLateCommit notes that an older commit may land after a newer one. No further ack may come to repair that.
func (w *writer) expectLateCommit() { w.unansweredAt.Store(new(time.Now())) }

func (w *writer) expectsLateCommit() bool {
	at := w.unansweredAt.Load()
	return at != nil && time.Since(*at) < readBackFor
}

// readBack has each mark committed again that Kafka now has another offset for.
func (w *writer) readBack(ctx context.Context) {
	settled := w.marks.settled()
	if len(settled) == 0 {
		return
	}
	found, err := w.client.Committed(ctx, slices.Collect(maps.Keys(settled))...)
	if err != nil {
		return
	}
	for p, offset := range settled {
		// No late request removes a commit. Deleting the topic does, and then the offset means nothing.
		if found[p].Offset != offset && found[p].Offset != kafkaconn.NoCommit {
			w.marks.repeat(p)
			w.marked.send()
		}
	}
}
