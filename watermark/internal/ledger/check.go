package ledger

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// Kafka accepts any commit, even one beyond the partition's end, which would
// open the gate for good. So commits are checked against the end. An ordinary
// commit is believed at once and checked afterwards. One that is the first we
// see, is part of a demanded reading or leaps absurdly far is checked first.
const (
	checkEvery = 750 * time.Millisecond
	// Retry is the pause before an end is read again that was low, or could not be read.
	Retry      = 250 * time.Millisecond
	checkIdle  = 5 * time.Second // Keeps the end current for the status, when no commit calls for it.
	absurdLeap = 1 << 20         // Offsets past the last end that was seen.

	// believeFor is how long commits may stay above the last end that was read.
	believeFor = 2 * time.Second
	// A leader that was just deposed gives a low end. So it takes two to find a commit
	// beyond the end, and for retractFor another leader can overrule them.
	retractFor = 3 * time.Second
)

// check is the part of a commit that says whether it is believed.
type check struct {
	checkedAt time.Time // When the latest reading that passed was begun. Zero while in doubt.
	wantedAt  time.Time // A reading begun after this is to be checked at once.
	aboveAt   time.Time // Since when the commits have been above the last end, if they are.
	claim     claim
	low       lowEnd
	beyondEnd bool // Stays until the commit changes, however far the partition grows.
}

// claim is the commit as it was when the end was asked for.
type claim struct {
	offset int64
	readAt time.Time
}

// lowEnd is the first end that was found below the commit. Its time is zero if there is none.
type lowEnd struct {
	end    int64
	leader int32
	at     time.Time
}

func (c *commit) credible(end int64, now time.Time) bool {
	return !c.checkedAt.IsZero() && (c.offset <= end || now.Sub(c.aboveAt) <= believeFor)
}

func (c *check) moved(offset, end int64) {
	c.low, c.beyondEnd = lowEnd{}, false
	if offset-end > absurdLeap {
		c.checkedAt = time.Time{}
	}
}

// urgency says how soon a commit needs its partition's end.
type urgency int

const (
	notOwed  urgency = iota
	failing          // The end could not be read, several times in a row.
	routine          // The commit has passed the last end, or that is old.
	repeated         // The last end was low, or could not be read.
	awaited          // A release may be waiting.
)

// owed says whether a partition's commit needs a check. One that was read after stale, and last checked before, does.
func (c *Commits) owed(p int32, stale time.Time) urgency {
	commit, end := &c.partitions[p], &c.Topic.ends[p]
	if !end.askedAt.IsZero() || commit.readAt.IsZero() {
		return notOwed
	}
	switch urgent := !commit.checkedAt.After(commit.wantedAt) && commit.readAt.After(commit.checkedAt); {
	case commit.beyondEnd && commit.claim.readAt.Sub(commit.low.at) > retractFor:
		return notOwed
	case !urgent && commit.offset <= end.offset && (commit.checkedAt.After(stale) || !commit.readAt.After(stale)):
		return notOwed
	case end.failures > 3:
		return failing
	case commit.beyondEnd:
		return routine
	case end.fault != nil, !commit.low.at.IsZero():
		return repeated
	case urgent:
		return awaited
	}
	return routine
}

// WantCheck has the partition's next reading checked before it is used.
func (c *Commits) WantCheck(p int32, now time.Time) {
	if c.Topic.Has(p) {
		c.partitions[p].wantedAt = now
	}
}

// claim notes the commits that the ends now being asked for will check.
func (c *Commits) claim(partitions []int32) {
	for _, p := range partitions {
		commit := &c.partitions[p]
		commit.claim = claim{commit.offset, commit.readAt}
	}
}

// checkClaims follows an answer with the partitions' ends.
func (c *Commits) checkClaims(partitions []int32, leader int32, askedAt time.Time) {
	for _, p := range partitions {
		commit, end := &c.partitions[p], &c.Topic.ends[p]
		if end.fault == nil {
			commit.deleted.noteEnd(end.start)
			commit.noteEnd(end.offset, askedAt)
		}
		if end.fault == nil && !commit.claim.readAt.IsZero() && !commit.checkAgainst(end.offset, leader, askedAt) {
			c.falls++
		}
	}
}

// checkAgainst reports false if the claim lies beyond the end.
func (c *commit) checkAgainst(end int64, leader int32, askedAt time.Time) bool {
	switch {
	case c.claim.offset > end:
		c.checkedAt = time.Time{}
		if c.low.at.IsZero() {
			c.low = lowEnd{end, leader, askedAt}
		}
		c.beyondEnd = c.beyondEnd || c.claim.offset == c.offset && askedAt.Sub(c.low.at) >= Retry
	case !c.beyondEnd || leader != c.low.leader && askedAt.Sub(c.low.at) <= retractFor:
		c.checkedAt, c.aboveAt = c.claim.readAt, askedAt
		c.moved(c.offset, end)
	}
	if c.fellFrom > end {
		c.fellFrom = reading.None // That commit was never real.
	}
	return c.claim.offset <= end
}

// Doubt has every commit checked again before it is used.
func (c *Commits) Doubt() {
	for p := range c.partitions {
		c.partitions[p].checkedAt = time.Time{}
	}
}

// Retract takes back the findings that rest on a broker's word.
func (c *Commits) Retract(broker int32) {
	for p := range c.partitions {
		if commit := &c.partitions[p]; commit.beyondEnd && commit.low.leader == broker {
			commit.low, commit.beyondEnd = lowEnd{}, false
		}
	}
}

// HasFinding reports whether the commits have shown something that couldn't be found out again.
func (c *Commits) HasFinding() bool {
	return len(c.skipped) > 0 || slices.ContainsFunc(c.partitions, func(c commit) bool { return c.beyondEnd })
}
