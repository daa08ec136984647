package chain

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
)

const (
	// maxTargets bounds a stage's memory, however long its group is down.
	maxTargets = 16
	// keptPassed is how many targets are kept once passed, to go back to if the group's commit falls.
	keptPassed = 8
)

// targetStage is a stage that is judged by targets: every stage of a chain but the first of one from [Then].
type targetStage struct {
	*ledger.Commits

	// input is the latest candidate to arrive. No target's candidate lies above it.
	input []int64
	// asked is what the input was when the ends in flight were asked for.
	asked []int64
	ends  topicEnds

	// targets has the oldest first. Candidates and ends only rise along it.
	targets []target
	// passed is the number of targets that the group has passed.
	passed int
	// falls is how often the group's commits had fallen when passed was worked out.
	falls int

	proofs   []proof
	probedAt time.Time
}

// target is the ends that a group must pass before a candidate leaves its stage.
type target struct {
	candidate, ends []int64
	takenAt         time.Time
	short           int32 // The group has passed ends on all partitions below this one.
}

// pending returns the targets that the group has yet to pass.
func (s *targetStage) pending() []target { return s.targets[s.passed:] }

// output returns the latest candidate that the group has passed.
func (s *targetStage) output() []int64 { return lastCandidate(s.targets[:s.passed]) }

// needsTarget reports whether a candidate has arrived that no target stands for.
func (s *targetStage) needsTarget() bool { return !atOrAbove(lastCandidate(s.targets), s.input) }

func lastCandidate(targets []target) []int64 {
	if len(targets) == 0 {
		return nil
	}
	return targets[len(targets)-1].candidate
}

// targetFor returns the first pending target whose candidate lies above an offset, or nil.
func (s *targetStage) targetFor(p int32, offset int64) *target {
	for i := s.passed; i < len(s.targets); i++ {
		if offset < at(s.targets[i].candidate, p) {
			return &s.targets[i]
		}
	}
	return nil
}

// follow takes the candidate that the stage before has passed, and sees how far the group has come.
func (s *targetStage) follow(input []int64, now time.Time) {
	if !atOrAbove(input, s.input) {
		s.asked = least(s.asked, input)
		s.lower(0, input)
	}
	s.input = input
	if s.falls != s.Falls() {
		s.falls = s.Falls()
		s.passed = 0
		for i := range s.targets {
			s.targets[i].short = 0
		}
	}
	for s.passed < len(s.targets) && s.approach(&s.targets[s.passed], now) {
		s.passed++
	}
	if spare := s.passed - keptPassed; spare > 0 {
		s.targets = slices.Delete(s.targets, 0, spare)
		s.passed = keptPassed
	}
}

// approach notes how far the group has come towards a target, and reports whether it has passed it.
func (s *targetStage) approach(t *target, now time.Time) bool {
	for int(t.short) < len(t.ends) && s.position(t.short, now) >= t.ends[t.short] {
		t.short++
	}
	return int(t.short) == len(t.ends)
}

// lower brings the candidates of the targets from index from on down to a limit, and
// drops each target that then stands for no more than the one before.
func (s *targetStage) lower(from int, limit []int64) {
	kept := s.targets[:from]
	passed := min(s.passed, from)
	for i, t := range s.targets[from:] {
		t.candidate = least(t.candidate, limit)
		if atOrAbove(lastCandidate(kept), t.candidate) {
			continue
		}
		kept = append(kept, t)
		if from+i < s.passed {
			passed++
		}
	}
	clear(s.targets[len(kept):])
	s.targets = kept
	s.passed = passed
}

// least returns the lower of a and b on each of a's partitions.
func least(a, b []int64) []int64 {
	lower := slices.Clone(a)
	for p := range lower {
		lower[p] = min(lower[p], at(b, int32(p)))
	}
	return lower
}

// retract lowers the targets taken at the given time or later to the latest candidate
// that is sound, which it returns. That is one of its own, or else the one given.
func (s *targetStage) retract(since time.Time, sound []int64) []int64 {
	old := 0
	for old < len(s.targets) && s.targets[old].takenAt.Before(since) {
		sound = s.targets[old].candidate
		old++
	}
	s.lower(old, sound)
	return sound
}

// reset drops every candidate and target, and keeps the proofs.
func (s *targetStage) reset() {
	s.input = nil
	s.asked = nil
	s.targets = nil
	s.passed = 0
}

func (s *targetStage) forgetEnds() {
	s.ends.forget()
	s.proofs = nil
}

func (s *targetStage) beginTarget() { s.asked = s.input }

// addTarget makes a target of the ends that were just read, unless the last one stands for as much.
func (s *targetStage) addTarget(now time.Time) {
	if atOrAbove(lastCandidate(s.targets), s.asked) {
		return
	}
	s.targets = append(s.targets, target{candidate: s.asked, ends: s.ends.offsets, takenAt: now})
	if len(s.pending()) > maxTargets {
		s.dropTarget()
	}
}

// dropTarget drops the pending target whose neighbours are closest in time, so that the
// steps stay even. The oldest always stays, or a slow group would never reach one.
func (s *targetStage) dropTarget() {
	gap := func(i int) time.Duration { return s.targets[i+1].takenAt.Sub(s.targets[i-1].takenAt) }
	drop := s.passed + 1
	for i := drop + 1; i < len(s.targets)-1; i++ {
		if gap(i) < gap(drop) {
			drop = i
		}
	}
	s.targets = slices.Delete(s.targets, drop, drop+1)
}
