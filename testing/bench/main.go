// Command bench measures Headgate beside the other ways to wait for a
// dependency, and prints each measure beside its target.
//
//	go run ./testing/bench -quick
//	go run ./testing/bench -kafka apache -cases compare -plot docs/performance.svg
//
// It fails if a message goes early or a run breaks, but not for a missed target.
// docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type benchCase struct {
	name, about string
	run         func(context.Context, *lab) error
}

var cases = []benchCase{
	{"compare", "every way to wait, side by side", compare},
	{"timer", "commits every 100 ms to 2 s, by one member or three", timers},
	{"slow", "a timer that is slower, or wanders", slowTimers},
	{"irregular", "a new period, a rebalance, random commits", irregular},
	{"prompt", "a commit after each message, against the join", promptCommits},
	{"backlog", "the rate at which a backlog drains", backlog},
	{"burst", "20,000 messages a second, released once a second", bursts},
	{"scale", "10 groups on up to 10,000 partitions", scale},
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
	flags.DurationVar(&o.hold, "hold", 10*time.Minute, "how long the memory case holds")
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
	case o.plot != "" && !slices.ContainsFunc(chosen, func(c benchCase) bool { return c.name == "compare" }):
		return fmt.Errorf("-plot %s: only the compare case draws a plot", o.plot)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := openLab(ctx, *kafka, o, out)
	if err != nil {
		return err
	}
	defer l.close()
	for _, c := range chosen {
		if err := c.run(ctx, l); err != nil {
			return fmt.Errorf("case %s: %w", c.name, err)
		}
		l.conclude(c.name)
	}
	if l.judge {
		_, err = fmt.Fprintf(out, "\nTargets missed: %d\n", l.missed)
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
