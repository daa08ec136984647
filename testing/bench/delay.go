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

func every(period time.Duration) commitStyle {
	return commitStyle{name: fmt.Sprint("every ", period), period: period}
}

var (
	atRandom     = commitStyle{name: "at random, 10 a second", period: 100 * ms, random: true}
	afterEachOne = commitStyle{name: "after each message"}
	byDefault    = commitStyle{name: "every 1s, Watermill", period: time.Second, watermill: defaultMaxWait}
)

// trial gives a timer six periods to be learnt, and measures at least four more.
func (b *testbed) trial(style commitStyle, ways ...way) trial {
	if b.quick {
		return trial{commitStyle: style, ways: ways, warmUp: 1000 * ms, length: 700 * ms}
	}
	warmUp := max(3*time.Second, time.Second+6*style.period)
	if style.watermill > 0 && style.members > 1 {
		warmUp += 4 * time.Second // The first member hears of the others with its next heartbeat.
	}
	return trial{commitStyle: style, ways: ways, warmUp: warmUp, length: min(4*time.Second+6*style.period, 20*time.Second)}
}

// untimed is a trial in which no way has a timer to learn.
func (b *testbed) untimed(style commitStyle, ways ...way) trial {
	played := b.trial(style, ways...)
	played.warmUp = sized(b, 2*time.Second, played.warmUp)
	played.length = sized(b, 4*time.Second, played.length)
	return played
}

// compare runs every way to wait side by side, and draws the plot.
func compare(ctx context.Context, b *testbed) error {
	ways := []way{
		ungated, floor, fetchEach, poll(time.Second), poll(100 * ms), plainPoll, poll(10 * ms), poll(ms), join, middleware, subscriber,
	}
	var panels []panel
	for _, style := range sized(b, []commitStyle{every(5 * time.Second), every(time.Second), every(100 * ms), atRandom, afterEachOne}, []commitStyle{every(100 * ms)}) {
		played := b.trial(style, ways...)
		played.warmUp += sized(b, 0, time.Second)
		scores, _, err := b.scores(ctx, played)
		if err != nil {
			return err
		}
		if style != afterEachOne {
			panels = append(panels, newPanel("Commits "+style.name, ways, scores))
		}
	}
	if b.plot == "" {
		return nil
	}
	return os.WriteFile(b.plot, plot(panels), 0o644)
}

func timers(ctx context.Context, b *testbed) error {
	var styles []commitStyle
	for _, period := range []time.Duration{100 * ms, time.Second, 2 * time.Second} {
		for _, members := range []int{1, 3} {
			style := commitStyle{name: fmt.Sprintf("every %s, %d member(s)", period, members), period: period, members: members}
			styles = append(styles, style)
			if period <= time.Second {
				style.name += ", Watermill"
				style.watermill = defaultMaxWait
				styles = append(styles, style)
			}
		}
	}
	for _, style := range sized(b, styles, styles[1:2]) {
		scores, _, err := b.scores(ctx, b.trial(style, floor, middleware, subscriber))
		if err != nil {
			return err
		}
		for _, w := range bothForms {
			s := scores[w]
			what := style.name + ", " + w.String()
			b.atMost(what, "p50 over the floor, ms", s.median()-scores[floor].median(), 4)
			b.atMost(what, "requests for each commit", s.reads/s.commits, 10)
		}
	}
	return nil
}

func slowTimers(ctx context.Context, b *testbed) error {
	styles := []commitStyle{{name: "every 1s ± 15ms", period: time.Second, wander: 15 * ms}, every(5 * time.Second)}
	for _, style := range sized(b, styles, []commitStyle{{name: "every 200ms ± 15ms", period: 200 * ms, wander: 15 * ms}}) {
		scores, _, err := b.scores(ctx, b.trial(style, floor, middleware, subscriber))
		if err != nil {
			return err
		}
		for _, w := range bothForms {
			s := scores[w]
			what := style.name + ", " + w.String()
			b.atMost(what, "p50, ms", s.median(), millis(max(style.period/100, 15*ms)))
			b.atMost(what, "requests a second", s.reads, 15)
		}
	}
	return nil
}

func irregular(ctx context.Context, b *testbed) error {
	styles := []commitStyle{
		{name: "every 1s, then every 400ms", period: time.Second, thenPause: 400 * ms, thenPeriod: 400 * ms},
		{name: "every 400ms, then every 1s", period: 400 * ms, thenPause: time.Second, thenPeriod: time.Second},
		{name: "every 1s, restarted by a rebalance", period: time.Second, thenPause: 1600 * ms, thenPeriod: time.Second},
		atRandom,
	}
	brief := commitStyle{name: "every 200ms, then every 100ms", period: 200 * ms, thenPause: 100 * ms, thenPeriod: 100 * ms}
	for _, style := range sized(b, styles, []commitStyle{brief}) {
		played := b.trial(style, floor, plainPoll, middleware, subscriber)
		played.dependencies = 1 // So that each reading is known to be of that group.
		played.length = sized(b, 15*style.thenPeriod, played.length)
		if style.random {
			played.length = 20 * time.Second
		}
		scores, r, err := b.scores(ctx, played)
		if err != nil {
			return err
		}
		for _, w := range bothForms {
			what := style.name + ", " + w.String()
			b.atMost(what, "p50, ms, against the "+plainPoll.String(), scores[w].median(), scores[plainPoll].median())
			if !style.random {
				b.atMost(what, "commits to learn the timer", float64(r.commitsToLearn(w)), 5)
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
func sparse(ctx context.Context, b *testbed) error {
	t := b.trial(byDefault, floor, plainPoll, middleware, subscriber)
	t.name += ", at 5 messages a second"
	t.rate = sized(b, 5.0, 50)
	t.length = sized(b, 20*time.Second, t.length)
	t.period = sized(b, t.period, 100*ms)
	scores, _, err := b.scores(ctx, t)
	if err != nil {
		return err
	}
	for _, w := range bothForms {
		b.note(w.String(), "readings a second", scores[w].readings)
		b.note(w.String(), "readings, × the "+plainPoll.String(), scores[w].readings/scores[plainPoll].readings)
		b.note(w.String(), "p50, × the "+plainPoll.String(), scores[w].median()/scores[plainPoll].median())
	}
	return nil
}

// commitsAfterEach runs each way alone. All would wake for every message, and delay each other by as much as is measured.
func commitsAfterEach(ctx context.Context, b *testbed) error {
	styles := []commitStyle{
		afterEachOne,
		{name: "after each message, Watermill with MaxWaitTime 5ms", watermill: 5 * ms},
		{name: "after each message, Watermill with MaxWaitTime 1ms", watermill: ms},
	}
	for _, style := range sized(b, styles, styles[:1]) {
		produceToHandler := map[way]float64{}
		for _, w := range sized(b, []way{join, floor, middleware, subscriber}, []way{join, subscriber}) {
			played := b.untimed(style, w)
			played.maxReadsPerSecond = raisedLimit
			if w == join { // It has no use for prompt commits.
				played.commitStyle = every(sized(b, time.Second, 100*ms))
				played.name += ", with progress published " + style.name
				played.watermill = style.watermill
			}
			scores, _, err := b.scores(ctx, played)
			if err != nil {
				return err
			}
			s := scores[w]
			what := style.name + ", " + w.String()
			produceToHandler[w] = s.delay(0.5)
			if w == middleware || w == subscriber {
				b.atMost(what, "produce to handler p50, × the join's", produceToHandler[w]/produceToHandler[join], 2)
				b.atMost(what, "readings for each commit", s.readings/s.commits, 3)
			}
		}
	}
	return nil
}
