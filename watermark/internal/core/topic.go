package core

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// WatchedTopic is one watch's dependencies on one topic, and the messages that they hold.
// It lasts for as long as it has a user or holds a message.
type WatchedTopic struct {
	Name string
	// Report is told what happens on the topic, for the status and the log.
	Report *TopicReport

	watch *WatchState
	// dependencies is in the order of the config, and is never empty.
	dependencies []*dependency
	// held has the messages that are held now, by partition. A partition that has none has no entry.
	held map[int32][]*Message
	// users counts the calls of WatchTopic that UnwatchTopic has yet to undo.
	users  int
	closed bool
}

func newWatchedTopic(w *WatchState, name string, retentions *retentions) *WatchedTopic {
	t := &WatchedTopic{Name: name, watch: w, held: map[int32][]*Message{}}
	t.Report = newTopicReport(t, retentions)
	return t
}

func (t *WatchedTopic) addDependency(d *dependency) {
	t.dependencies = append(t.dependencies, d)
	t.Report.noteDependency(d)
}

func (t *WatchedTopic) addUser()    { t.users++ }
func (t *WatchedTopic) removeUser() { t.users-- }
func (t *WatchedTopic) close()      { t.closed = true }

func (t *WatchedTopic) addHeld(msg *Message) {
	t.held[msg.Partition] = append(t.held[msg.Partition], msg)
}

func (t *WatchedTopic) removeHeld(msg *Message) {
	p := msg.Partition
	t.held[p] = without(t.held[p], msg)
	if len(t.held[p]) == 0 {
		delete(t.held, p)
	}
}

// Closed reports whether the topic is no longer watched, or its watch or tracker is closed.
func (t *WatchedTopic) Closed() bool { return t.closed }

// Holding reports whether any message of the topic is held.
func (t *WatchedTopic) Holding() bool { return len(t.held) > 0 }

// allHeld yields the messages that are held now, on all partitions.
func (t *WatchedTopic) allHeld(yield func(*Message) bool) {
	for _, messages := range t.held {
		for _, msg := range messages {
			if !yield(msg) {
				return
			}
		}
	}
}

// Passes reports whether a message may go with no mark: every dependency is past it, and none has skipped it.
func (t *WatchedTopic) Passes(q reading.Query, now time.Time) bool {
	if t.closed {
		return false
	}
	for _, d := range t.dependencies {
		if d.judge(q, now).State != reading.Clear || d.skipped(q) != nil {
			return false
		}
	}
	return true
}

// judge says whether one dependency is past a message, whether or not it is waived. On a closed topic none is.
func (t *WatchedTopic) judge(d *dependency, q reading.Query, now time.Time) reading.Verdict {
	v := d.judge(q, now)
	if t.closed {
		v.State = reading.Closed
		v.Err = nil
	}
	return v
}

// waives reports whether any of a dependency's groups is waived. On a closed topic none is.
func (t *WatchedTopic) waives(d *dependency, now time.Time) bool {
	if t.closed {
		return false
	}
	return slices.ContainsFunc(d.Stages, func(s reading.GroupTopic) bool {
		return t.watch.Waived(s.Group, now)
	})
}

// holdsIn reports whether a dependency in the given state holds a message. No waiver lifts a final state.
func (t *WatchedTopic) holdsIn(d *dependency, state reading.Condition, now time.Time) bool {
	if state == reading.Clear {
		return false
	}
	return state.Final() || !t.waives(d, now)
}
