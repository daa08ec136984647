package watermark

import (
	"maps"

	"github.com/headgate/headgate/watermark/internal/core"
)

// Releases counts the deliveries of a topic that a gate has let go, early or not, since it began to cover the topic.
type Releases struct {
	Topic      string `json:"topic"`
	Deliveries uint64 `json:"deliveries"`
}

// countRelease counts a delivery once, however often it is judged. Each cursor has its own
// count, so that the messages of different partitions write to no shared memory.
func (d *Delivery) countRelease() {
	if !d.released {
		d.released = true
		d.cursor.releases.Add(1)
	}
}

// retire takes a cursor off the watch's list, and keeps its count for as long as its topic is covered.
// The caller holds the lock.
func (w *Watch) retire(c *Cursor) {
	if !w.cursors[c] {
		return
	}
	delete(w.cursors, c)
	w.retiredReleases[c.core.Cover] += c.releases.Load()
}

// forgetReleases drops the counts of the topics that are no longer covered. The caller holds the lock.
func (w *Watch) forgetReleases() {
	maps.DeleteFunc(w.retiredReleases, func(c *core.WatchedTopic, _ uint64) bool { return c.Closed() })
}

// releases returns one element for each of the covers. The caller holds the lock.
func (w *Watch) releases(covers []*core.WatchedTopic) []Releases {
	deliveries := maps.Clone(w.retiredReleases)
	for c := range w.cursors {
		deliveries[c.core.Cover] += c.releases.Load()
	}
	var all []Releases
	for _, c := range covers {
		all = append(all, Releases{Topic: c.Topic, Deliveries: deliveries[c]})
	}
	return all
}
