package wait

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/markers"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// progress is an estimate, in offsets, of what a wait has before it.
type progress struct {
	left    int64
	laggard lag.Finding
}

// meter measures each first stage against the first end that it saw, and a later stage, whose target moves, against the latest.
type meter struct {
	named []watermark.Stage
	ends  map[watermark.Stage]map[int32]int64
}

func newMeter(dependencies []watermark.Dependency) meter {
	m := meter{stages.Of(dependencies...), map[watermark.Stage]map[int32]int64{}}
	for _, d := range dependencies {
		m.ends[stages.First(d)] = map[int32]int64{}
	}
	return m
}

func (m meter) measure(s kafka.Snapshot, t tally) progress {
	p := progress{laggard: lag.Finding{State: watermark.StateClear}}
	for _, stage := range m.named {
		for _, standing := range s.OfStage(stage) {
			end, seen := m.ends[stage][standing.Partition]
			if !seen {
				end = standing.End
			}
			if m.ends[stage] != nil && end != lag.Unknown {
				m.ends[stage][standing.Partition] = end
			}
			latest := t.counts[stage].latest[standing.Partition]
			if latest.commit.Offset == standing.Committed {
				standing = markers.Raise(standing, latest.passed)
			}
			start := latest.start
			f := lag.Of(standing, start, end)
			p.left += max(end-max(standing.Watermark, start), 0)
			if lag.WorstFirst(f, p.laggard) < 0 {
				p.laggard = f
			}
		}
	}
	return p
}

func (p progress) String() string {
	f := p.laggard
	if f.Lag == 0 {
		return "0 to go, confirming"
	}
	text := fmt.Sprintf("%d to go, laggard %s:%s (%s", p.left, f.Laggard.Topic, output.GroupName(f.Laggard.Group), f.State)
	if f.Detail != "" {
		text += ": " + f.Detail
	}
	return output.Printable(text + ")")
}

// display shows the progress on the standard error.
type display interface {
	show(progress)
	clear()
}

// newDisplay returns a bar for a terminal, and lines for anything else.
func newDisplay(out io.Writer) display {
	file, isFile := out.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return &lines{out: out}
	}
	return &bar{ProgressBar: progressbar.NewOptions(100,
		progressbar.OptionSetWriter(out),
		progressbar.OptionSetWidth(15),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(false),
		progressbar.OptionShowDescriptionAtLineEnd(),
	)}
}

// bar draws the progress on one line of a terminal.
type bar struct {
	*progressbar.ProgressBar

	most int64 // This is the most that was ever left to go.
}

func (b *bar) show(p progress) {
	b.most = max(b.most, p.left, 1)
	// The line must fit 80 columns, and a full bar is drawn no more.
	b.Describe(fmt.Sprintf("%.50s", p))
	_ = b.Set(int(99 * (1 - float64(p.left)/float64(b.most))))
}

func (b *bar) clear() { _ = b.Clear() }

// lines writes a line for a log: at once, and then every few seconds.
type lines struct {
	out  io.Writer
	next time.Time
}

func (l *lines) show(p progress) {
	if time.Now().Before(l.next) {
		return
	}
	l.next = time.Now().Add(5 * time.Second)
	_, _ = fmt.Fprintln(l.out, p)
}

func (l *lines) clear() {}
