package watermark

import (
	"cmp"
	"slices"
)

// Backlog is what one subscription has yet to handle on a partition, counted in offsets.
type Backlog struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// ConsumerGroup and Handler say whose it is, as in [HeldMessage].
	ConsumerGroup string `json:"consumer_group,omitempty"`
	Handler       string `json:"handler,omitempty"`
	// Releasable could be handled now: it lies between the subscription's position and the watermark.
	Releasable int64 `json:"releasable"`
	// Held lies between the watermark and the partition's end. More instances would not help with it.
	Held int64 `json:"held"`
}

// backlogs returns one element for each cursor that has seen a message. A backlog
// includes the cursor's latest message only if that is among the held ones.
func backlogs(cursors []*Cursor, held map[Position]bool) (all []Backlog) {
	for _, c := range cursors {
		c.mu.Lock()
		from, started := c.core.Latest()
		c.mu.Unlock()
		if !started {
			continue
		}
		b := Backlog{Topic: c.core.Cover.Topic, Partition: c.core.Partition, ConsumerGroup: c.core.Recipient.ConsumerGroup, Handler: c.core.Recipient.Handler}
		if !held[Position{b.Topic, b.Partition, from}] {
			from++
		}
		t := c.watch.tracker
		now := t.lock()
		b.Releasable, b.Held = c.core.Backlog(from, now)
		t.unlock()
		all = append(all, b)
	}
	slices.SortFunc(all, func(a, b Backlog) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition),
			cmp.Compare(a.ConsumerGroup, b.ConsumerGroup), cmp.Compare(a.Handler, b.Handler))
	})
	return all
}
