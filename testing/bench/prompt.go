package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// defaultCommitLimit is promptcommit's MaxCommitsPerSecond.
const defaultCommitLimit = 200

var (
	promptly = habit{name: "promptly", period: time.Second, watermill: defaultMaxWait, prompt: true}
	// atOnce goes with a MaxReadsPerSecond that is raised as far.
	atOnce = habit{
		name: "promptly, with both limits raised", period: time.Second, watermill: defaultMaxWait, prompt: true, maxCommitsPerSecond: raisedLimit,
	}
)

// againstTheJoin runs each way alone, as commitsAfterEach does.
func againstTheJoin(ctx context.Context, l *lab) error {
	alone := func(h habit, w way, rate float64) (score, error) {
		played := l.untimed(h, w)
		played.name = fmt.Sprintf("%s, at %.0f messages a second", h.name, rate)
		played.rate = rate
		played.maxReadsPerSecond = h.maxCommitsPerSecond
		played.period = sized(l, h.period, 100*ms)
		scores, _, err := l.scores(ctx, played)
		return scores[w], err
	}
	for _, rate := range sized(l, []float64{50, 200, 5000}, []float64{200}) {
		joined, err := alone(byDefault, join, rate)
		if err != nil {
			return err
		}
		l.note(fmt.Sprintf("%.0f a second, %s", rate, join), "requests a message", joined.requests)
		for _, h := range []habit{promptly, atOnce} {
			for _, w := range sized(l, bothForms, []way{subscriber}) {
				s, err := alone(h, w, rate)
				if err != nil {
					return err
				}
				what := fmt.Sprintf("%.0f a second, %s, %s", rate, h.name, w)
				if h == promptly {
					l.atMost(what, "produce to handler p50 over the join's, ms", s.delay(0.5)-joined.delay(0.5), 8)
					l.atMost(what, "p99 over the join's, ms", s.delay(0.99)-joined.delay(0.99), 25)
				} else {
					l.atMost(what, "produce to handler p50, × the join's", s.delay(0.5)/joined.delay(0.5), 1.2)
				}
				l.note(what, "requests a message, × the join's", s.requests/joined.requests)
				l.note(what, "readings for each commit", s.readings/s.commits)
			}
		}
	}
	return nil
}

// inARow puts one gated service behind a dependency, and then three, each behind the one before.
func inARow(ctx context.Context, l *lab) error {
	var last []score
	for _, services := range []int{1, 3} {
		h := l.untimed(promptly)
		h.name = fmt.Sprintf("%s, before %d gated service(s)", h.name, services)
		h.dependencies = 1
		for place := range services {
			h.ways = append(h.ways, way{Kind: subscriberKind, Prompt: true, Place: place + 1})
		}
		scores, r, err := l.scores(ctx, h)
		if err != nil {
			return err
		}
		for _, m := range r.passages() {
			for i, w := range h.ways[1:] {
				if r.handledAt(w, m).Before(r.handledAt(h.ways[i], m)) {
					return fmt.Errorf("%s handled offset %d of partition %d before %s", w, m.offset, m.partition, h.ways[i])
				}
			}
		}
		last = append(last, scores[h.ways[services-1]])
	}
	l.atMost("three in a row", "produce to handler p50, × one", last[1].delay(0.5)/last[0].delay(0.5), 3.5)
	l.note("three in a row", "p99, × one", last[1].delay(0.99)/last[0].delay(0.99))
	return nil
}

// commitLimit gives one member far more acks than it may commit, and then none.
func commitLimit(ctx context.Context, l *lab) error {
	h := l.untimed(promptly)
	h.dependencies = 1
	h.rate = sized(l, 5000.0, 1000)
	h.idle = sized(l, 3*time.Second, 200*ms)
	r, err := l.run(ctx, h)
	if err != nil {
		return err
	}
	sent := r.requests[0]
	busy := r.job.Measured
	what := fmt.Sprintf("%.0f messages a second", h.rate)
	l.note(what, "commits a second", busy.perSecond(busy.count(sent, kmsg.OffsetCommit)))
	l.atMost(what, "commits in the busiest second, × the limit", float64(busiestSecond(sent, kmsg.OffsetCommit))/defaultCommitLimit, 1)
	// The first part is left for the last messages' commits.
	idle := window{busy.To.Add(h.idle / 6), busy.To.Add(h.idle)}
	l.atMost("idle", "commits", float64(idle.count(sent, kmsg.OffsetCommit)), 0)
	return nil
}
