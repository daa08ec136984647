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
	// Retry is the pause before an end is read again that was low, or could not be read.
	Retry = 250 * time.Millisecond
	// absurdLeap is how far past the last end a commit may lie, and still be believed before its check.
	absurdLeap = 1 << 20
	// believeFor is how long commits may stay above the last end that was read.
	believeFor = 2 * time.Second
	// A leader that was just deposed gives a low end. So it takes two to find a commit
	// beyond the end, and for retractFor another leader can overrule them.
	retractFor = 3 * time.Second
)

// check is the part of a commit that says whether it is believed.
type check struct {
	// checkedAt is when the latest reading that passed was begun. It is zero while the commit is in doubt.
	checkedAt time.Time
	// wantedAt is the time after which a reading must be checked at once.
	wantedAt time.Time
	// aboveAt is since when the commits have been above the last end, if they are.
	aboveAt time.Time
	// underCheck is the commit as it was when the end was last asked for. A later commit may rightly lie above that end.
	underCheck readCommit
	low        lowEnd
	// beyondEnd stays true until the commit changes, however far the partition grows.
	beyondEnd bool
}

// readCommit is a commit, and the time at which its reading was begun.
type readCommit struct {
	offset int64
	readAt time.Time
}

// lowEnd is the first end that was found below the commit. Its time is zero if there is none.
type lowEnd struct {
	end    int64
	leader int32
	at     time.Time
}

// credible reports whether the commit has been checked, and has not been above the end for too long since.
func (c *commit) credible(end int64, now time.Time) bool {
	if c.checkedAt.IsZero() {
		return false
	}
	return c.offset <= end || now.Sub(c.aboveAt) <= believeFor
}

// startOver drops what was found against the commit, and doubts an offset that is absurdly far beyond the end.
func (c *check) startOver(offset, end int64) {
	c.dropFinding()
	if offset-end > absurdLeap {
		c.checkedAt = time.Time{}
	}
}

func (c *check) dropFinding() {
	c.low = lowEnd{}
	c.beyondEnd = false
}

// WantCheck has the partition's next reading checked as soon as it is in.
func (c *Commits) WantCheck(p int32, now time.Time) {
	if c.Topic.Has(p) {
		c.partitions[p].wantedAt = now
	}
}

// beginChecks notes the commits that the ends now being asked for will check.
func (c *Commits) beginChecks(partitions []int32) {
	for _, p := range partitions {
		commit := &c.partitions[p]
		commit.underCheck = readCommit{offset: commit.offset, readAt: commit.readAt}
	}
}

// finishChecks is called once the topic has an answer with the partitions' ends.
func (c *Commits) finishChecks(partitions []int32, leader int32, askedAt time.Time) {
	for _, p := range partitions {
		commit := &c.partitions[p]
		end := &c.Topic.ends[p]
		if end.fault != nil {
			continue
		}
		commit.deleted.noteEnd(end.start)
		commit.noteEnd(end.offset, askedAt)
		if commit.underCheck.readAt.IsZero() {
			continue
		}
		if commit.underCheck.offset > end.offset {
			commit.failCheck(end.offset, leader, askedAt)
			c.falls++
		} else {
			commit.passCheck(end.offset, leader, askedAt)
		}
		if commit.fellFrom > end.offset {
			commit.fellFrom = reading.None // That commit was never real.
		}
	}
}

// failCheck takes an end that lies below the commit. The second such end finds the commit beyond the end.
func (c *commit) failCheck(end int64, leader int32, askedAt time.Time) {
	c.checkedAt = time.Time{}
	if c.low.at.IsZero() {
		c.low = lowEnd{end: end, leader: leader, at: askedAt}
	}
	unchanged := c.underCheck.offset == c.offset
	confirmed := askedAt.Sub(c.low.at) >= Retry
	if unchanged && confirmed {
		c.beyondEnd = true
	}
}

// passCheck takes an end that the commit lies within. If the commit was found beyond the end, only another leader can clear it.
func (c *commit) passCheck(end int64, leader int32, askedAt time.Time) {
	overrules := leader != c.low.leader && askedAt.Sub(c.low.at) <= retractFor
	if c.beyondEnd && !overrules {
		return
	}
	c.checkedAt = c.underCheck.readAt
	c.aboveAt = askedAt
	c.startOver(c.offset, end)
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
		commit := &c.partitions[p]
		if commit.beyondEnd && commit.low.leader == broker {
			commit.dropFinding()
		}
	}
}

// HasFinding reports whether the commits have shown something that couldn't be found out again.
func (c *Commits) HasFinding() bool {
	return len(c.skipped) > 0 || slices.ContainsFunc(c.partitions, func(c commit) bool { return c.beyondEnd })
}
