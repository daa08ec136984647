package pace

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// fineStep is the pause between readings while a commit is expected.
	fineStep = 4 * time.Millisecond
	// slowPoll is the pause between the ticks of a timer that is slower than quietAfter.
	slowPoll = 160 * time.Millisecond
	// lead is how much sooner than last time a commit is looked for, so that a
	// reading falls on each side of it.
	lead = time.Millisecond
	// guard is how long before that one more reading tells a commit that is a
	// little early from one that has nothing to do with the timer.
	guard = 24 * time.Millisecond
	// recurrences is for how many periods a commit is expected to recur. More than
	// one covers jitter, and the ticks that a member skips with nothing to commit.
	recurrences = 3

	shortestPeriod = 50 * time.Millisecond
	keptCommits    = 48
	// A new period starts with firstTrust. Each gap that fits adds one, up to fullTrust.
	firstTrust = 2
	fullTrust  = 8
)

// timer predicts the commits of a group that commits periodically.
//
// The period is learnt from single partitions, since each has one owner. The
// phases are learnt from the whole group, since a quiet partition shows few of
// its owner's ticks: every recent commit is expected again, whole periods later.
type timer struct {
	period  time.Duration
	samples time.Duration // samples counts the gaps that the period is the mean of.
	trust   int           // trust is above zero while the period explains most gaps.
	gaps    [3]time.Duration
	commits []span    // commits has the latest that were seen sharply, oldest first.
	lostAt  time.Time // lostAt is when a commit last came where none was expected.
	fits    bool      // fits means that the latest commit came as the period says.
	stalest time.Time // stalest is the oldest last commit of a partition that is still active.
	// shortestGap is the least time between the latest few commits, or zero if they follow a timer or are too few.
	shortestGap time.Duration

	// These belong to the reading that is being recorded.
	gap         time.Duration
	nextStalest time.Time
}

// slack is how far a timer with the given period may stray, and still be a timer.
func slack(period time.Duration) time.Duration {
	return min(period/5, 40*time.Millisecond+period/50)
}

// sharp reports whether a commit is placed well enough to learn from, given when the one before was seen.
func (s span) sharp(previous time.Time) bool {
	return s.width() <= 2*guard+s.to.Sub(previous)/50
}

// next returns when the reading after the one begun at askedAt is due, or zero if the timer isn't known.
func (t *timer) next(askedAt time.Time) time.Time {
	if !t.predicts(askedAt) {
		return time.Time{}
	}
	between, step, linger := t.pauses()
	// No commit is expected until some partition is due one.
	ripeAt := t.stalest.Add(t.period - slack(t.period))
	seenAt := t.commits[len(t.commits)-1].to

	due := askedAt.Add(between)
	known := false
	for _, c := range t.commits {
		start := Latest(c.middle(), c.to.Add(-2*step)).Add(-lead)
		for n := time.Duration(1); n <= recurrences; n++ {
			// The commit is expected again between from and to.
			from := start.Add(n * t.period)
			to := c.to.Add(n * t.period)
			late := askedAt.Sub(to)
			missed := late > t.period/2
			hasCome := late > linger && from.Sub(seenAt) < slack(t.period)
			if to.Before(ripeAt) || missed || hasCome {
				continue
			}
			known = true
			if from.Sub(askedAt) > 2*guard {
				due = Earliest(due, from.Add(-guard))
			} else {
				due = Earliest(due, Latest(from, askedAt.Add(max(step, late))))
			}
		}
	}
	if !known {
		return time.Time{}
	}
	return due
}

// predicts reports whether the timer can be relied on. At first and after a
// surprise, it takes a whole period of polling to see every member.
func (t *timer) predicts(askedAt time.Time) bool {
	if !t.fits {
		return false
	}
	polledSince := Latest(t.lostAt, t.commits[0].from)
	return askedAt.Sub(polledSince) >= t.period
}

// pauses returns the pause between ticks, whose readings notice a new member, and the pause while a commit is expected.
// After a tick's first commit, the readings linger for other members' commits, unless the rate limit can't afford it.
func (t *timer) pauses() (between, step, linger time.Duration) {
	between = t.period / 3
	step = fineStep
	linger = slack(t.period) / 2
	switch {
	case t.period > quietAfter:
		between = slowPoll
		step = min(t.period/200, slowPoll)
	case between < 2*guard:
		linger = -step / 2
	}
	return between, step, linger
}

// moved takes a partition's commit, which lay within seen, and returns its new tick.
func (t *timer) moved(tickAt time.Time, seen span, previous time.Time) time.Time {
	if !seen.sharp(previous) {
		// A gap across this commit could pass for skipped ticks, and confirm a period that no longer holds.
		return time.Time{}
	}
	middle := seen.middle()
	if !tickAt.IsZero() {
		t.gap = min(cmp.Or(t.gap, math.MaxInt64), middle.Sub(tickAt))
	}
	return middle
}

// saw takes each partition's tick. A partition that has had none of late is no longer active.
func (t *timer) saw(tickAt, askedAt time.Time) {
	active := tickAt.After(askedAt.Add(-recurrences * t.period))
	stalest := t.nextStalest.IsZero() || tickAt.Before(t.nextStalest)
	if active && stalest {
		t.nextStalest = tickAt
	}
}

// finished is called once for each reading, after moved and saw.
func (t *timer) finished(moved bool, seen span, previous time.Time) {
	switch {
	case !moved:
	case seen.sharp(previous):
		dropped := max(len(t.commits)+1-keptCommits, 0)
		t.commits = append(slices.Delete(t.commits, 0, dropped), seen)
		if t.gap > 0 {
			t.fits = t.learn(t.gap)
		}
	default:
		t.lostAt = seen.to
		t.fits = false
	}
	t.stalest = t.nextStalest
	t.nextStalest = time.Time{}
	t.gap = 0
	t.shortestGap = t.findShortestGap()
}

func (t *timer) findShortestGap() time.Duration {
	const few = 7
	if t.trust > firstTrust || len(t.commits) < few {
		return 0
	}
	recent := t.commits[len(t.commits)-few:]
	shortest := time.Duration(math.MaxInt64)
	for i, c := range recent[1:] {
		shortest = min(shortest, c.to.Sub(recent[i].to))
	}
	return shortest
}

// learn takes the time between two commits of one partition, and reports whether it
// fits. Three in a row that agree make a period, which those that fit then refine.
// Two are enough to replace the period of a trusted timer that has just gone astray.
func (t *timer) learn(gap time.Duration) bool {
	t.gaps = [3]time.Duration{t.gaps[1], t.gaps[2], gap}
	recent := t.gaps[:]
	mean, spread := meanAndSpread(recent)
	astray := t.trust > 0 && !t.fits
	if astray && spread > slack(mean) {
		recent = recent[1:]
		mean, spread = meanAndSpread(recent)
	}
	agree := mean >= shortestPeriod && spread <= slack(mean)
	isNew := t.trust <= 0 || (mean-t.period).Abs() > spread+fineStep
	if agree && isNew {
		t.period = mean
		t.samples = time.Duration(len(recent))
		t.trust = firstTrust
		return true
	}
	if t.trust <= 0 {
		return false
	}
	ticks := max((gap+t.period/2)/t.period, 1)
	miss := gap - ticks*t.period
	if ticks > 2*recurrences || miss.Abs() > slack(t.period) {
		t.trust -= 2
		return false
	}
	t.samples = min(t.samples+1, 32)
	t.trust = min(t.trust+1, fullTrust)
	t.period += miss / ticks / t.samples
	return true
}

func meanAndSpread(gaps []time.Duration) (mean, spread time.Duration) {
	var sum time.Duration
	for _, gap := range gaps {
		sum += gap
	}
	return sum / time.Duration(len(gaps)), slices.Max(gaps) - slices.Min(gaps)
}
