// Command chaos runs gated services and their dependencies on three Apache Kafka
// brokers, kills, freezes and restarts all of them under steady traffic, and
// counts the messages that were released early or lost. Dependencies are waived
// now and then, and their APIs die and return: every message must be checked in
// full, and one that goes early must be marked, counted and checked again.
// Retention overtakes two more dependencies, and what they never read must be marked.
//
//	go run ./testing/chaos        # a million messages
//	go run ./testing/chaos -short # 40,000, and the controls
//
// The exit code is 1 unless every count is 0. It needs Java 17 or later, and
// Maven the first time. README.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

type options struct {
	seed     uint64
	messages int
	rate     int
	control  bool
	patience time.Duration
}

// mostMessages is how many payments a run may take while it has yet to meet all that it is meant to test.
func (o options) mostMessages() int { return o.messages + 200_000 }

func (o options) validate() error {
	switch {
	case o.messages < 1 || o.messages > math.MaxInt32:
		return fmt.Errorf("-messages must be from 1 to %d, not %d", math.MaxInt32, o.messages)
	case o.rate < 1:
		return fmt.Errorf("-rate must be positive, not %d", o.rate)
	case o.patience <= 0:
		return fmt.Errorf("-patience must be positive, not %s", o.patience)
	}
	return nil
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "decides the traffic and the faults")
	flag.IntVar(&o.messages, "messages", 1_000_000, "how many payments to produce, at least")
	flag.IntVar(&o.rate, "rate", 10_000, "payments a second, at most")
	flag.BoolVar(&o.control, "control", false, "add three gates that make mistakes, and fail unless all are caught")
	flag.DurationVar(&o.patience, "patience", time.Minute, "how long a group with work to do may do none")
	flag.BoolFunc("short", "stands for -messages 40000 -rate 2000 -control", func(value string) error {
		short, err := strconv.ParseBool(value)
		if short {
			o.messages, o.rate, o.control = 40_000, 2000, true
		}
		return err
	})
	flag.Parse()

	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if encoded := os.Getenv(specVariable); encoded != "" {
		err = runMember(ctx, encoded)
	} else if flag.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q: see -help", flag.Arg(0))
	} else {
		err = supervise(ctx, o)
	}
	release()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func supervise(ctx context.Context, o options) (err error) {
	if err := o.validate(); err != nil {
		return err
	}
	began := time.Now()
	log.SetFlags(log.Ltime)
	log.Printf("seed %d: starting three brokers", o.seed)
	cluster, err := startCluster(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	dir, err := os.MkdirTemp("", "headgate-chaos-")
	if err != nil {
		return err
	}

	log.Print("starting the services")
	c := newChecker(o.mostMessages())
	err = run(ctx, o, cluster, dir, c)
	printTable(os.Stdout, c, o.control)
	if ctx.Err() != nil {
		return errors.Join(errors.New("interrupted, so what was still on its way is counted as lost"), os.RemoveAll(dir))
	}
	if err := errors.Join(err, verdict(c, o.control)); err != nil {
		return fmt.Errorf("seed %d failed: %w\nThe journal and the members' logs are kept in %s", o.seed, err, dir)
	}
	fmt.Printf("Seed %d passed in %s: nothing lost, all checked in full, and nothing early but in %d incidents with waivers, marked and counted.\n",
		o.seed, time.Since(began).Round(time.Second), len(c.waivers.rounds))
	if o.control {
		fmt.Printf("The gate that is off by one was caught %d times, its handler %d times, the markless one %d times, and the careless one in all five ways.\n",
			c.tallies[offByOne].violations[unwaived], c.tallies[offByOne].violations[partial], c.tallies[markless].violations[unmarked])
	}
	return os.RemoveAll(dir)
}
