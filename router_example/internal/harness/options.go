package harness

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const minDuration, maxDuration = 4 * time.Second, 10 * time.Minute

type options struct {
	brokers     []string // There are none for an embedded cluster.
	listen      string
	seed        uint64
	duration    time.Duration
	commitFirst bool
	log         bool
	drill       bool
	noRecheck   bool
}

// parseOptions reads the command line. It prints any mistake, with the usage, to stderr.
func parseOptions(args []string, stderr io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("router_example", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Func("brokers", "use the Kafka cluster at these comma-separated `addresses`, not an embedded one", func(list string) error {
		for broker := range strings.SplitSeq(list, ",") {
			broker = strings.TrimSpace(broker)
			if _, _, err := net.SplitHostPort(broker); err != nil {
				return fmt.Errorf("%q is not host:port", broker)
			}
			o.brokers = append(o.brokers, broker)
		}
		return nil
	})
	flags.StringVar(&o.listen, "listen", "", "serve the status page, /metrics and POST /payments at this `address`, such as 127.0.0.1:8080")
	flags.Uint64Var(&o.seed, "seed", 1, "the seed of the payment stream")
	flags.DurationVar(&o.duration, "duration", 16*time.Second, "how long payments flow")
	flags.BoolVar(&o.commitFirst, "commit-first", false, "make the graph service commit before its work is done, which no gate can survive")
	flags.BoolVar(&o.log, "log", false, "write Watermill's and Headgate's log to stderr")
	flags.BoolVar(&o.drill, "drill", false, "play an outage: the graph service crashes, is waived and returns, and what went early is checked again")
	flags.BoolVar(&o.noRecheck, "no-recheck", false, "with -drill, check nothing again, so that the missed cases stay missed")

	err := flags.Parse(args)
	switch {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.duration < minDuration || o.duration > maxDuration:
		err = fmt.Errorf("-duration must be from %v to %v, not %v", minDuration, maxDuration, o.duration)
	case o.noRecheck && !o.drill:
		err = errors.New("-no-recheck needs -drill")
	default:
		return o, nil
	}
	printf(stderr, "%v\n", err)
	flags.Usage()
	return o, err
}
