package recheck

import (
	"slices"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/watermark"
)

// AddTo adds the copies to the gate's status, which must have its own holds and losses already.
func (c *Copies) AddTo(status *watermark.Status) {
	status.RecheckTopic = &watermark.RecheckTopicStatus{Topic: c.config.Topic, Unread: c.readers.unread()}
	if problem := c.topic.latest(); problem != nil {
		status.RecheckTopic.Problem = problem.Error()
	}

	status.Recheck = new(c.watches.status())
	status.Recheck.WaiverTopic = nil // No waiver applies to a copy.
	status.Recheck.Backlogs = nil    // They would be counted in the live topics' offsets.

	isCopies := func(l watermark.Lost) bool { return l.Topic == c.config.Topic }
	for _, l := range status.Lost {
		if isCopies(l) {
			status.Recheck.Lost = append(status.Recheck.Lost, l)
		}
	}
	status.Lost = slices.DeleteFunc(status.Lost, isCopies)
	holdBacklogs(status.Backlogs, status.OwnHolds)
}

// holdBacklogs counts a message that awaits its copy as held, with all behind it.
// The watch takes it for released, but more instances would not help.
func holdBacklogs(backlogs []watermark.Backlog, holds []watermark.OwnHold) {
	awaiting := map[judge.Reader]bool{}
	for _, h := range holds {
		if h.State == watermark.StateAwaitingCopy {
			awaiting[judge.Reader{Topic: h.Topic, Partition: h.Partition, ConsumerGroup: h.Held.ConsumerGroup, Handler: h.Held.Handler}] = true
		}
	}
	for i, b := range backlogs {
		if awaiting[judge.Reader{Topic: b.Topic, Partition: b.Partition, ConsumerGroup: b.ConsumerGroup, Handler: b.Handler}] {
			backlogs[i].Held = 1 + b.Releasable + b.Held
			backlogs[i].Releasable = 0
		}
	}
}
