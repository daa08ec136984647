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

// stage is a group in a chain, with the targets that it has to pass.
type stage struct {
	*ledger.Commits

	input []int64 // The latest candidate to arrive. No target's lies above it.
	asked []int64 // The input when the ends in flight were asked for.
	ends  topicEnds

	targets []target // Oldest first. Candidates and ends only rise along it.
	passed  int      // How many of them the group has passed.
	falls   int      // Of the commits, when that was last counted.

	proofs   []proof
	probedAt time.Time
}

type target struct {
	candidate, ends []int64
	takenAt         time.Time
	short           int32 // The group has passed ends on all partitions below this one.
}

func (s *stage) pending() []target { return s.targets[s.passed:] }

// output returns the latest candidate that the group has passed.
func (s *stage) output() []int64 { return lastCandidate(s.targets[:s.passed]) }

func (s *stage) needsTarget() bool { return !covers(lastCandidate(s.targets), s.input) }

func lastCandidate(targets []target) []int64 {
	if len(targets) == 0 {
		return nil
	}
	return targets[len(targets)-1].candidate
}

// targetFor returns the first pending target whose candidate lies above an offset, or nil.
func (s *stage) targetFor(p int32, offset int64) *target {
	for i := s.passed; i < len(s.targets); i++ {
		if offset < at(s.targets[i].candidate, p) {
			return &s.targets[i]
		}
	}
	return nil
}

// follow takes the candidate that the stage before has passed, and sees how far the group has come.
func (s *stage) follow(input []int64, now time.Time) {
	if !covers(input, s.input) {
		s.asked = least(s.asked, input)
		s.lower(0, input)
	}
	s.input = input
	if s.falls != s.Falls() {
		s.falls, s.passed = s.Falls(), 0
		for i := range s.targets {
			s.targets[i].short = 0
		}
	}
	for ; s.passed < len(s.targets); s.passed++ {
		t := &s.targets[s.passed]
		for int(t.short) < len(t.ends) && s.position(t.short, now) >= t.ends[t.short] {
			t.short++
		}
		if int(t.short) < len(t.ends) {
			break
		}
	}
	if spare := s.passed - keptPassed; spare > 0 {
		s.targets, s.passed = slices.Delete(s.targets, 0, spare), keptPassed
	}
}

// lower brings the candidates of the targets from index from on down to a limit, and
// drops each target that then stands for no more than the one before.
func (s *stage) lower(from int, limit []int64) {
	kept, passed := s.targets[:from], min(s.passed, from)
	for i, t := range s.targets[from:] {
		if t.candidate = least(t.candidate, limit); !covers(lastCandidate(kept), t.candidate) {
			if kept = append(kept, t); from+i < s.passed {
				passed++
			}
		}
	}
	clear(s.targets[len(kept):])
	s.targets, s.passed = kept, passed
}

func least(a, b []int64) []int64 {
	lower := slices.Clone(a)
	for p := range lower {
		lower[p] = min(lower[p], at(b, int32(p)))
	}
	return lower
}

// retract lowers the targets taken at the given time or later to the latest candidate
// that is sound, which it returns. That is one of its own, or else the one given.
func (s *stage) retract(since time.Time, sound []int64) []int64 {
	old := 0
	for ; old < len(s.targets) && s.targets[old].takenAt.Before(since); old++ {
		sound = s.targets[old].candidate
	}
	s.lower(old, sound)
	return sound
}

func (s *stage) reset() { s.input, s.asked, s.targets, s.passed = nil, nil, nil, 0 }

func (s *stage) forgetEnds() {
	s.ends.forget()
	s.proofs = nil
}

func (s *stage) beginTarget() { s.asked = s.input }

// addTarget follows a reading of the ends. When there are too many targets it drops
// the one whose neighbours are closest in time, so that the steps stay even. The
// oldest always stays, or a slow group would never reach one.
func (s *stage) addTarget(now time.Time) {
	if covers(lastCandidate(s.targets), s.asked) {
		return
	}
	s.targets = append(s.targets, target{candidate: s.asked, ends: s.ends.offsets, takenAt: now})
	if len(s.pending()) <= maxTargets {
		return
	}
	gap := func(i int) time.Duration { return s.targets[i+1].takenAt.Sub(s.targets[i-1].takenAt) }
	drop := s.passed + 1
	for i := drop + 1; i < len(s.targets)-1; i++ {
		if gap(i) < gap(drop) {
			drop = i
		}
	}
	s.targets = slices.Delete(s.targets, drop, drop+1)
}
