package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	onIdleMachine = "on an idle machine"
	amidTraffic   = "amid the same traffic"
)

// drain is the median of some rounds over one backlog.
type drain struct {
	rate  float64 // Messages a second.
	ratio float64 // To the ungated rate of the same round.
	cpu   float64 // Microseconds for each message.
}

// drains has no gate and the given ways take turns over a backlog that two dependencies have committed.
func (b *testbed) drains(ctx context.Context, where string, rounds int, gated ...way) (map[way]drain, error) {
	const partitions = 12
	each := sized(b, 10_000, 2_000)
	topic, remove, err := b.backlog(ctx, partitions, each, payloadBytes)
	if err != nil {
		return nil, err
	}
	defer remove()
	groups, err := stoppedAt(ctx, b.admin, 2, topic, partitions, each)
	if err != nil {
		return nil, err
	}

	ways := append([]way{ungated}, gated...)
	messages := float64(partitions * each)
	rates := map[way][]float64{}
	cpus := map[way][]float64{}
	for round := range rounds {
		for i := range ways {
			w := ways[(i+round)%len(ways)]
			// A group that is behind, not a new one, whose first commit the subscriber would wait for.
			own, err := stoppedAt(ctx, b.admin, 1, topic, partitions, 0)
			if err != nil {
				return nil, err
			}
			o, err := b.do(ctx, job{Way: w, Topic: topic, Partitions: partitions, Groups: groups, Own: own[0], Drain: int64(messages)})
			if err != nil {
				return nil, err
			}
			rates[w] = append(rates[w], o.Drained.perSecond(partitions*each))
			cpus[w] = append(cpus[w], o.CPU.Seconds()*1e6/messages)
		}
	}
	drains := map[way]drain{}
	rows := [][]string{{"way to wait", "messages/s", "× no gate", "95% from", "to", "CPU µs a message"}}
	for _, w := range ways {
		var ratios []float64
		for round, rate := range rates[w] {
			ratios = append(ratios, rate/rates[ungated][round])
		}
		d := drain{quantile(rates[w], 0.5), quantile(ratios, 0.5), quantile(cpus[w], 0.5)}
		drains[w] = d
		low, high := medianInterval(ratios)
		rows = append(rows, []string{w.String(), figure(d.rate), figure(d.ratio), figure(low), figure(high), figure(d.cpu)})
	}
	b.table(fmt.Sprintf("A backlog of %.0f messages, %s (medians of %d rounds)", messages, where, rounds), rows)
	return drains, nil
}

func backlog(ctx context.Context, b *testbed) error {
	drains, err := b.drains(ctx, onIdleMachine, sized(b, b.rounds, 1), middleware, subscriber, ungatedPrompt, ungatedUnspaced)
	if err != nil {
		return err
	}
	b.atLeast(middleware.String(), "rate, × no gate", drains[middleware].ratio, 0.97)
	b.atLeast(subscriber.String(), "rate, × no gate", drains[subscriber].ratio, 0.97)
	b.atLeast("a dependency with prompt commits", "rate, × Watermill's default", drains[ungatedPrompt].ratio, 0.97)
	b.note("the same, with no spacing", "rate, × Watermill's default", drains[ungatedUnspaced].ratio)
	return nil
}

// bursts has the subscriber release a second's worth of heavy traffic at each commit.
func bursts(ctx context.Context, b *testbed) error {
	t := b.trial(every(sized(b, time.Second, 100*ms)), subscriber)
	t.rate = sized(b, 20_000.0, 2_000)
	t.dependencies = 1
	what := fmt.Sprintf("%.0f messages a second, commits %s", t.rate, t.name)
	idle, err := b.drains(ctx, onIdleMachine, sized(b, 9, 1))
	if err != nil {
		return err
	}
	busy, err := b.drainAmid(ctx, t, sized(b, 9, 1))
	if err != nil {
		return err
	}
	_, r, err := b.scores(ctx, t)
	if err != nil {
		return err
	}
	batches := map[time.Time][]int64{}
	for _, m := range r.passages() {
		batches[m.at] = append(batches[m.at], r.handledAt(subscriber, m).UnixNano())
	}
	var each []float64 // Seconds for each message.
	for _, times := range batches {
		took := time.Duration(slices.Max(times) - slices.Min(times))
		each = append(each, took.Seconds()/float64(len(times)))
	}
	b.atMost(what, "time to drain a batch, × no gate "+onIdleMachine, quantile(each, 0.5)*idle[ungated].rate, 1.3)
	b.atMost(what, "time to drain a batch, × no gate "+amidTraffic, quantile(each, 0.5)*busy.rate, 1.3)

	// No dependency can be past a message before it is produced. The nearest
	// to a partition that isn't held is one that is committed after each message.
	t.name += ", but partition 0 after each message"
	t.promptPartition = true
	t.maxReadsPerSecond = raisedLimit
	p99 := map[way]float64{}
	rows := [][]string{{"way to wait", "produce to handler p50", "p99", "less the time held, p50", "p99"}}
	for _, w := range []way{ungated, subscriber} {
		t.ways = []way{w}
		r, err = b.run(ctx, t)
		if err != nil {
			return err
		}
		if _, err := r.score(w); err != nil {
			return err
		}
		whole, unheld := r.firstPartition(w)
		if len(whole) == 0 {
			return fmt.Errorf("%s: partition 0 had no commit while it was measured", w)
		}
		p99[w] = quantile(unheld, 0.99)
		rows = append(rows, []string{
			w.String(), figure(quantile(whole, 0.5)), figure(quantile(whole, 0.99)), figure(quantile(unheld, 0.5)), figure(quantile(unheld, 0.99)),
		})
	}
	b.table("Partition 0, with commits "+t.name+" (ms)", rows)
	b.atMost(what, "p99 of a partition that isn't held, × no gate", p99[subscriber]/p99[ungated], 2)
	return nil
}

// drainAmid drains a backlog with no gate, while the trial's producer and dependencies share the machine.
func (b *testbed) drainAmid(ctx context.Context, t trial, rounds int) (drain, error) {
	t.ways = nil
	t.length = time.Hour
	flowing, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		_, err := b.run(flowing, t)
		ended <- err
	}()
	drains, err := b.drains(ctx, amidTraffic, rounds)
	stop()
	if traffic := <-ended; !errors.Is(traffic, context.Canceled) {
		err = errors.Join(err, traffic)
	}
	return drains[ungated], err
}

// firstPartition returns partition 0's delays from produce to handler, whole and
// without the time for which the gate held that message or one ahead of it.
func (r *record) firstPartition(w way) (whole, unheld []float64) {
	o := r.outcomes[w]
	for _, m := range r.passages() {
		if m.partition != 0 {
			break
		}
		delay := r.handledAt(w, m).Sub(m.produced)
		whole = append(whole, millis(delay))
		for ahead := m.offset; ahead >= 0 && o.Handled.get(0, ahead) > m.produced.UnixNano(); ahead-- {
			delay -= time.Duration(min(o.Held.get(0, ahead), o.Handled.get(0, ahead)-m.produced.UnixNano()))
		}
		unheld = append(unheld, millis(delay))
	}
	return whole, unheld
}
