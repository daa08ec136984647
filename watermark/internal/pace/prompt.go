package pace

import "time"

const (
	shortestLag = 200 * time.Microsecond
	// shortestPause is the least that is worth a timer, which in an idle process sleeps a millisecond or more.
	shortestPause = 500 * time.Microsecond
	notPrompt     = 2 * pollEvery
)

// prompt predicts the commits of a group that commits after each message. The
// group gets a message when the gate does, so its commit comes soon after the start of the wait.
type prompt struct {
	lag   time.Duration // lag is about the median time from the start of a wait to the commit.
	early int           // early counts the commits in a row that have come within the lag.
	first time.Time     // first is when the first wait since the latest commit began, or else zero.
	last  time.Time     // last is when the latest wait began.
}

// waiting notes that a message has begun to wait.
func (p *prompt) waiting(now time.Time) {
	p.last = now
	if p.first.IsZero() {
		p.first = now
	}
}

// next returns when the reading after the one begun at askedAt is due, if commits have been prompt.
func (p *prompt) next(askedAt time.Time, poll time.Duration) (due time.Time, known bool) {
	since := p.first
	if since.IsZero() {
		since = p.last
	}
	due = since.Add(p.lag)
	if !due.After(askedAt) {
		due = askedAt.Add(min(askedAt.Sub(since)/2, poll))
	}
	if ready := Latest(since, askedAt); due.Sub(ready) < shortestPause {
		due = ready
	}
	return due, p.lag < pollEvery
}

// committed moves the lag a step toward that of a commit. The steps down grow in a long row, as when the lag is first learnt.
func (p *prompt) committed(seen span) {
	if p.first.IsZero() {
		return
	}
	lag := seen.from.Sub(p.first)
	switch {
	case lag < p.lag:
		p.early++
		steps := time.Duration(min(max(p.early-4, 1), 8))
		p.lag = max(p.lag-p.lag/16*steps, shortestLag)
	case lag < notPrompt:
		p.early = 0
		p.lag = min(p.lag+p.lag/8, notPrompt)
	default:
		p.early = 0
		p.lag = min(2*p.lag, notPrompt)
	}
	p.first = time.Time{}
}
