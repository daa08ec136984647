package judge

import (
	"math"
	"time"

	"github.com/headgate/headgate/watermark"
)

// Some trouble is no one wait, but comes back again and again: a message that is refused at each
// delivery, or a claim that keeps restarting. It shows as one hold for as long as it is renewed.
const (
	// UntilRenewed is how long a hold lasts that has no end of its own.
	UntilRenewed = time.Duration(math.MaxInt64)
	// expiresAfter bridges the gap between two deliveries.
	expiresAfter = 5 * time.Second
)

// trouble names a renewed hold.
type trouble struct {
	reader Reader
	state  watermark.State
}

type renewedHold struct {
	line  watermark.OwnHold
	at    time.Time
	lasts time.Duration
}

func (h renewedHold) isOver() bool { return time.Since(h.at) > h.lasts }

// Renew shows a hold for a time. It reports whether the hold is new, and so worth a line in the log.
func (l *OwnHolds) Renew(r Reader, offset int64, state watermark.State, detail string, lasts time.Duration) (isNew bool) {
	line := l.New(r, offset, state).line
	line.Detail = detail

	l.mu.Lock()
	defer l.mu.Unlock()
	before, shown := l.renewed[trouble{r, state}]
	isNew = !shown || before.isOver()
	if !isNew {
		line.Held.Since = before.line.Held.Since
	}
	if l.renewed == nil {
		l.renewed = map[trouble]renewedHold{}
	}
	l.renewed[trouble{r, state}] = renewedHold{line, time.Now(), lasts}
	return isNew
}

// Expire ends a hold that was shown UntilRenewed, unless it is renewed in the next few seconds.
func (l *OwnHolds) Expire(r Reader, state watermark.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.renewed[trouble{r, state}]; h.lasts == UntilRenewed {
		l.renewed[trouble{r, state}] = renewedHold{h.line, time.Now(), expiresAfter}
	}
}

// Withdraw ends a renewed hold at once.
func (l *OwnHolds) Withdraw(r Reader, state watermark.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.renewed, trouble{r, state})
}

// renewedLines returns the renewed holds that still show, and forgets the rest. The caller holds the lock.
func (l *OwnHolds) renewedLines() (lines []watermark.OwnHold) {
	for key, h := range l.renewed {
		if h.isOver() {
			delete(l.renewed, key)
		} else {
			lines = append(lines, h.line)
		}
	}
	return lines
}
