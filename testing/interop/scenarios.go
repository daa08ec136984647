package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/headgate/headgate/watermark"
)

// scenario is a dependency, and how the gate is told of it.
type scenario struct {
	name string
	// control marks settings known to be unsafe, which must be caught early.
	control bool
	// timed adds payments at a steady rate after the backlog, and reports their delay.
	timed bool
	// late deploys the dependency while the gates hold a backlog. It starts at the
	// newest offset, so each payment that it never reads must be marked unproven.
	late     bool
	services []service
	// then, if set, gives the stage after the first.
	then func(names) watermark.Stage
	// check, if set, runs once every payment has been released.
	check func(context.Context, *trial) error
}

// payments returns how many the scenario has in all.
func (s scenario) payments() int {
	if s.timed {
		return payments + timedPayments
	}
	return payments
}

// The safe settings, which docs/dependencies.md must show as they are here.
var (
	javaClassicAuto   = []string{"group.protocol=classic", "auto.offset.reset=earliest", "auto.commit.interval.ms=100", "max.poll.records=20"}
	javaClassicByHand = []string{"group.protocol=classic", "auto.offset.reset=earliest", "enable.auto.commit=false", "max.poll.records=20"}
	javaNewByHand     = []string{"group.protocol=consumer", "auto.offset.reset=earliest", "enable.auto.commit=false", "max.poll.records=20"}
	librdkafkaSafe    = []string{"auto.offset.reset=earliest", "auto.commit.interval.ms=100", "enable.auto.offset.store=false"}
	librdkafkaByHand  = []string{"auto.offset.reset=earliest", "enable.auto.commit=false", "enable.auto.offset.store=false", "socket.nagle.disable=true"}
	flinkAligned      = []string{"execution.checkpointing.interval=500ms", "execution.checkpointing.unaligned.enabled=false"}
	streamsEOS        = []string{"processing.guarantee=exactly_once_v2", "repartition.purge.interval.ms=100"}
)

// defaultStart returns the settings without the one that starts a new group at the oldest offset.
func defaultStart(settings []string) []string {
	return slices.DeleteFunc(slices.Clone(settings), func(setting string) bool { return strings.HasPrefix(setting, "auto.offset.reset=") })
}

// throwOnce makes the Java consumer's loop throw in the middle of a batch.
const throwOnce = "-DthrowAt=110"

// The unsafe settings.
var (
	javaNewAuto       = []string{"group.protocol=consumer", "auto.offset.reset=earliest", "auto.commit.interval.ms=100", "max.poll.records=20"}
	librdkafkaDefault = []string{"auto.offset.reset=earliest", "auto.commit.interval.ms=100"}
	flinkUnaligned    = []string{"execution.checkpointing.interval=500ms", "execution.checkpointing.unaligned.enabled=true"}
)

// scenarios has the slowest first, so that the others run beside them.
var scenarios = []scenario{
	{
		name:     "flink-sink-then",
		services: []service{flinkStage(flinkAligned), librdkafkaReader(librdkafkaSafe)},
		then:     func(n names) watermark.Stage { return watermark.Stage{Topic: n.derived, Group: n.reader} },
	},
	{name: "flink-sink-no-then", control: true, services: []service{flinkStage(flinkAligned), librdkafkaReader(librdkafkaSafe)}},
	{name: "java-default-start", late: true, services: []service{javaConsumer(defaultStart(javaClassicAuto))}},
	{name: "librdkafka-default-start", late: true, services: []service{librdkafkaConsumer(defaultStart(librdkafkaSafe))}},
	{name: "flink-aligned", services: []service{flinkJob(flinkAligned)}},
	{name: "flink-unaligned", control: true, services: []service{flinkJob(flinkUnaligned)}},
	{
		name:     "streams-then",
		services: []service{streamsApp(streamsEOS)},
		then:     func(n names) watermark.Stage { return watermark.Stage{Topic: n.repartition(), Group: n.group} },
		check:    wasPurged,
	},
	{name: "streams-no-then", control: true, services: []service{streamsApp(streamsEOS)}},
	{name: "java-classic-commit-async", timed: true, services: []service{javaConsumer(javaClassicByHand, "-Dcommit=async", throwOnce)}, check: threw},
	{name: "java-consumer-commit-async", timed: true, services: []service{javaConsumer(javaNewByHand, "-Dcommit=async", throwOnce)}, check: threw},
	{name: "java-classic-commit-sync", services: []service{javaConsumer(javaClassicByHand, "-Dcommit=sync", throwOnce)}, check: threw},
	{name: "java-consumer-commit-sync", services: []service{javaConsumer(javaNewByHand, "-Dcommit=sync", throwOnce)}, check: threw},
	{name: "java-classic-auto-commit", services: []service{javaConsumer(javaClassicAuto)}},
	{name: "java-classic-close-commits", control: true, services: []service{javaConsumer(javaClassicAuto, throwOnce)}, check: skippedWork},
	{name: "java-classic-finally-commits", control: true, services: []service{javaConsumer(javaClassicByHand, "-Dcommit=finally", throwOnce)}, check: skippedWork},
	{name: "java-classic-worker-thread", control: true, services: []service{javaConsumer(javaClassicAuto, "-Dworker=true")}},
	{name: "java-consumer-auto-commit", control: true, services: []service{javaConsumer(javaNewAuto)}},
	{name: "franz-go-commit-async", timed: true, services: []service{franzConsumer}},
	{name: "librdkafka-commit-async", timed: true, services: []service{librdkafkaConsumer(librdkafkaByHand)}},
	{name: "librdkafka-store-after", services: []service{librdkafkaConsumer(librdkafkaSafe)}},
	{name: "librdkafka-auto-store", control: true, services: []service{librdkafkaConsumer(librdkafkaDefault)}},
	{name: "watermill-prompt", timed: true, services: []service{watermillService(commitPromptly)}},
	{name: "watermill-timer", timed: true, services: []service{watermillService(commitOnTimer)}},
	{name: "watermill-commit-each", services: []service{watermillService(commitEach)}},
	{name: "watermill-instant-ack", control: true, services: []service{watermillService(commitPromptly, middleware.InstantAck)}},
}

// shortForm chooses the scenarios that need no JVM, and four that do.
var shortForm = []string{
	"flink-aligned", "streams-then", "java-default-start", "java-consumer-commit-async", "franz-go", "librdkafka", "watermill",
}

// choose returns the scenarios whose names begin with one of the prefixes, or
// all of them if there is none.
func choose(prefixes []string) ([]scenario, error) {
	if len(prefixes) == 0 {
		return scenarios, nil
	}
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(scenarios, func(s scenario) bool { return strings.HasPrefix(s.name, prefix) }) {
			return nil, fmt.Errorf("no scenario begins with %q: -h lists them", prefix)
		}
	}
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s.name, prefix) })
	}), nil
}
