// Command kafka runs Apache Kafka on loopback. It needs Java 17 or later, and
// Maven the first time.
//
//	go run ./testing/kafka [-brokers 1|3] [-port N]
//
// prints the brokers' addresses and runs until it is interrupted.
//
//	go run ./testing/kafka [flags] -- go test ./...
//
// runs a command with those addresses in HEADGATE_TEST_BROKERS, and exits with
// its code. Either way, Kafka is stopped and its data removed at the end.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/headgate/headgate/testing/support/apache"
)

const stopTimeout = 30 * time.Second

func main() {
	var config apache.Config
	flag.IntVar(&config.Brokers, "brokers", 1, "number of brokers: 1 or 3")
	flag.IntVar(&config.Port, "port", 0, "port of the first broker; the others follow it (default: free ports)")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: kafka [-brokers 1|3] [-port N] [-- command [arguments]]")
		flag.PrintDefaults()
	}
	flag.Parse()

	code, err := run(config, flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "kafka:", err)
		code = max(code, 1)
	}
	os.Exit(code)
}

func run(config apache.Config, command []string) (code int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	cluster, err := apache.Start(ctx, config)
	if err != nil {
		return 0, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		err = errors.Join(err, cluster.Stop(ctx), cluster.Close())
	}()

	brokers := strings.Join(cluster.Addrs(), ",")
	if len(command) > 0 {
		return runCommand(ctx, brokers, command)
	}
	fmt.Println(brokers)
	fmt.Fprintln(os.Stderr, "Apache Kafka is ready. Ctrl-C stops it and removes its data.")
	<-ctx.Done()
	return 0, nil
}

// runCommand returns the command's exit code, as a shell would report it.
func runCommand(ctx context.Context, brokers string, command []string) (int, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "HEADGATE_TEST_BROKERS="+brokers)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout

	var exit *exec.ExitError
	if err := cmd.Run(); !errors.As(err, &exit) {
		return 0, err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}
