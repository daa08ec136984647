package core

import "time"

// Kafka accepts any commit, even one beyond the partition's end, which would
// open the gate for good. So commits are audited against the end. An ordinary
// commit is believed at once and audited afterwards. One that is the first we
// see, is part of a demanded reading or leaps absurdly far is audited first.
const (
	auditEvery = 750 * time.Millisecond
	auditRetry = 250 * time.Millisecond
	auditIdle  = 5 * time.Second // Keeps the end current for the status, when no commit calls for it.
	absurdLeap = 1 << 20         // Offsets past the last end that was seen.
)

// audit is the part of a cell that says whether its commit is believed.
type audit struct {
	end        int64     // The partition's end at the latest audit.
	auditedAt  time.Time // When the latest reading that passed was begun. Zero while in doubt.
	wantedAt   time.Time // A reading begun after this is to be audited at once.
	auditFault *Fault
	failures   int32 // In a row.
	auditor    int32
	auditing   bool
	beyondEnd  bool // Stays until the commit changes, however far the partition grows.
}

func (c *cell) vouched() bool { return !c.auditedAt.IsZero() }

// doubt follows each change of the commit.
func (c *cell) doubt() {
	c.beyondEnd = false
	if c.committed-c.end > absurdLeap {
		c.auditedAt = time.Time{}
	}
}

// owed reports whether the commit needs an audit, and whether a release may be waiting for it.
func (c *cell) owed() (owed, urgent bool) {
	if c.auditing || c.beyondEnd || c.readAt.IsZero() {
		return false, false
	}
	urgent = !c.auditedAt.After(c.wantedAt) && c.readAt.After(c.auditedAt)
	// Truncating makes all idle partitions fall due together, in one request.
	return urgent || c.committed > c.end || c.readAt.Truncate(auditIdle).After(c.auditedAt), urgent
}

// Audit is the job that checks commits against their partitions' ends.
type Audit struct {
	Bell Bell

	board   *Board
	askedAt time.Time
	due     time.Time
}

// Place is a partition of a topic.
type Place struct {
	Topic     string
	Partition int32
}

// Claim is a commit that was read before the end that it will be checked against.
type Claim struct {
	Place

	ledger    *ledger
	committed int64
	readAt    time.Time
	askedAt   time.Time
}

func (a *Audit) consider(c *cell) {
	owed, urgent := c.owed()
	pause := auditEvery
	switch {
	case !owed:
		return
	case c.auditFault != nil:
		pause = auditRetry * time.Duration(min(c.failures, 6))
	case urgent:
		pause = a.board.spacing(1)
	}
	if due := a.askedAt.Add(pause); due.Before(a.due) {
		a.due = due
		a.Bell.Ring()
	}
}

// Due returns when to audit next.
func (a *Audit) Due(time.Time) time.Time { return a.due }

// Begin returns the claims to check. Each must come back to Finish.
func (a *Audit) Begin(now time.Time) []Claim {
	a.askedAt, a.due = now, Never
	var claims []Claim
	for _, t := range a.board.topics {
		for _, l := range t.ledgers {
			for p := range l.cells {
				c := &l.cells[p]
				if owed, _ := c.owed(); owed && l.readable() {
					c.auditing = true
					claims = append(claims, Claim{Place{t.name, int32(p)}, l, c.committed, c.readAt, now})
				}
			}
		}
	}
	return claims
}

// Finish takes the ends that one leader gave for its share of the claims.
func (a *Audit) Finish(claims []Claim, leader int32, ends map[Place]Offset, now time.Time) {
	touched := map[*ledger]bool{}
	for _, claim := range claims {
		l := claim.ledger
		if int(claim.Partition) >= len(l.cells) {
			continue // The topic was replaced by a smaller one.
		}
		c := &l.cells[claim.Partition]
		c.auditing = false
		if !a.board.void(claim.askedAt) && !c.check(claim, leader, ends[claim.Place]) {
			l.resetRoutes()
		}
		a.consider(c)
		touched[l] = true
	}
	for l := range touched {
		settle(l.routes, now)
	}
}

// check reports false if the claim lies beyond the end.
func (c *cell) check(claim Claim, leader int32, end Offset) bool {
	if c.auditFault = faultOf(end.Err); c.auditFault != nil {
		c.failures++
		return true
	}
	c.end, c.auditor, c.failures = end.Offset, leader, 0
	if c.fellFrom > c.end {
		c.fellFrom = None // That commit was never real.
	}
	if claim.committed > c.end {
		c.auditedAt, c.beyondEnd = time.Time{}, claim.committed == c.committed
		return false
	}
	c.auditedAt = claim.readAt
	c.doubt()
	return true
}
