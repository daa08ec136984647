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
	// echoes is for how many periods a commit is expected to recur. More than
	// one covers jitter, and the ticks that a member skips with nothing to commit.
	echoes = 3

	shortestPeriod = 50 * time.Millisecond
	keptCommits    = 48
	fullTrust      = 8
)

// timer predicts the commits of a group that commits periodically.
//
// The period is learnt from single partitions, since each has one owner. The
// phases are learnt from the whole group, since a quiet partition shows few of
// its owner's ticks: every recent commit is expected again, whole periods later.
type timer struct {
	period  time.Duration
	samples time.Duration // How many gaps the period is the mean of.
	trust   int           // Above zero while the period explains most gaps.
	gaps    [3]time.Duration
	commits []span    // The latest that were seen sharply, oldest first.
	lostAt  time.Time // When a commit last came where none was expected.
	fits    bool      // The latest commit came as the period says.
	stalest time.Time // The oldest last commit of a partition that is still active.
	// shortestGap is the least time between the latest few commits, or zero if they follow a timer or are too few.
	shortestGap time.Duration

	// Of the reading being recorded.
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

// next returns when to follow a reading begun at askedAt, or zero if the timer isn't known.
func (t *timer) next(askedAt time.Time) time.Time {
	// After a surprise, it takes a whole period of polling to see every member again.
	if !t.fits || askedAt.Sub(t.lostAt) < t.period || askedAt.Sub(t.commits[0].from) < t.period {
		return time.Time{}
	}
	// The readings between ticks notice a new member. After a tick's first commit,
	// the readings linger for other members', unless the rate limit can't afford it.
	between, step, linger := t.period/3, fineStep, slack(t.period)/2
	switch {
	case t.period > quietAfter:
		between, step = slowPoll, min(t.period/200, slowPoll)
	case between < 2*guard:
		linger = -step / 2
	}
	// No commit is expected until some partition is due one.
	ripeAt := t.stalest.Add(t.period - slack(t.period))
	seenAt := t.commits[len(t.commits)-1].to

	due, known := askedAt.Add(between), false
	for _, c := range t.commits {
		start := Latest(c.middle(), c.to.Add(-2*step)).Add(-lead)
		for n := time.Duration(1); n <= echoes; n++ {
			from, to := start.Add(n*t.period), c.to.Add(n*t.period)
			switch late := askedAt.Sub(to); {
			case to.Before(ripeAt), late > t.period/2, late > linger && from.Sub(seenAt) < slack(t.period):
				continue
			case from.Sub(askedAt) > 2*guard:
				due = Earliest(due, from.Add(-guard))
			default:
				due = Earliest(due, Latest(from, askedAt.Add(max(step, late))))
			}
			known = true
		}
	}
	if !known {
		return time.Time{}
	}
	return due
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

// saw takes each partition's tick. One that has had none of late is no longer active.
func (t *timer) saw(tickAt, askedAt time.Time) {
	if tickAt.After(askedAt.Add(-echoes*t.period)) && (t.nextStalest.IsZero() || tickAt.Before(t.nextStalest)) {
		t.nextStalest = tickAt
	}
}

// finished follows moved and saw, once for each reading.
func (t *timer) finished(moved bool, seen span, previous time.Time) {
	switch {
	case !moved:
	case seen.sharp(previous):
		t.commits = append(slices.Delete(t.commits, 0, max(len(t.commits)+1-keptCommits, 0)), seen)
		if t.gap > 0 {
			t.fits = t.learn(t.gap)
		}
	default:
		t.lostAt, t.fits = seen.to, false
	}
	t.stalest, t.nextStalest, t.gap = t.nextStalest, time.Time{}, 0

	const few = 7
	if t.shortestGap = 0; t.trust <= 2 && len(t.commits) >= few {
		recent := t.commits[len(t.commits)-few:]
		t.shortestGap = math.MaxInt64
		for i, c := range recent[1:] {
			t.shortestGap = min(t.shortestGap, c.to.Sub(recent[i].to))
		}
	}
}

// learn takes the time between two commits of one partition, and reports whether it
// fits. Three in a row that agree make a period, which those that fit then refine.
// Two are enough to replace the period of a trusted timer that has just gone astray.
func (t *timer) learn(gap time.Duration) bool {
	t.gaps = [3]time.Duration{t.gaps[1], t.gaps[2], gap}
	recent := t.gaps[:]
	mean, spread := meanAndSpread(recent)
	if t.trust > 0 && !t.fits && spread > slack(mean) {
		recent = recent[1:]
		mean, spread = meanAndSpread(recent)
	}
	if mean >= shortestPeriod && spread <= slack(mean) && (t.trust <= 0 || (mean-t.period).Abs() > spread+fineStep) {
		t.period, t.samples, t.trust = mean, time.Duration(len(recent)), 2
		return true
	}
	if t.trust <= 0 {
		return false
	}
	ticks := max((gap+t.period/2)/t.period, 1)
	miss := gap - ticks*t.period
	if ticks > 2*echoes || miss.Abs() > slack(t.period) {
		t.trust -= 2
		return false
	}
	t.samples, t.trust = min(t.samples+1, 32), min(t.trust+1, fullTrust)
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
