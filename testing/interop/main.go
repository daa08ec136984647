// Command interop puts gated Watermill routers behind real Kafka clients: Flink,
// Kafka Streams, the Java consumer, librdkafka, franz-go and Watermill itself.
//
//	go run ./testing/interop [-short] [-parallel N] [scenario or prefix ...]
//
// Each dependency works through a backlog, and at each release the gated handler
// asks the dependency's own store whether it has the record. With safe settings
// nothing may be early or lost. Unsafe settings are the controls, and must be
// caught being early. What a dependency never reads, because it starts at the
// newest offset, must be marked unproven. The exit code is 1 otherwise.
//
// It uses the cluster in HEADGATE_TEST_BROKERS, or else starts Apache Kafka. It
// needs a JDK 17 or later, Maven, a C compiler and librdkafka's headers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/testing/support/apache"
)

func main() {
	// Trials mostly sleep, once their JVM is up, so it takes this many to keep two cores busy.
	parallel := flag.Int("parallel", 8, "how many scenarios run at once; use 1 to measure delays")
	short := flag.Bool("short", false, "stands for "+strings.Join(shortForm, " "))
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: interop [-short] [-parallel N] [scenario or prefix ...]")
		flag.PrintDefaults()
		fmt.Fprintln(os.Stderr, "\nThe scenarios, which all run by default:")
		for _, s := range scenarios {
			fmt.Fprintln(os.Stderr, " ", s.name)
		}
	}
	flag.Parse()
	prefixes := flag.Args()
	if *short {
		prefixes = append(prefixes, shortForm...)
	}
	if err := run(prefixes, *parallel); err != nil {
		fmt.Fprintln(os.Stderr, "interop:", err)
		os.Exit(1)
	}
}

func run(prefixes []string, parallel int) (err error) {
	if parallel < 1 {
		return fmt.Errorf("-parallel must be positive, not %d", parallel)
	}
	chosen, err := choose(prefixes)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	if brokers := os.Getenv("HEADGATE_TEST_BROKERS"); brokers != "" {
		return runOn(ctx, strings.Split(brokers, ","), chosen, parallel)
	}
	cluster, err := apache.Start(ctx, apache.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	return runOn(ctx, cluster.Addrs(), chosen, parallel)
}

func runOn(ctx context.Context, brokers []string, chosen []scenario, parallel int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("no broker answers at %s: %w", strings.Join(brokers, ","), err)
	}
	dir, err := os.MkdirTemp("", "headgate-interop-")
	if err != nil {
		return err
	}
	programs, err := newPrograms(ctx, dir)
	if err != nil {
		return err
	}
	rig := &rig{brokers: brokers, producer: client, admin: kadm.NewClient(client), programs: programs, dir: dir}

	outcomes := make([]outcome, len(chosen))
	var trials errgroup.Group
	trials.SetLimit(parallel)
	for i, s := range chosen {
		trials.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			o := rig.try(ctx, s)
			outcomes[i] = o
			fmt.Fprintf(os.Stderr, "%s: %s (%s)\n", s.name, o.verdict(), o.took.Round(time.Second))
			return ctx.Err()
		})
	}
	if err := trials.Wait(); err != nil {
		return errors.Join(errors.New("interrupted"), os.RemoveAll(dir))
	}

	fmt.Print("\n", table(outcomes))
	var failures []error
	for _, o := range outcomes {
		if err := o.failure(); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", o.scenario.name, err))
		}
	}
	if len(failures) > 0 {
		return fmt.Errorf("%w\nLogs and stores are kept in %s", errors.Join(failures...), dir)
	}
	return os.RemoveAll(dir)
}
