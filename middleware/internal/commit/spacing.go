package commit

import (
	"context"
	"time"
)

// A group that is far behind acks as fast as it can. A commit for every few acks
// would slow it, and what waits for it is late by the backlog in any case.
const (
	// deepBacklog is how many offsets must lie between a mark and its partition's end for its commit to be put off.
	deepBacklog = 500
	// backlogSpacing is the time between commits while all marks are in a deep backlog.
	backlogSpacing = 100 * time.Millisecond
	// backlogPause is how long without a mark shows that there is no work that a commit would slow.
	backlogPause = 5 * time.Millisecond
)

// spaceOut is called after a mark in a deep backlog. It returns at the given time, or
// sooner if the marks pause or one needs a prompt commit.
func (w *writer) spaceOut(ctx context.Context, until time.Time) {
	for time.Now().Before(until) {
		select {
		case <-time.After(min(backlogPause, time.Until(until))):
		case <-w.marked:
			return
		case <-ctx.Done():
			return
		}
		if !w.markedInBacklog.take() {
			return
		}
	}
}
