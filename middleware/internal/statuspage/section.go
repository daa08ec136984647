package statuspage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark"
)

// A section shows this many partitions and names the rest, so that one
// dependency's hundreds don't push the next off the screen.
const shownPartitions = 4

const tenth = time.Second / 10

// longHold is when an everyday hold needs a look, as in the log.
const longHold = 10 * time.Second

// situation is what the partitions in a section have in common.
type situation struct {
	Gate                   string
	Topic                  string // Empty for a group that has no topic yet.
	Dependency             string // Empty if the gate holds for a reason of its own.
	Stage                  watermark.Stage
	State                  watermark.State
	Chain, Holding, Waived bool
	Overtaken              bool // It has yet to pass a message that went early.
	Copies                 bool // What waits is copies, on the recheck topic. Topic is their originals'.
}

// section is a part of the page's table.
type section struct {
	situation

	Early   uint64 // Deliveries that have gone ahead of the dependency, on any partition.
	Count   int
	Rows    []row   // The longest held first.
	Rest    []int32 // The partitions that have no row.
	waiting map[string]bool
}

type row struct {
	watermark.Standing

	HeldPartition int32
	HeldFor       time.Duration
}

func sectionsOf(status watermark.Status) (sections []*section) {
	early := map[[2]string]uint64{}
	for _, t := range status.Totals {
		early[[2]string{t.Dependency.Topic, t.Dependency.String()}] += t.EarlyWaived + t.EarlyStale + t.EarlySkipped
	}
	found := map[situation]*section{}
	of := func(key situation) *section {
		if found[key] == nil {
			found[key] = &section{situation: key, Early: early[[2]string{key.Topic, key.Dependency}], waiting: map[string]bool{}}
			sections = append(sections, found[key])
		}
		return found[key]
	}

	for _, h := range status.OwnHolds {
		s := watermark.Standing{State: h.State, Detail: h.Detail, Holding: true, Held: h.Held, Watermark: -1, Committed: -1, Needed: -1}
		of(situation{Gate: status.Name, Topic: h.Topic, State: h.State, Holding: true}).add(s, h.Partition, nil, status.Time)
	}
	for _, p := range status.Partitions {
		for _, s := range p.Dependencies {
			d := s.Dependency
			of(situation{
				Gate: status.Name, Topic: p.Topic, Dependency: d.String(), Stage: s.Stage, State: s.State,
				Chain: d.Origin != "" || len(d.Then) > 0, Holding: s.Holding, Waived: s.Waived, Overtaken: s.Overtaken,
			}).add(s, p.Partition, p.Held, status.Time)
		}
	}
	if len(status.Partitions) == 0 {
		for _, g := range status.Groups {
			of(situation{Gate: status.Name, Dependency: g.Group, Stage: watermark.Stage{Group: g.Group}, Waived: g.Waived})
		}
	}
	if status.Recheck != nil {
		// A dependency that holds no copy stands as it does for the live messages.
		for _, s := range sectionsOf(*status.Recheck) {
			if s.Copies = true; s.Holding {
				sections = append(sections, s)
			}
		}
	}
	return sections
}

// add gives a partition its row. Held has the partition's held messages, whoever holds them.
func (s *section) add(standing watermark.Standing, partition int32, held []watermark.HeldMessage, now time.Time) {
	r := row{Standing: standing, HeldPartition: partition}
	if standing.Holding {
		// Rounded as it is shown, so that holds which look equal are sorted as equal.
		r.HeldFor = max(now.Sub(standing.Held.Since).Round(tenth), tenth)
		s.noteWaiting(standing.Held)
		for _, m := range held {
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

func (s *section) arrange(all bool) {
	s.Count = len(s.Rows)
	slices.SortStableFunc(s.Rows, func(a, b row) int { return cmp.Or(cmp.Compare(b.HeldFor, a.HeldFor), cmp.Compare(b.Lag(), a.Lag())) })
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

// longestHeld is the zero row if the section holds nothing.
func (s *section) longestHeld() row {
	if !s.Holding {
		return row{}
	}
	return s.Rows[0]
}

// Trouble reports whether a healthy system is not in this state every day.
func (s *section) Trouble() bool {
	switch s.State {
	case "", watermark.StateClear, watermark.StateAwaitingReading, watermark.StateBehind, watermark.StateOpenTransaction:
		return false
	case watermark.StateNeverCommitted:
		return s.Holding || s.Overtaken // A group need never commit on an empty partition.
	case watermark.StateAwaitingOwnCommit: // Every new group begins so.
		return slices.ContainsFunc(s.Rows, func(r row) bool { return r.Detail != "" })
	}
	return true
}

// severity orders the sections, the worst first.
type severity int

const (
	heldInTrouble severity = iota
	enforcedInTrouble
	waivedInTrouble
	goingEarly
	heldLong
	copiesHeld // They wait for the same outage as the live messages, which say more.
	waivedOnly
	heldBriefly // From here on, all is well.
	notClear
	inOrder
)

func (s *section) severity() severity {
	switch trouble := s.Trouble(); {
	case s.Copies && (trouble || s.longestHeld().HeldFor >= longHold):
		return copiesHeld
	case trouble && s.Holding:
		return heldInTrouble
	case trouble && !s.Waived:
		return enforcedInTrouble
	case trouble:
		return waivedInTrouble
	case s.Overtaken:
		return goingEarly
	case s.longestHeld().HeldFor >= longHold:
		return heldLong
	case s.Waived:
		return waivedOnly
	case s.Holding:
		return heldBriefly
	case s.State != watermark.StateClear:
		return notClear
	}
	return inOrder
}

// NeedsALook reports whether the section keeps the page from saying that all is well.
func (s *section) NeedsALook() bool { return s.severity() < heldBriefly }

func (s situation) Meaning() string { return s.State.Meaning() }

// Redelivering reports whether it is the handler that keeps the partitions where they are.
func (s situation) Redelivering() bool { return s.State == watermark.StateRedelivering }

// Lag is negative if it isn't known.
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

// RestText names the first few runs of partitions, as in "4–17, 20, 22–499".
func (s *section) RestText() string {
	var runs []string
	for rest := s.Rest; len(rest) > 0; {
		if len(runs) == 10 {
			return strings.Join(runs, ", ") + ", …"
		}
		n := 1
		for n < len(rest) && rest[n] == rest[n-1]+1 {
			n++
		}
		run := fmt.Sprint(rest[0])
		if n > 1 {
			run += fmt.Sprint("–", rest[n-1])
		}
		runs, rest = append(runs, run), rest[n:]
	}
	return strings.Join(runs, ", ")
}
