package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	ms = time.Millisecond

	defaultMaxWait = 500 * ms // sarama's.
	raisedLimit    = 2000     // MaxReadsPerSecond, for a dependency that commits after each message.
)

func every(period time.Duration) habit {
	return habit{name: fmt.Sprint("every ", period), period: period}
}

var (
	atRandom     = habit{name: "at random, 10 a second", period: 100 * ms, random: true}
	afterEachOne = habit{name: "after each message"}
	byDefault    = habit{name: "every 1s, Watermill", period: time.Second, watermill: defaultMaxWait}
)

// heat gives a timer six periods to be learnt, and measures at least four more.
func (l *lab) heat(h habit, ways ...way) heat {
	if l.quick {
		return heat{habit: h, ways: ways, warmUp: 1000 * ms, length: 700 * ms}
	}
	warmUp := max(3*time.Second, time.Second+6*h.period)
	if h.watermill > 0 && h.members > 1 {
		warmUp += 4 * time.Second // The first member hears of the others with its next heartbeat.
	}
	return heat{habit: h, ways: ways, warmUp: warmUp, length: min(4*time.Second+6*h.period, 20*time.Second)}
}

// untimed is a heat in which no way has a timer to learn.
func (l *lab) untimed(h habit, ways ...way) heat {
	played := l.heat(h, ways...)
	played.warmUp = sized(l, 2*time.Second, played.warmUp)
	played.length = sized(l, 4*time.Second, played.length)
	return played
}

// compare runs every way to wait side by side, and draws the plot.
func compare(ctx context.Context, l *lab) error {
	ways := []way{
		ungated, floor, fetchEach, poll(time.Second), poll(100 * ms), plainPoll, poll(10 * ms), poll(ms), join, middleware, subscriber,
	}
	var panels []panel
	for _, h := range sized(l, []habit{every(5 * time.Second), every(time.Second), every(100 * ms), atRandom, afterEachOne}, []habit{every(100 * ms)}) {
		played := l.heat(h, ways...)
		played.warmUp += sized(l, 0, time.Second)
		scores, _, err := l.scores(ctx, played)
		if err != nil {
			return err
		}
		if h != afterEachOne {
			panels = append(panels, newPanel("Commits "+h.name, ways, scores))
		}
	}
	if l.plot == "" {
		return nil
	}
	return os.WriteFile(l.plot, plot(panels), 0o644)
}

func timers(ctx context.Context, l *lab) error {
	var habits []habit
	for _, period := range []time.Duration{100 * ms, time.Second, 2 * time.Second} {
		for _, members := range []int{1, 3} {
			h := habit{name: fmt.Sprintf("every %s, %d member(s)", period, members), period: period, members: members}
			habits = append(habits, h)
			if period <= time.Second {
				h.name += ", Watermill"
				h.watermill = defaultMaxWait
				habits = append(habits, h)
			}
		}
	}
	for _, h := range sized(l, habits, habits[1:2]) {
		scores, _, err := l.scores(ctx, l.heat(h, floor, middleware, subscriber))
		if err != nil {
			return err
		}
		for _, w := range bothForms {
			s := scores[w]
			what := h.name + ", " + w.String()
			l.atMost(what, "p50 over the floor, ms", s.median()-scores[floor].median(), 4)
			l.atMost(what, "requests for each commit", s.reads/s.commits, 10)
		}
	}
	return nil
}

func slowTimers(ctx context.Context, l *lab) error {
	habits := []habit{{name: "every 1s ± 15ms", period: time.Second, wander: 15 * ms}, every(5 * time.Second)}
	for _, h := range sized(l, habits, []habit{{name: "every 200ms ± 15ms", period: 200 * ms, wander: 15 * ms}}) {
		scores, _, err := l.scores(ctx, l.heat(h, floor, middleware, subscriber))
		if err != nil {
			return err
		}
		for _, w := range bothForms {
			s := scores[w]
			what := h.name + ", " + w.String()
			l.atMost(what, "p50, ms", s.median(), millis(max(h.period/100, 15*ms)))
			l.atMost(what, "requests a second", s.reads, 15)
		}
	}
	return nil
}

func irregular(ctx context.Context, l *lab) error {
	habits := []habit{
		{name: "every 1s, then every 400ms", period: time.Second, thenPause: 400 * ms, thenPeriod: 400 * ms},
		{name: "every 400ms, then every 1s", period: 400 * ms, thenPause: time.Second, thenPeriod: time.Second},
		{name: "every 1s, restarted by a rebalance", period: time.Second, thenPause: 1600 * ms, thenPeriod: time.Second},
		atRandom,
	}
	brief := habit{name: "every 200ms, then every 100ms", period: 200 * ms, thenPause: 100 * ms, thenPeriod: 100 * ms}
	for _, h := range sized(l, habits, []habit{brief}) {
		played := l.heat(h, floor, plainPoll, middleware, subscriber)
		played.dependencies = 1 // So that each reading is known to be of that group.
		played.length = sized(l, 15*h.thenPeriod, played.length)
		if h.random {
			played.length = 20 * time.Second
		}
		scores, r, err := l.scores(ctx, played)
		if err != nil {
			return err
		}
		for _, w := range bothForms {
			what := h.name + ", " + w.String()
			l.atMost(what, "p50, ms, against the "+plainPoll.String(), scores[w].median(), scores[plainPoll].median())
			if !h.random {
				l.atMost(what, "commits to learn the timer", float64(r.commitsToLearn(w)), 5)
			}
		}
	}
	return nil
}

// commitsToLearn returns after how many of the measured commits the next three took at most ten readings each.
func (r *record) commitsToLearn(w way) int {
	var times []time.Time
	for _, c := range r.commits[0] {
		if r.job.Measured.has(c.at) {
			// The readings just after a commit are still looking for it.
			times = append(times, c.at.Add(20*ms))
		}
	}
	cheap := 0
	for i := 1; i < len(times); i++ {
		cheap++
		readings := window{times[i-1], times[i]}.count(r.outcomes[w].Waiting, kmsg.OffsetFetch)
		if readings > 10 {
			cheap = 0
		}
		if cheap == 3 {
			return i - 2
		}
	}
	return len(times)
}

// sparse has a default Watermill dependency's commits queue behind its long polls, so that they keep no beat.
func sparse(ctx context.Context, l *lab) error {
	h := l.heat(byDefault, floor, plainPoll, middleware, subscriber)
	h.name += ", at 5 messages a second"
	h.rate = sized(l, 5.0, 50)
	h.length = sized(l, 20*time.Second, h.length)
	h.period = sized(l, h.period, 100*ms)
	scores, _, err := l.scores(ctx, h)
	if err != nil {
		return err
	}
	for _, w := range bothForms {
		l.note(w.String(), "readings a second", scores[w].readings)
		l.note(w.String(), "readings, × the "+plainPoll.String(), scores[w].readings/scores[plainPoll].readings)
		l.note(w.String(), "p50, × the "+plainPoll.String(), scores[w].median()/scores[plainPoll].median())
	}
	return nil
}

// commitsAfterEach runs each way alone. All would wake for every message, and delay each other by as much as is measured.
func commitsAfterEach(ctx context.Context, l *lab) error {
	habits := []habit{
		afterEachOne,
		{name: "after each message, Watermill with MaxWaitTime 5ms", watermill: 5 * ms},
		{name: "after each message, Watermill with MaxWaitTime 1ms", watermill: ms},
	}
	for _, h := range sized(l, habits, habits[:1]) {
		produceToHandler := map[way]float64{}
		for _, w := range sized(l, []way{join, floor, middleware, subscriber}, []way{join, subscriber}) {
			played := l.untimed(h, w)
			played.maxReadsPerSecond = raisedLimit
			if w == join { // It has no use for prompt commits.
				played.habit = every(sized(l, time.Second, 100*ms))
				played.name += ", with progress published " + h.name
				played.watermill = h.watermill
			}
			scores, _, err := l.scores(ctx, played)
			if err != nil {
				return err
			}
			s := scores[w]
			what := h.name + ", " + w.String()
			produceToHandler[w] = s.delay(0.5)
			if w == middleware || w == subscriber {
				l.atMost(what, "produce to handler p50, × the join's", produceToHandler[w]/produceToHandler[join], 2)
				l.atMost(what, "readings for each commit", s.readings/s.commits, 3)
			}
		}
	}
	return nil
}
