package harness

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

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// Main runs the example's command on the services, and exits.
func Main(newSystem NewSystem) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A later Ctrl-C doesn't wait for the clean-up. That begins after a second, since timeout(1) signals twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	terminal := term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb"
	os.Exit(Command(ctx, newSystem, os.Args[1:], os.Stdout, os.Stderr, terminal))
}

// Command is Main with its surroundings given. Terminal says whether stdout can be redrawn.
func Command(ctx context.Context, newSystem NewSystem, args []string, stdout, stderr io.Writer, terminal bool) (exitCode int) {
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

	ended, err := run(ctx, o, newSystem, &display{out: stdout, live: terminal && !o.log}, logger)
	if ended == nil && ctx.Err() != nil {
		if err != nil {
			printf(stderr, "%v\n", err)
		}
		printf(stderr, "Interrupted.\n")
		return exitInterrupted
	}
	if ended != nil {
		err = errors.Join(ended.report(stdout), err)
	}
	if err != nil {
		printf(stderr, "%v\n", err)
		return exitFailed
	}
	printf(stdout, "%s", ended.conclusion())
	return exitOK
}

// A scenario is the story or the drill.
type scenario interface {
	gates() []*headgate.Gate
	play(ctx context.Context) (ended bool, err error)
	// report prints the results of one that has ended, and fails if they are wrong.
	report(out io.Writer) error
	conclusion() string
	close() error
}

func newScenario(o options, s *services, d *display) (scenario, error) {
	if o.drill {
		return newDrill(o, s, d.out)
	}
	return newStory(o, s, d)
}

// run sets the system up, plays a scenario and clears up. It returns the scenario
// only if that reached its end.
func run(ctx context.Context, o options, newSystem NewSystem, d *display, logger watermill.LoggerAdapter) (ended scenario, err error) {
	var kafka *headgatetest.Cluster
	var suffix string
	where := "an embedded Kafka"
	if len(o.brokers) == 0 {
		kafka, err = headgatetest.Start()
	} else {
		kafka, err = headgatetest.Connect(o.brokers...)
		suffix = uniqueSuffix()
		where = strings.Join(o.brokers, ",")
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
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: c.brokers}, logger)
	if err != nil {
		return nil, err
	}
	defer closing(tracker.Close)
	s := newServices(o, c, publisher, tracker, newSystem)
	defer s.close()
	chosen, err := newScenario(o, s, d)
	if err != nil {
		return nil, err
	}
	defer closing(chosen.close)

	printf(d.out, "%d payments with %d planted crimes, on %s\n", len(s.stream.payments), len(s.stream.cases), where)
	if o.listen != "" {
		server, err := serve(o.listen, s.paymentsAPI(), chosen.gates()...)
		if err != nil {
			return nil, err
		}
		defer closing(server.Close)
		printf(d.out, "Status at http://%s/ and metrics at /metrics. POST a payment to /payments.\n", server.Addr)
	}
	printf(d.out, "\n")

	done, err := chosen.play(ctx)
	switch {
	case done:
		return chosen, err
	case ctx.Err() != nil:
		return nil, nil // An interrupt is no error, but a failure to clear up will be.
	default:
		return nil, err
	}
}
