package harness

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// A progress is how far one group has got, and what there is to say about it.
type progress struct {
	name    string
	handled int
	note    string
	colour  string
}

// Escape sequences for a terminal.
const (
	plain, bold        = "\x1b[0m", "\x1b[1m"
	red, green, yellow = "\x1b[31m", "\x1b[32m", "\x1b[33m"
	clearLine          = "\x1b[K"
	wrapOff, wrapOn    = "\x1b[?7l", "\x1b[?7h"
)

// display shows a story as it goes: on a terminal as bars redrawn in place,
// and otherwise as plain lines.
type display struct {
	out   io.Writer
	live  bool
	story *story

	start    time.Time
	drawn    int // The last frame had this many lines.
	told     act
	reported time.Time
}

// show updates the display until the function that it returns is called.
func (d *display) show(s *story) (stop func()) {
	d.story = s
	d.start = time.Now()
	d.told = -1
	update := d.report
	if d.live {
		update = d.draw
	}
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for tick := time.Tick(100 * time.Millisecond); ; {
			update()
			select {
			case <-tick:
			case <-quit:
				update()
				return
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}

func (d *display) draw() {
	const width = 16
	var frame strings.Builder
	frame.WriteString("\r" + strings.Repeat("\x1b[A", d.drawn) + wrapOff)
	printf(&frame, "%s%4.0fs  %v%s%s\n", bold, time.Since(d.start).Seconds(), d.story.currentAct(), plain, clearLine)
	rows := d.progress()
	for _, r := range rows {
		filled := min(width, width*r.handled/len(d.story.stream.payments))
		printf(&frame, "%-14s %s%s%s%s %5d  %s%s%s%s\n", r.name,
			r.colour, strings.Repeat("█", filled), plain, strings.Repeat("·", width-filled),
			r.handled, r.colour, r.note, plain, clearLine)
	}
	d.drawn = 1 + len(rows)
	printf(d.out, "%s%s", frame.String(), wrapOn)
}

func (d *display) report() {
	elapsed := time.Since(d.start).Seconds()
	act := d.story.currentAct()
	if act != d.told {
		printf(d.out, "%5.1fs %v\n", elapsed, act)
		d.told = act
		d.reported = time.Now()
	}
	if act == joining || time.Since(d.reported) < d.story.duration/10 {
		return
	}
	d.reported = time.Now()
	var counts, notes []string
	for _, r := range d.progress() {
		if r.colour == "" {
			counts = append(counts, fmt.Sprintf("%s %d", r.name, r.handled))
		} else {
			notes = append(notes, strings.TrimSpace(fmt.Sprintf("%-13s %5d  %s", r.name, r.handled, r.note)))
		}
	}
	printf(d.out, "%5.1fs   %s\n", elapsed, strings.Join(counts, ", "))
	for _, note := range notes {
		printf(d.out, "           %s\n", note)
	}
}

func (d *display) progress() []progress {
	s := d.story
	rows := []progress{
		{name: "payments", handled: int(s.published.Load()), note: "published"},
		{name: "aggregates", handled: s.aggregated.count(), note: "payments → aggregates"},
		{name: "extractor", handled: s.extracted.count(), note: "payments → extractor → edges"},
		{name: "graph", handled: s.graph.written.count(), note: "edges → graph"},
	}
	gateOf := map[string]*headgate.Gate{s.amlGated.name: s.aml.Gate(), s.fraudGated.name: s.fraud.Gate()}
	for _, score := range s.scores() {
		row := progress{name: score.name, handled: score.checked, colour: green}
		var notes []string
		if gate := gateOf[score.name]; gate != nil {
			if held, blocker := longestHold(gate.Status()); held > noticeable {
				group := strings.TrimSuffix(blocker.Stage.Group, s.cluster.suffix)
				notes = append(notes, fmt.Sprintf("held by %s for %.1fs", group, held.Seconds()))
				row.colour = yellow
			}
		}
		if score.early > 0 {
			notes = append(notes, fmt.Sprintf("%d early", score.early))
		}
		if score.stale.unmarked > 0 {
			notes = append(notes, fmt.Sprintf("%d stale reads", score.stale.unmarked))
			row.colour = red
		}
		row.note = strings.Join(notes, ", ")
		rows = append(rows, row)
	}
	return rows
}

// noticeable keeps the everyday wait for the next commit off the display.
const noticeable = 300 * time.Millisecond

// longestHold finds the message that a gate has held longest, and who holds it.
func longestHold(status headgate.Status) (longest time.Duration, blocker watermark.Standing) {
	for _, p := range status.Partitions {
		for _, dependency := range p.Dependencies {
			if dependency.Holding && status.Time.Sub(dependency.Held.Since) > longest {
				longest = status.Time.Sub(dependency.Held.Since)
				blocker = dependency
			}
		}
	}
	return longest, blocker
}

// printf ignores a failed write: there is nowhere left to report it.
func printf(out io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(out, format, args...)
}
