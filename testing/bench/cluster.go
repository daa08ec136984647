package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/apache"
)

const (
	loopback      time.Duration = 0
	oneRegion                   = 2 * ms
	anotherRegion               = 50 * ms
)

// contender is a way to wait, with the dependencies' style of committing that goes with it.
type contender struct {
	name string
	way
	commitStyle commitStyle
}

var (
	theJoin    = contender{"the join", join, byDefault}
	defaults   = contender{"Headgate", subscriber, promptly}
	whenRaised = contender{"Headgate, raised", subscriber, atOnce}
)

// onACluster has three brokers, three replicas of everything, and every client at the same distance from them.
// A quick run has one broker, which takes the same steps.
func onACluster(ctx context.Context, b *testbed) error {
	trips := []time.Duration{loopback, oneRegion, anotherRegion}
	config := sized(b, forMeasuring(3), apache.Config{Brokers: 1})
	for _, trip := range trips[1:] {
		d := newDistance(trip, sleepExactly)
		defer d.close()
		config.Proxies = append(config.Proxies, d.proxy)
	}
	cluster, err := apache.Start(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = cluster.Close() }()

	sites := map[time.Duration]*testbed{}
	for i, trip := range trips {
		var addrs []string
		for _, b := range cluster.Brokers {
			addrs = append(addrs, slices.Concat([]string{b.Addr}, b.ProxiedAddrs)[i])
		}
		sites[trip], err = b.on(ctx, strings.Join(addrs, ","))
		if err != nil {
			return err
		}
		defer sites[trip].close()
		sites[trip].acksAll = true
	}
	for _, c := range sized(b, []contender{whenRaised, theJoin, whenRaised, theJoin, whenRaised}, nil) {
		// Three JVMs have their busy paths to compile.
		if _, err := sites[loopback].run(ctx, c.trial(trial{length: 10 * time.Second}, 2000)); err != nil {
			return err
		}
	}
	if err := b.roundTrips(ctx, trips, sites); err != nil {
		return err
	}

	rows := [][]string{{"round trip", "messages/s", "way to wait", "produce to handler p50", "over the turns", "p95", "p99", "requests a message", "readings/s", "commits/s"}}
	for _, trip := range sized(b, trips, trips[1:2]) {
		for _, rate := range sized(b, []float64{5, 50, 200, 5000}, []float64{200}) {
			if b.only != nil && !b.only.MatchString(fmt.Sprintf("%dms/%.0f", trip/ms, rate)) {
				continue
			}
			results, err := sites[trip].alternate(ctx, trip, rate)
			if err != nil {
				return err
			}
			for _, r := range results {
				rows = append(rows, append([]string{trip.String(), fmt.Sprint(rate)}, r.cells()...))
			}
			b.judgeRow(trip, rate, results)
		}
	}
	b.table(fmt.Sprintf("Two dependencies, on a cluster of %d (ms; readings and commits are for each dependency)", config.Brokers), rows)
	return nil
}

// roundTrips shows what the proxies add to a request that does nothing.
func (b *testbed) roundTrips(ctx context.Context, trips []time.Duration, sites map[time.Duration]*testbed) error {
	rows := [][]string{{"set", "p50", "p99"}}
	for _, trip := range trips {
		var took []time.Duration
		for range sized(b, 100, 5) {
			began := time.Now()
			if _, err := sites[trip].client.Broker(0).Request(ctx, kmsg.NewPtrApiVersionsRequest()); err != nil {
				return err
			}
			took = append(took, time.Since(began))
		}
		rows = append(rows, []string{trip.String(), figure(millis(quantile(took, 0.5))), figure(millis(quantile(took, 0.99)))})
	}
	b.table("The round trip of an ApiVersions request (ms)", rows)
	return nil
}

func (c contender) trial(t trial, rate float64) trial {
	t.commitStyle = c.commitStyle
	t.ways = []way{c.way}
	t.rate = rate
	t.maxReadsPerSecond = c.commitStyle.maxCommitsPerSecond
	return t
}

// result is a contender's turns in one row.
type result struct {
	contender

	turns []score
}

// alternate gives the contenders their turns, each alone, and another first each time.
func (b *testbed) alternate(ctx context.Context, trip time.Duration, rate float64) ([]*result, error) {
	results := []*result{{contender: theJoin}, {contender: defaults}}
	if rate >= 200 && trip < anotherRegion && !b.quick {
		results = append(results, &result{contender: whenRaised})
	}
	// A consumer takes a few round trips for each partition to start.
	t := trial{warmUp: sized(b, 2*time.Second, 4*time.Second) + 50*trip, length: 3 * time.Second}
	if rate < 50 {
		t.length = 10 * time.Second
	}
	for turn := range sized(b, b.turns, 1) {
		for i := range results {
			r := results[(turn+i)%len(results)]
			played, err := b.run(ctx, r.trial(t, rate))
			if err != nil {
				return nil, err
			}
			s, err := played.score(r.way)
			if err != nil {
				return nil, err
			}
			r.turns = append(r.turns, s)
		}
	}
	return results, nil
}

// each returns a measure of each turn.
func (r *result) each(measure func(score) float64) (values []float64) {
	for _, s := range r.turns {
		values = append(values, measure(s))
	}
	return values
}

// middle returns the median over the turns, so that one stall of the machine doesn't decide.
func (r *result) middle(measure func(score) float64) float64 { return quantile(r.each(measure), 0.5) }

func (r *result) delay(q float64) float64 {
	return r.middle(func(s score) float64 { return s.delay(q) })
}

func (r *result) requests() float64 { return r.middle(func(s score) float64 { return s.requests }) }

func (r *result) cells() []string {
	medians := r.each(func(s score) float64 { return s.delay(0.5) })
	return []string{
		r.name, figure(r.delay(0.5)), figure(slices.Min(medians)) + " to " + figure(slices.Max(medians)), figure(r.delay(0.95)), figure(r.delay(0.99)),
		figure(r.requests()), figure(r.middle(func(s score) float64 { return s.readings })), figure(r.middle(func(s score) float64 { return s.commits })),
	}
}

func (b *testbed) judgeRow(trip time.Duration, rate float64, results []*result) {
	joined := results[0]
	for _, r := range results[1:] {
		what := fmt.Sprintf("%s, %.0f a second, %s", trip, rate, r.name)
		times := func(limit float64) { b.atMost(what, "p50, × the join's", r.delay(0.5)/joined.delay(0.5), limit) }
		over := func(q, limit float64) {
			b.atMost(what, fmt.Sprintf("p%.0f over the join's, ms", 100*q), r.delay(q)-joined.delay(q), limit)
		}
		switch {
		case r.contender == whenRaised:
			times(1.2)
		case trip == anotherRegion:
			times(1.1)
		case rate <= 50:
			times(1.2)
			over(0.95, 4)
		case trip == oneRegion:
			over(0.5, 6)
			over(0.99, 15)
			b.atMost(what, "requests, × the join's", r.requests()/joined.requests(), 1)
		}
	}
}
