// Command bench measures Headgate beside the other ways to wait for a
// dependency, and prints each measure beside its target, in Markdown.
//
//	go run ./testing/bench -quick
//	go run ./testing/bench -kafka apache -cases compare -plot testing/bench/compare.svg
//
// It fails if a message goes early or a run breaks, but not for a missed target.
// README.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

type benchCase struct {
	name, about string
	run         func(context.Context, *testbed) error
}

var cases = []benchCase{
	{"compare", "every way to wait, side by side", compare},
	{"timer", "commits every 100 ms to 2 s, by one member or three", timers},
	{"slow", "a timer that is slower, or wanders", slowTimers},
	{"irregular", "a new period, a rebalance, random commits", irregular},
	{"prompt", "a commit after each message, against the join", commitsAfterEach},
	{"sparse", "5 messages a second, behind Watermill's default timer", sparse},
	{"join", "prompt commits against the join, at 50 to 5,000 a second", againstTheJoin},
	{"cluster", "prompt commits against the join, on three replicas, near and far", onACluster},
	{"distant", "200 waiting groups, on a broker 50 ms away", distantGroups},
	{"row", "three gated services in a row, against one", inARow},
	{"limit", "prompt commits a second, under load and when idle", commitLimit},
	{"members", "what 100 members' prompt commits cost the coordinator", manyMembers},
	{"backlog", "the rate at which a backlog drains: gated, and with prompt commits", backlog},
	{"behind", "a gated service behind a dependency that drains a backlog", behindABacklog},
	{"burst", "20,000 messages a second, released once a second", bursts},
	{"scale", "10 groups on up to 10,000 partitions", scale},
	{"waiters", "10 waiters on 10,000 partitions, against 10 on 10", fewWaiters},
	{"crowd", "a small dependency, on a tracker that 200 other groups hold", crowded},
	{"catchup", "CatchUp against its bare requests, and with 1,000 callers", catchUp},
	{"memory", "200 partitions held over a deep backlog", memory},
}

func main() {
	var err error
	if encoded := os.Getenv(jobVariable); encoded != "" {
		err = work(encoded)
	} else {
		err = run(os.Args[1:], os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	var o options
	var about strings.Builder
	for _, c := range cases {
		fmt.Fprintf(&about, "\n  %-10s %s", c.name, c.about)
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	kafka := flags.String("kafka", "embedded", "embedded, apache (which needs Java 17), or a running cluster's comma-separated addresses")
	names := flags.String("cases", "", "the comma-separated cases to run (default all):"+about.String())
	flags.BoolVar(&o.quick, "quick", false, "run each case briefly and small, to show that it works; the figures mean nothing")
	flags.DurationVar(&o.hold, "hold", 30*time.Second, "how long the memory case holds")
	flags.IntVar(&o.rounds, "rounds", 25, "how many times each way drains the backlog, in the backlog and behind cases")
	flags.IntVar(&o.turns, "turns", 3, "how many times each way runs in each row of the cluster case")
	flags.Func("rows", "run only the cluster case's rows that match this `regexp`, such as ^2ms/(50|200)$", func(text string) (err error) {
		o.only, err = regexp.Compile(text)
		return err
	})
	flags.StringVar(&o.plot, "plot", "", "write the compare case's plot to this SVG `file`")
	flags.StringVar(&o.profiles, "profiles", "", "write each way's latest CPU profile into this `directory`")
	_ = flags.Parse(args) // It exits on an error.

	chosen, err := choose(*names)
	switch {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: choose cases with -cases", flags.Arg(0))
	case o.hold <= 0:
		return fmt.Errorf("-hold %s: want a positive duration", o.hold)
	case o.rounds <= 0:
		return fmt.Errorf("-rounds %d: want at least 1", o.rounds)
	case o.turns <= 0:
		return fmt.Errorf("-turns %d: want at least 1", o.turns)
	case o.plot != "" && !slices.ContainsFunc(chosen, func(c benchCase) bool { return c.name == "compare" }):
		return fmt.Errorf("-plot %s: only the compare case draws a plot", o.plot)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b, err := openTestbed(ctx, *kafka, o, out)
	if err != nil {
		return err
	}
	defer b.close()
	if o.quick {
		return b.runTogether(ctx, chosen)
	}
	if *kafka == "apache" {
		if err := b.warmUp(ctx); err != nil {
			return fmt.Errorf("warming the broker up: %w", err)
		}
	}
	for _, c := range chosen {
		if err := b.runCase(ctx, c); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(out, "\nTargets missed: %d\n", b.missed)
	return err
}

// warmUp has a new JVM compile its busy paths, which would otherwise count against whichever way ran first.
func (b *testbed) warmUp(ctx context.Context) error {
	_, err := b.run(ctx, trial{commitStyle: atOnce, ways: []way{subscriber}, rate: 5000, maxReadsPerSecond: raisedLimit, length: 15 * time.Second})
	return err
}

func (b *testbed) runCase(ctx context.Context, c benchCase) error {
	began := time.Now()
	b.heading(c.name + ": " + c.about)
	if err := c.run(ctx, b); err != nil {
		return fmt.Errorf("case %s: %w", c.name, err)
	}
	b.conclude(c.name, time.Since(began))
	return nil
}

// runTogether overlaps the cases, which spoils their figures. It prints them in order.
func (b *testbed) runTogether(ctx context.Context, chosen []benchCase) error {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(3)
	printed := make([]strings.Builder, len(chosen))
	for i, c := range chosen {
		own := *b
		own.report = &report{out: &printed[i]}
		running.Go(func() error { return own.runCase(ctx, c) })
	}
	err := running.Wait()
	for i := range printed {
		_, _ = io.WriteString(b.out, printed[i].String())
	}
	return err
}

func choose(list string) (chosen []benchCase, err error) {
	if list == "" {
		return cases, nil
	}
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("no case is named %q: choose from %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, cases[i])
	}
	return chosen, nil
}
