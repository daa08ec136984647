package watermark

import (
	"cmp"
	"maps"
	"slices"

	"github.com/headgate/headgate/watermark/internal/core"
)

// cursorSet has a watch's open cursors, from which the status takes its backlogs and its counts of releases.
// The driver's lock guards it.
type cursorSet struct {
	open map[*Cursor]bool
	// closedReleases keeps the counts of the cursors that are closed, for as long as their topics are watched.
	closedReleases map[*core.WatchedTopic]uint64
}

func newCursorSet() cursorSet {
	return cursorSet{open: map[*Cursor]bool{}, closedReleases: map[*core.WatchedTopic]uint64{}}
}

func (s cursorSet) add(c *Cursor) { s.open[c] = true }

// remove takes a cursor out of the set, and keeps its count. A second call does nothing.
func (s cursorSet) remove(c *Cursor) {
	if s.open[c] {
		delete(s.open, c)
		s.closedReleases[c.state.Topic] += c.releases.Load()
	}
}

func (s cursorSet) all() []*Cursor { return slices.Collect(maps.Keys(s.open)) }

// forgetClosedTopics drops the counts of the topics that are no longer watched.
func (s cursorSet) forgetClosedTopics() {
	maps.DeleteFunc(s.closedReleases, func(t *core.WatchedTopic, _ uint64) bool { return t.Closed() })
}

// releases returns one element for each of the topics.
func (s cursorSet) releases(topics []*core.WatchedTopic) (all []Releases) {
	deliveries := maps.Clone(s.closedReleases)
	for c := range s.open {
		deliveries[c.state.Topic] += c.releases.Load()
	}
	for _, t := range topics {
		all = append(all, Releases{Topic: t.Name, Deliveries: deliveries[t]})
	}
	return all
}

// backlogs returns one element for each cursor that has seen a message, in order. The caller doesn't hold the lock.
func backlogs(cursors []*Cursor, held map[Position]bool) (all []Backlog) {
	for _, c := range cursors {
		if b, started := c.backlog(held); started {
			all = append(all, b)
		}
	}
	slices.SortFunc(all, func(a, b Backlog) int {
		return cmp.Or(
			cmp.Compare(a.Topic, b.Topic),
			cmp.Compare(a.Partition, b.Partition),
			cmp.Compare(a.ConsumerGroup, b.ConsumerGroup),
			cmp.Compare(a.Handler, b.Handler),
		)
	})
	return all
}

// backlog returns what lies after the cursor's latest message, and reports whether it has had one.
// That message is included only if it is among the held ones.
func (c *Cursor) backlog(held map[Position]bool) (b Backlog, started bool) {
	c.mu.Lock()
	from, started := c.state.Latest()
	c.mu.Unlock()
	if !started {
		return Backlog{}, false
	}

	b = Backlog{
		Topic:         c.state.Topic.Name,
		Partition:     c.state.Partition,
		ConsumerGroup: c.state.Recipient.ConsumerGroup,
		Handler:       c.state.Recipient.Handler,
	}
	latest := Position{Topic: b.Topic, Partition: b.Partition, Offset: from}
	if !held[latest] {
		from++
	}
	now := c.driver.Lock()
	defer c.driver.Unlock()
	b.Releasable, b.Held = c.state.Backlog(from, now)
	return b, true
}
