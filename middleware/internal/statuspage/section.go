package statuspage

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark"
)

// A section shows this many partitions and names the rest, so that one
// dependency's hundreds don't push the next off the screen.
const shownPartitions = 4

// tenth is the precision with which a hold's time is shown.
const tenth = time.Second / 10

// A situation is what the partitions in a section have in common.
type situation struct {
	Gate                   string
	Topic                  string // It is empty for a group that has no topic yet.
	Dependency             string // It is empty if the gate holds for a reason of its own.
	Stage                  watermark.Stage
	State                  watermark.State
	Chain, Holding, Waived bool
	Overtaken              bool // The dependency has yet to pass a message that went early.
	Copies                 bool // What waits is copies, on the recheck topic. Topic is their originals'.
}

// A section is a part of the page's table, with the partitions that are in one situation.
type section struct {
	situation

	// Early counts the deliveries that have gone ahead of the dependency, on any partition.
	Early uint64
	// Count is the number of partitions. Rows has the longest held first, and Rest those that have no row.
	Count int
	Rows  []row
	Rest  []int32

	waiting map[string]bool
}

// A row is one partition. On a chain, the standing's Partition is the stage's, and HeldPartition is the message's.
type row struct {
	watermark.Standing

	HeldPartition int32
	HeldFor       time.Duration
}

// add gives a partition its row.
func (s *section) add(standing watermark.Standing, p watermark.PartitionStatus, now time.Time) {
	r := row{Standing: standing, HeldPartition: p.Partition}
	if standing.Holding {
		// A stall may be older than the hold, which began anew at the latest rebalance.
		heldFor := max(now.Sub(standing.Held.Since), standing.StalledFor)
		// The time is rounded as it is shown, so that holds which look equal are sorted as equal.
		r.HeldFor = max(heldFor.Round(tenth), tenth)
		s.noteWaiting(standing.Held)
		for _, m := range p.Held {
			if m.Offset >= standing.Held.Offset { // What holds one offset holds every later one.
				s.noteWaiting(m)
			}
		}
	}
	s.Rows = append(s.Rows, r)
}

func (s *section) noteWaiting(m watermark.HeldMessage) {
	switch {
	case m.ConsumerGroup != "":
		s.waiting["consumer group "+m.ConsumerGroup] = true
	case m.Handler != "":
		s.waiting["handler "+m.Handler] = true
	}
}

// Waiting names those whose messages are held, where they are known.
func (s *section) Waiting() string { return strings.Join(slices.Sorted(maps.Keys(s.waiting)), ", ") }

// arrange orders the rows, and unless all is set keeps only the worst few.
func (s *section) arrange(all bool) {
	s.Count = len(s.Rows)
	slices.SortStableFunc(s.Rows, longestHeldFirst)
	if !all && s.Count > shownPartitions+1 {
		for _, r := range s.Rows[shownPartitions:] {
			s.Rest = append(s.Rest, r.HeldPartition)
		}
		slices.Sort(s.Rest)
		s.Rows = s.Rows[:shownPartitions]
	}
	slices.SortFunc(s.Rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(b.HeldFor, a.HeldFor), cmp.Compare(a.HeldPartition, b.HeldPartition))
	})
	for i := range len(s.Rows) - 1 { // A detail stands once, below the rows that share it.
		if s.Rows[i].Detail == s.Rows[i+1].Detail {
			s.Rows[i].Detail = ""
		}
	}
}

func longestHeldFirst(a, b row) int {
	return cmp.Or(cmp.Compare(b.HeldFor, a.HeldFor), cmp.Compare(b.Lag(), a.Lag()))
}

// longestHeld returns the row that has been held longest, or the zero row if the section holds nothing.
func (s *section) longestHeld() row {
	if !s.Holding {
		return row{}
	}
	return s.Rows[0]
}

// HeldFor returns how long the section's longest hold has lasted.
func (s *section) HeldFor() time.Duration { return s.longestHeld().HeldFor }

// Detail returns the first detail that a row has, for the headline.
func (s *section) Detail() string {
	for _, r := range s.Rows {
		if r.Detail != "" {
			return r.Detail
		}
	}
	return ""
}

// Redelivering reports whether it is the handler that keeps the partitions where they are.
func (s situation) Redelivering() bool { return s.State == watermark.StateRedelivering }

// Lag returns the group's lag, which is negative if it isn't known.
func (r row) Lag() int64 {
	if r.Committed < 0 {
		return -1
	}
	return r.End - r.Committed
}

// Span is the number of table rows that the section takes.
func (s *section) Span() int {
	span := len(s.Rows) + min(len(s.Rest), 1)
	for _, r := range s.Rows {
		span += min(len(r.Detail), 1)
	}
	return span
}
