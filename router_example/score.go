package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
)

// A scorecard records what one detector really saw and found.
type scorecard struct {
	name   string
	gated  bool
	crimes []crime // what the detector is meant to find

	mu       sync.Mutex
	findings map[int][]finding // by payment, one for each delivery
	longest  time.Duration     // from a payment's publication to its check
}

func newScorecard(name string, gated bool, crimes ...crime) *scorecard {
	return &scorecard{name: name, gated: gated, crimes: crimes, findings: map[int][]finding{}}
}

// watch makes a handler of a detector, and records its findings on the stream.
func (s *scorecard) watch(detect func(*message.Message, payment) (finding, error)) message.NoPublishHandlerFunc {
	return decoding(func(msg *message.Message, p payment) error {
		f, err := detect(msg, p)
		if err != nil || !p.inStream() {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.findings[p.ID] = append(s.findings[p.ID], f)
		if published, ok := kafka.MessageTimestampFromCtx(msg.Context()); ok {
			s.longest = max(s.longest, time.Since(published))
		}
		return nil
	})
}

// A tally counts lapses. A marked one concerns a payment that the gate said was early.
type tally struct{ marked, unmarked int }

func (t *tally) add(n int, marked bool) {
	if marked {
		t.marked += n
	} else {
		t.unmarked += n
	}
}

func (t tally) total() int { return t.marked + t.unmarked }

func (t tally) note() string {
	switch {
	case t.marked == 0:
		return ""
	case t.unmarked == 0:
		return ", all marked"
	default:
		return fmt.Sprintf(", %d unmarked", t.unmarked)
	}
}

type score struct {
	name           string
	gated          bool
	checked, early int // payments
	planted        int
	stale, missed  tally
	longest        time.Duration
}

// score adds up the findings so far. A planted case is missed unless one of
// its payments raised the right alert.
func (s *scorecard) score(cases []plantedCase) score {
	s.mu.Lock()
	defer s.mu.Unlock()
	result := score{name: s.name, gated: s.gated, checked: len(s.findings), longest: s.longest}
	for _, findings := range s.findings {
		for _, f := range findings {
			result.stale.add(f.stale, f.early)
		}
		if slices.ContainsFunc(findings, func(f finding) bool { return f.early }) {
			result.early++
		}
	}
	for _, c := range cases {
		if !slices.Contains(s.crimes, c.crime) {
			continue
		}
		var caught, marked bool
		for _, id := range c.payments {
			for _, f := range s.findings[id] {
				caught = caught || slices.Contains(f.alerts, c.crime)
				marked = marked || f.early
			}
		}
		result.planted++
		if !caught {
			result.missed.add(1, marked)
		}
	}
	return result
}

// verdict fails if a gated detector had a stale read or missed a case with no
// warning from its gate.
func verdict(scores []score) error {
	var failures []error
	for _, s := range scores {
		if s.gated && s.stale.unmarked+s.missed.unmarked > 0 {
			failures = append(failures, fmt.Errorf("FAIL: %s, unmarked: stale reads %d, cases missed %d",
				s.name, s.stale.unmarked, s.missed.unmarked))
		}
	}
	return errors.Join(failures...)
}

func printScores(out io.Writer, scores []score) {
	const row = "%-14s %8v %6v  %-18s %-21s %7s\n"
	printf(out, "\n"+row, "detector", "payments", "early", "stale reads", "planted cases missed", "slowest")
	for _, s := range scores {
		printf(out, row, s.name, s.checked, s.early,
			fmt.Sprint(s.stale.total(), s.stale.note()),
			fmt.Sprintf("%d of %d%s", s.missed.total(), s.planted, s.missed.note()),
			fmt.Sprintf("%.1fs", s.longest.Seconds()))
	}
	printf(out, "\nstale read: the service that answered didn't have the payment yet\n")
	printf(out, "early, marked: the fraud gate gave up after %v, and told the detector so\n\n", fraudDeadline)
}
