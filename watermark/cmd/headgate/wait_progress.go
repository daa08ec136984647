package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/headgate/headgate/watermark"
)

// progress is an estimate, in offsets, of what a wait has before it.
type progress struct {
	left    int64
	laggard finding
}

// meter measures each first stage against the first end that it saw, and a later stage, whose target moves, against the latest.
type meter struct {
	stages []watermark.Stage
	ends   map[watermark.Stage]map[int32]int64
}

func newMeter(dependencies []watermark.Dependency) meter {
	m := meter{stagesOf(dependencies...), map[watermark.Stage]map[int32]int64{}}
	for _, d := range dependencies {
		m.ends[stagesOf(d)[0]] = map[int32]int64{}
	}
	return m
}

func (m meter) measure(s snapshot) progress {
	p := progress{laggard: finding{State: watermark.StateClear}}
	for _, stage := range m.stages {
		for _, standing := range s.ofStage(stage) {
			end, seen := m.ends[stage][standing.Partition]
			if !seen {
				end = standing.End
			}
			if m.ends[stage] != nil && end != unknown {
				m.ends[stage][standing.Partition] = end
			}
			f := standingFinding(standing, end)
			p.left += max(end-max(standing.Watermark, 0), 0)
			if worstFirst(f, p.laggard) < 0 {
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
	text := fmt.Sprintf("%d to go, laggard %s:%s (%s", p.left, f.Laggard.Topic, groupName(f.Laggard.Group), f.State)
	if f.Detail != "" {
		text += ": " + f.Detail
	}
	return printable(text + ")")
}

type display interface {
	show(progress)
	clear()
}

func newDisplay(out *os.File) display {
	if !term.IsTerminal(int(out.Fd())) {
		return &lines{out: out}
	}
	return &bar{ProgressBar: progressbar.NewOptions(100, progressbar.OptionSetWriter(out),
		progressbar.OptionSetWidth(15), progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())}
}

type bar struct {
	*progressbar.ProgressBar

	most int64
}

func (b *bar) show(p progress) {
	b.most = max(b.most, p.left, 1)
	// It must fit 80 columns, and a full bar is drawn no more.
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
