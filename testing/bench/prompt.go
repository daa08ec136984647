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
	promptly = commitStyle{name: "promptly", period: time.Second, watermill: defaultMaxWait, prompt: true}
	// atOnce goes with a MaxReadsPerSecond that is raised as far.
	atOnce = commitStyle{
		name: "promptly, with both limits raised", period: time.Second, watermill: defaultMaxWait, prompt: true, maxCommitsPerSecond: raisedLimit,
	}
)

// againstTheJoin runs each way alone, as commitsAfterEach does.
func againstTheJoin(ctx context.Context, b *testbed) error {
	alone := func(style commitStyle, w way, rate float64) (score, error) {
		played := b.untimed(style, w)
		played.name = fmt.Sprintf("%s, at %.0f messages a second", style.name, rate)
		played.rate = rate
		played.maxReadsPerSecond = style.maxCommitsPerSecond
		played.period = sized(b, style.period, 100*ms)
		scores, _, err := b.scores(ctx, played)
		return scores[w], err
	}
	for _, rate := range sized(b, []float64{50, 200, 5000}, []float64{200}) {
		joined, err := alone(byDefault, join, rate)
		if err != nil {
			return err
		}
		b.note(fmt.Sprintf("%.0f a second, %s", rate, join), "requests a message", joined.requests)
		for _, style := range []commitStyle{promptly, atOnce} {
			for _, w := range sized(b, bothForms, []way{subscriber}) {
				s, err := alone(style, w, rate)
				if err != nil {
					return err
				}
				what := fmt.Sprintf("%.0f a second, %s, %s", rate, style.name, w)
				if style == promptly {
					b.atMost(what, "produce to handler p50 over the join's, ms", s.delay(0.5)-joined.delay(0.5), 8)
					b.atMost(what, "p99 over the join's, ms", s.delay(0.99)-joined.delay(0.99), 25)
				} else {
					b.atMost(what, "produce to handler p50, × the join's", s.delay(0.5)/joined.delay(0.5), 1.2)
				}
				b.note(what, "requests a message, × the join's", s.requests/joined.requests)
				b.note(what, "readings for each commit", s.readings/s.commits)
			}
		}
	}
	return nil
}

// inARow puts one gated service behind a dependency, and then three, each behind the one before.
func inARow(ctx context.Context, b *testbed) error {
	var last []score
	for _, services := range []int{1, 3} {
		t := b.untimed(promptly)
		t.name = fmt.Sprintf("%s, before %d gated service(s)", t.name, services)
		t.dependencies = 1
		for place := range services {
			t.ways = append(t.ways, way{Kind: subscriberKind, Prompt: true, Place: place + 1})
		}
		scores, r, err := b.scores(ctx, t)
		if err != nil {
			return err
		}
		for _, m := range r.passages() {
			for i, w := range t.ways[1:] {
				if r.handledAt(w, m).Before(r.handledAt(t.ways[i], m)) {
					return fmt.Errorf("%s handled offset %d of partition %d before %s", w, m.offset, m.partition, t.ways[i])
				}
			}
		}
		last = append(last, scores[t.ways[services-1]])
	}
	b.atMost("three in a row", "produce to handler p50, × one", last[1].delay(0.5)/last[0].delay(0.5), 3.5)
	b.note("three in a row", "p99, × one", last[1].delay(0.99)/last[0].delay(0.99))
	return nil
}

// commitLimit gives one member far more acks than it may commit, and then none.
func commitLimit(ctx context.Context, b *testbed) error {
	t := b.untimed(promptly)
	t.dependencies = 1
	t.rate = sized(b, 5000.0, 1000)
	t.idle = sized(b, 3*time.Second, 200*ms)
	r, err := b.run(ctx, t)
	if err != nil {
		return err
	}
	sent := r.requests[0]
	busy := r.job.Measured
	what := fmt.Sprintf("%.0f messages a second", t.rate)
	b.note(what, "commits a second", busy.perSecond(busy.count(sent, kmsg.OffsetCommit)))
	b.atMost(what, "commits in the busiest second, × the limit", float64(busiestSecond(sent, kmsg.OffsetCommit))/defaultCommitLimit, 1)
	// The first part is left for the last messages' commits.
	idle := window{busy.To.Add(t.idle / 6), busy.To.Add(t.idle)}
	b.atMost("idle", "commits", float64(idle.count(sent, kmsg.OffsetCommit)), 0)
	return nil
}
