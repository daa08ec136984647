// Command router_example runs a small anti-money-laundering system on Kafka,
// with each detector both gated and ungated, and counts what each one misses
// when a service that it calls falls behind.
//
//	payments ─┬─ extractor ─ edges ─ graph ◀─┐
//	          ├─ aggregates ◀────────────────┤ HTTP
//	          └─ aml and fraud detectors ────┘
//
// The lines to copy are in gates.go.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"golang.org/x/term"

	"github.com/headgate/headgate/testing/headgatetest"
)

const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A later Ctrl-C doesn't wait for the clean-up. Not at once, since timeout(1) signals twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	terminal := term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb"
	os.Exit(command(ctx, os.Args[1:], os.Stdout, os.Stderr, terminal))
}

func command(ctx context.Context, args []string, stdout, stderr io.Writer, terminal bool) (exitCode int) {
	o, err := parseOptions(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return exitOK
	} else if err != nil {
		return exitUsage
	}
	var logger watermill.LoggerAdapter = watermill.NopLogger{}
	if o.log {
		logger = watermill.NewSlogLogger(slog.New(slog.NewTextHandler(stderr, nil)))
	}

	ended, err := run(ctx, o, &display{out: stdout, live: terminal && !o.log}, logger)
	if ended == nil && ctx.Err() != nil {
		if err != nil {
			printf(stderr, "%v\n", err)
		}
		printf(stderr, "Interrupted.\n")
		return exitInterrupted
	}
	if ended != nil {
		scores := ended.scores()
		printScores(stdout, scores)
		printDelays(stdout, ended.probes)
		err = errors.Join(verdict(scores), err)
	}
	if err != nil {
		printf(stderr, "%v\n", err)
		return exitFailed
	}
	printf(stdout, "PASS: no unmarked stale read or missed case behind a gate.\n")
	printf(stdout, "The lines to copy are in router_example/gates.go.\n")
	return exitOK
}

// run sets the system up, plays the story and clears up. It returns the story
// only if that reached its end.
func run(ctx context.Context, o options, d *display, logger watermill.LoggerAdapter) (ended *story, err error) {
	var kafka *headgatetest.Cluster
	suffix, where := "", "an embedded Kafka"
	if len(o.brokers) == 0 {
		kafka, err = headgatetest.Start()
	} else {
		kafka, err = headgatetest.Connect(o.brokers...)
		suffix, where = uniqueSuffix(), strings.Join(o.brokers, ",")
	}
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	closing := func(closer func() error) { err = errors.Join(err, closer()) }

	c, err := openCluster(kafka.Brokers(), newNames(suffix), logger)
	if err != nil {
		return nil, err
	}
	defer closing(c.close)
	publisher, err := c.newPublisher()
	if err != nil {
		return nil, err
	}
	defer closing(publisher.Close)
	gates, err := newGates(c)
	if err != nil {
		return nil, err
	}
	defer closing(gates.tracker.Close)

	s := newStory(o, c, gates, publisher)
	defer s.close()
	printf(d.out, "%d payments with %d planted crimes, on %s\n", len(s.stream.payments), len(s.stream.cases), where)
	if o.listen != "" {
		server, err := gates.serve(o.listen, s.paymentsAPI())
		if err != nil {
			return nil, err
		}
		defer closing(server.Close)
		printf(d.out, "Status at http://%s/ and metrics at /metrics. POST a payment to /payments.\n", server.Addr)
	}
	printf(d.out, "\n")

	d.story = s
	stop := d.show()
	err = s.play(ctx)
	stop()
	switch {
	case s.currentAct() == finished:
		return s, err
	case ctx.Err() != nil:
		return nil, nil // an interrupt is no error, but a failure to clear up will be
	default:
		return nil, err
	}
}
