package harness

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
	crimes []string // The detector is meant to find these.

	mu       sync.Mutex
	findings map[int][]Finding // Each payment has one for each delivery.
	longest  time.Duration     // It runs from a payment's publication to its check.
}

func newScorecard(name string, gated bool, crimes ...string) *scorecard {
	return &scorecard{name: name, gated: gated, crimes: crimes, findings: map[int][]Finding{}}
}

// record is the detector's Report. It leaves out a payment that isn't of the stream.
func (s *scorecard) record(msg *message.Message, f Finding) {
	if !inStream(f.Payment) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.findings[f.Payment] = append(s.findings[f.Payment], f)
	if published, ok := kafka.MessageTimestampFromCtx(msg.Context()); ok {
		s.longest = max(s.longest, time.Since(published))
	}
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
	checked, early int // These count payments.
	planted        int
	stale, missed  tally
	longest        time.Duration
}

// score adds up the findings so far.
func (s *scorecard) score(cases []plantedCase) score {
	s.mu.Lock()
	defer s.mu.Unlock()
	result := score{name: s.name, gated: s.gated, checked: len(s.findings), longest: s.longest}
	for _, findings := range s.findings {
		for _, f := range findings {
			result.stale.add(f.Stale, f.Early)
		}
		if slices.ContainsFunc(findings, isEarly) {
			result.early++
		}
	}
	for _, c := range cases {
		if !slices.Contains(s.crimes, c.crime) {
			continue
		}
		result.planted++
		if !s.caught(c) {
			result.missed.add(1, s.anyFinding(c, isEarly))
		}
	}
	return result
}

// missed returns those of the cases that the detector is meant to find, and hasn't.
func (s *scorecard) missed(cases []plantedCase) []plantedCase {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(cases), func(c plantedCase) bool { return !slices.Contains(s.crimes, c.crime) || s.caught(c) })
}

func (s *scorecard) wentEarly() (payments []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, findings := range s.findings {
		if slices.ContainsFunc(findings, isEarly) {
			payments = append(payments, id)
		}
	}
	return payments
}

func (s *scorecard) has(payment int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.findings[payment]) > 0
}

// hasInFull reports whether a payment has had a check with no mark, and a fresh answer from each service.
func (s *scorecard) hasInFull(payment int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.findings[payment], func(f Finding) bool { return !f.Early && f.Stale == 0 })
}

// caught reports whether one of a case's payments raised the right alert. The caller holds the lock.
func (s *scorecard) caught(c plantedCase) bool {
	return s.anyFinding(c, func(f Finding) bool { return slices.Contains(f.Alerts, c.crime) })
}

func (s *scorecard) anyFinding(c plantedCase, matches func(Finding) bool) bool {
	return slices.ContainsFunc(c.payments, func(id int) bool { return slices.ContainsFunc(s.findings[id], matches) })
}

func isEarly(f Finding) bool { return f.Early }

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

func printScores(out io.Writer, scores []score, fraudDeadline time.Duration) {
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
