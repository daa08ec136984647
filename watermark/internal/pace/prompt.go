package pace

import "time"

const (
	shortestLag = 200 * time.Microsecond
	// shortestPause is the least that is worth a timer, which in an idle process sleeps a millisecond or more.
	shortestPause = 500 * time.Microsecond
	notPrompt     = 2 * pollEvery
)

// prompt predicts the commits of a group that commits after each message. The
// group gets a message when the gate does, so its commit follows the start of the wait.
type prompt struct {
	lag   time.Duration // From the start of a wait to the commit, at about the median.
	early int           // How many commits in a row have come within the lag.
	first time.Time     // The first wait to begin since the latest commit, or else zero.
	last  time.Time     // The latest wait to begin.
}

func (p *prompt) waiting(now time.Time) {
	if p.last = now; p.first.IsZero() {
		p.first = now
	}
}

// next returns when to follow a reading begun at askedAt, if commits have been prompt.
func (p *prompt) next(askedAt time.Time, poll time.Duration) (due time.Time, known bool) {
	since := p.first
	if since.IsZero() {
		since = p.last
	}
	if due = since.Add(p.lag); !due.After(askedAt) {
		due = askedAt.Add(min(askedAt.Sub(since)/2, poll))
	}
	if ready := Latest(since, askedAt); due.Sub(ready) < shortestPause {
		due = ready
	}
	return due, p.lag < pollEvery
}

// committed moves the lag a step toward that of a commit. The steps down grow in a long row, as when the lag is first learnt.
func (p *prompt) committed(seen span) {
	switch lag := seen.from.Sub(p.first); {
	case p.first.IsZero():
	case lag < p.lag:
		p.early++
		p.lag = max(p.lag-p.lag/16*time.Duration(min(max(p.early-4, 1), 8)), shortestLag)
	case lag < notPrompt:
		p.lag, p.early = min(p.lag+p.lag/8, notPrompt), 0
	default:
		p.lag, p.early = min(2*p.lag, notPrompt), 0
	}
	p.first = time.Time{}
}
