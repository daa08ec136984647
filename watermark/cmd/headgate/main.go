// Command headgate checks dependencies before a deploy, shows how they stand, waits
// until they have caught up, and waives one for a fleet. Run it with --help for examples.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// main catches no signal: there is nothing to undo, so Ctrl-C ends the process at once.
func main() {
	os.Exit(run(newRootCommand(&options{})))
}

// run executes the command line, and returns the exit code.
func run(root *cobra.Command) int {
	err := root.Execute()
	switch {
	case err == nil:
		return 0
	case errors.Is(err, output.ErrNo):
		return 1
	}
	root.PrintErrln("headgate:", output.Printable(output.Short(err.Error())))
	return 2
}

// options are the flags that every subcommand takes.
type options struct {
	connection kafka.Flags
	json       bool
}

func newRootCommand(o *options) *cobra.Command {
	root := &cobra.Command{
		Use:   "headgate",
		Short: "Check, show, wait for and waive the consumer groups that a service depends on",
		Long: `Check, show, wait for and waive the consumer groups that a service depends on.
It creates no topic, and joins no group. Only waive and enforce write.

DEPENDENCIES are separated by commas:
  payments:graph                        group graph, on topic payments
  payments:extractor then edges:graph   and then the group that reads its output
  enriched from payments:graph          a group on the topic that ours is made from

HEADGATE_BOOTSTRAP_SERVER, HEADGATE_COMMAND_CONFIG and HEADGATE_WAIVER_TOPIC
stand in for their flags.

Bad usage, a bad config and an unreachable cluster exit with 2.`,
		Example: `  headgate check -b localhost:9092 payments:graph, payments:aggregates
  headgate status -b localhost:9092 payments:graph --group detector
  headgate wait --command-config client.properties payments:graph --timeout 5m
  headgate waive -b localhost:9092 --waiver-topic waivers --gate aml --group graph --for 30m --reason "INC-204"`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		Args:              cobra.ArbitraryArgs,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			timeout := o.connection.RequestTimeout
			inRange := timeout >= kafka.LeastRequestTimeout && timeout <= time.Hour
			if command.Flags().Changed("request-timeout") && !inRange {
				return usageError(command, fmt.Errorf("--request-timeout must be from %s to 1h", kafka.LeastRequestTimeout))
			}
			return takeEnvironment(command.Flags())
		},
		RunE: func(root *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(root, fmt.Errorf("unknown command %q", args[0]))
			}
			root.PrintErr(root.UsageString(), "\n")
			return errors.New("no command given")
		},
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
			// Its own text has the whole argument, such as kcat's -Xsasl.password=...
			err = fmt.Errorf("unknown flag: -%s", unknown.GetSpecifiedName())
		}
		return usageError(command, err)
	})

	flags := root.PersistentFlags()
	flags.StringArrayVarP(&o.connection.BootstrapServers, "bootstrap-server", "b", nil, "brokers, as a `LIST` of host:port (default: the config's bootstrap.servers)")
	flags.StringVar(&o.connection.CommandConfig, "command-config", "", "properties `FILE` for kcat, librdkafka or the Java tools")
	flags.DurationVar(&o.connection.RequestTimeout, "request-timeout", 0,
		"give up a request after this `DURATION`, and a step after twice that (default: the config's request.timeout.ms, or 4s)")
	flags.BoolVar(&o.json, "json", false, "print one JSON object, for scripts")
	root.AddCommand(newCheckCommand(o), newStatusCommand(o), newWaitCommand(o))
	root.AddCommand(newWaiveCommand(o), newEnforceCommand(o), newWaiversCommand(o))
	return root
}

// variables has, by flag, the environment variable that stands in for it.
var variables = map[string]string{
	"bootstrap-server": "HEADGATE_BOOTSTRAP_SERVER",
	"command-config":   "HEADGATE_COMMAND_CONFIG",
	waiverTopicFlag:    "HEADGATE_WAIVER_TOPIC",
}

// takeEnvironment sets each flag that a variable stands in for, unless it was given.
func takeEnvironment(flags *pflag.FlagSet) error {
	for name, variable := range variables {
		value := strings.TrimSpace(os.Getenv(variable))
		leftOut := flags.Lookup(name) != nil && !flags.Changed(name)
		if value == "" || !leftOut {
			continue
		}
		if err := flags.Set(name, value); err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
	}
	return nil
}

func usageError(command *cobra.Command, err error) error {
	return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
}

// validTopics checks the values of the flags that name a topic, where they are set.
func validTopics(command *cobra.Command, flags ...string) error {
	for _, name := range flags {
		flag := command.Flag(name)
		topic := flag.Value.String()
		err := watermark.Dependency{Topic: topic, Group: "any"}.Validate()
		if flag.Changed && err != nil {
			return usageError(command, fmt.Errorf("--%s: no topic can be named %q", name, topic))
		}
	}
	return nil
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return "(unknown)"
}

// question is a subcommand's work on a cluster. With output.ErrNo, it returns a report too.
type question func(context.Context, *kafka.Connection, []watermark.Dependency) (output.Report, error)

// answer runs a subcommand whose arguments are dependencies.
func (o *options) answer(ask question) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		dependencies, err := parseDependencies(args)
		if err != nil {
			return usageError(command, err)
		}
		c, err := kafka.Connect(o.connection)
		if err != nil {
			return err
		}
		defer c.Close()
		r, err := ask(command.Context(), c, dependencies)
		if err != nil && !errors.Is(err, output.ErrNo) {
			return err
		}
		return cmp.Or(output.Print(command.OutOrStdout(), r, o.json), err)
	}
}

// parseDependencies takes the arguments as one text, so that they need no quotes.
func parseDependencies(args []string) ([]watermark.Dependency, error) {
	dependencies, err := watermark.ParseDependencies(strings.Join(args, " "))
	if err != nil {
		return nil, err
	}
	if count := stages.Count(dependencies); count > stages.Most {
		return nil, fmt.Errorf("the dependencies have %d stages, and the limit is %d", count, stages.Most)
	}
	return dependencies, watermark.WatchConfig{Dependencies: dependencies}.Validate()
}
