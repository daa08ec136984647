package headgate

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark"
)

//go:embed status.html
var pageHTML string

var pageTemplate = template.Must(template.New("status").
	Funcs(template.FuncMap{"offset": offsetText, "age": ageText}).Parse(pageHTML))

// A section shows this many partitions and names the rest, so that one
// dependency's hundreds don't push the next off the screen.
const shownPartitions = 4

const tenth = time.Second / 10

// meanings has a line for each state. docs/runbook.md says more.
var meanings = map[watermark.State]string{
	watermark.StateAwaitingReading:   "A reading is on its way.",
	watermark.StateBehind:            "It has not committed this far yet.",
	watermark.StateStalled:           "It has stopped committing here.",
	watermark.StateRewound:           "Its commit fell, and is not back where it was.",
	watermark.StateNeverCommitted:    "Kafka has no commit of it here: is the name right?",
	watermark.StateBeyondEnd:         "Its commit lay beyond the partition's end, and is not believed.",
	watermark.StateOpenTransaction:   "It waits for a producer's transaction to end.",
	watermark.StateDeletedUnread:     "Offsets were deleted before it had passed them.",
	watermark.StateTopicMissing:      "The topic or partition doesn't exist.",
	watermark.StateLoginFailed:       "The tracker can't log in to Kafka.",
	watermark.StateNotAuthorized:     "The tracker lacks a right.",
	watermark.StateUnreachable:       "Kafka gives no usable answer.",
	watermark.StateClosed:            "The gate or its tracker is closed.",
	watermark.StateWrongCluster:      "The brokers that answer are another cluster's.",
	watermark.StateTopicReplaced:     "The message is from a topic that was since deleted and created again. Restart this service.",
	watermark.StateAwaitingOwnCommit: "The subscriber has yet to commit the offset that it starts from.",
}

type page struct {
	Time     time.Time
	All      bool
	Sections []*section // The blocker first.
	Unused   []string   // Gates that have seen no topic yet.
}

// situation is what the partitions in a section have in common.
type situation struct {
	Gate, Topic, Dependency string
	Stage                   watermark.Stage
	State                   watermark.State
	Chain, Holding, Waived  bool
	Overtaken               bool // It has yet to pass a message that went early.
}

type section struct {
	situation

	Early uint64 // Deliveries that have gone ahead of the dependency, on any partition.
	Count int
	Rows  []row   // The longest held first.
	Rest  []int32 // The partitions that have no row.
}

type row struct {
	watermark.Standing

	HeldPartition int32
	HeldFor       time.Duration
}

func newPage(statuses []Status, all bool) page {
	p := page{Time: time.Now().UTC(), All: all}
	for _, status := range statuses {
		if len(status.Partitions) == 0 {
			p.Unused = append(p.Unused, status.Name)
		}
		p.Sections = append(p.Sections, sectionsOf(status)...)
	}
	for _, s := range p.Sections {
		s.arrange(all)
	}
	slices.SortStableFunc(p.Sections, func(a, b *section) int {
		if !a.Holding || !b.Holding {
			return cmp.Compare(a.rank(), b.rank()) // Not by lag, which would shuffle them at each refresh.
		}
		x, y := a.Rows[0], b.Rows[0]
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(y.HeldFor, x.HeldFor), cmp.Compare(y.Lag(), x.Lag()))
	})
	return p
}

func sectionsOf(status Status) (sections []*section) {
	early := map[[2]string]uint64{}
	for _, t := range status.Totals {
		early[[2]string{t.Dependency.Topic, t.Dependency.String()}] += t.EarlyWaived + t.EarlyStale
	}
	found := map[situation]*section{}
	for _, p := range status.Partitions {
		for _, s := range p.Dependencies {
			d := s.Dependency
			key := situation{
				Gate: status.Name, Topic: p.Topic, Dependency: d.String(), Stage: s.Stage, State: s.State,
				Chain: d.Origin != "" || len(d.Then) > 0, Holding: s.Holding, Waived: s.Waived, Overtaken: !s.Holding && s.Needed >= 0,
			}
			if found[key] == nil {
				found[key] = &section{situation: key, Early: early[[2]string{key.Topic, key.Dependency}]}
				sections = append(sections, found[key])
			}
			r := row{Standing: s, HeldPartition: p.Partition}
			if s.Holding {
				// Rounded as it is shown, so that holds which look equal are sorted as equal.
				r.HeldFor = max(status.Time.Sub(s.Held.Since).Round(tenth), tenth)
			}
			found[key].Rows = append(found[key].Rows, r)
		}
	}
	return sections
}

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

// Trouble reports whether a healthy system is not in this situation every day.
func (s situation) Trouble() bool {
	switch s.State {
	case watermark.StateClear, watermark.StateAwaitingReading, watermark.StateBehind, watermark.StateOpenTransaction:
		return false
	case watermark.StateNeverCommitted:
		return s.Holding // A group need never commit on an empty partition.
	}
	return true
}

func (s situation) rank() int {
	switch {
	case s.Holding && s.Trouble():
		return 0
	case s.Holding:
		return 1
	case s.Trouble():
		return 2
	case s.Overtaken:
		return 3
	case s.Waived:
		return 4
	case s.State != watermark.StateClear:
		return 5
	}
	return 6
}

func (s situation) Meaning() string { return meanings[s.State] }

// Lag is negative if it isn't known.
func (r row) Lag() int64 {
	if r.Committed < 0 {
		return -1
	}
	return r.End - r.Committed
}

// Headline is the blocker, or else what is amiss, or nil if all is well.
func (p page) Headline() *section {
	if len(p.Sections) > 0 {
		if s := p.Sections[0]; s.Holding || s.Trouble() || s.Waived || s.Overtaken {
			return s
		}
	}
	return nil
}

// OtherBlockers counts the sections that hold messages, besides the first.
func (p page) OtherBlockers() (n int) {
	for i, s := range p.Sections {
		if i > 0 && s.Holding {
			n++
		}
	}
	return n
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

func offsetText(offset int64) string {
	if offset < 0 {
		return "–"
	}
	return strconv.FormatInt(offset, 10)
}

func ageText(d time.Duration) string {
	switch {
	case d <= 0:
		return "–"
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}
