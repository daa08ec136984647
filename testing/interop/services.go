package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/support/child"
	"github.com/headgate/headgate/testing/support/jvm"
	"github.com/headgate/headgate/watermark"
)

// service runs a dependency, or one stage of it, until ctx ends.
type service func(ctx context.Context, t *trial) error

func javaConsumer(settings []string, jvmFlags ...string) service {
	return func(ctx context.Context, t *trial) error {
		return t.runJava(ctx, t.programs.clients, append(jvmFlags, "PollLoop"), settings)
	}
}

func streamsApp(settings []string) service {
	return func(ctx context.Context, t *trial) error {
		return t.runJava(ctx, t.programs.clients, []string{"StreamsApp"}, settings)
	}
}

func flinkJob(settings []string) service {
	return func(ctx context.Context, t *trial) error {
		return t.runJava(ctx, t.programs.flink, []string{"FlinkJob"}, settings)
	}
}

// flinkStage copies the payments to the derived topic, in transactions.
func flinkStage(settings []string) service {
	return func(ctx context.Context, t *trial) error {
		return t.runJava(ctx, t.programs.flink, []string{"-Doutput=" + t.derived, "FlinkJob"}, settings)
	}
}

func librdkafkaConsumer(settings []string) service {
	return func(ctx context.Context, t *trial) error { return t.runLibrdkafka(ctx, t.group, t.topic, settings) }
}

// librdkafkaReader consumes the derived topic.
func librdkafkaReader(settings []string) service {
	return func(ctx context.Context, t *trial) error { return t.runLibrdkafka(ctx, t.reader, t.derived, settings) }
}

// commits changes how a Watermill subscriber commits.
type commits func(kafka.SubscriberConfig, watermill.LoggerAdapter) (kafka.SubscriberConfig, error)

func commitOnTimer(config kafka.SubscriberConfig, _ watermill.LoggerAdapter) (kafka.SubscriberConfig, error) {
	config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Interval = 100 * time.Millisecond
	return config, nil
}

// commitEach makes watermill-kafka commit after each ack. That commit waits
// behind the consumer's own fetch, hence the short long poll.
func commitEach(config kafka.SubscriberConfig, _ watermill.LoggerAdapter) (kafka.SubscriberConfig, error) {
	config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Enable = false
	config.OverwriteSaramaConfig.Consumer.MaxWaitTime = 5 * time.Millisecond
	return config, nil
}

func commitPromptly(config kafka.SubscriberConfig, logger watermill.LoggerAdapter) (kafka.SubscriberConfig, error) {
	return promptcommit.Wrap(config, promptcommit.Config{}, logger)
}

// watermillService is a Watermill router.
func watermillService(with commits, middleware ...message.HandlerMiddleware) service {
	return func(ctx context.Context, t *trial) error {
		config, err := with(t.subscriberConfig(t.group), t.logger)
		if err != nil {
			return err
		}
		subscriber, err := kafka.NewSubscriber(config, t.logger)
		if err != nil {
			return err
		}
		return t.route(ctx, subscriber, middleware, t.process)
	}
}

// process is the work of a dependency that is written in Go.
func (t *trial) process(p payment) error {
	time.Sleep(p.work)
	return t.store.add(p.id)
}

func (t *trial) subscriberConfig(group string) kafka.SubscriberConfig {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	return kafka.SubscriberConfig{
		Brokers:               t.brokers,
		ConsumerGroup:         group,
		Unmarshaler:           kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: config,
	}
}

// route runs a router on the payments until ctx ends.
func (t *trial) route(ctx context.Context, subscriber message.Subscriber, middleware []message.HandlerMiddleware, handle func(payment) error) error {
	router, err := message.NewRouter(message.RouterConfig{}, t.logger)
	if err != nil {
		return err
	}
	router.AddMiddleware(middleware...)
	router.AddConsumerHandler("payments", t.topic, subscriber, func(msg *message.Message) error {
		p, err := decodePayment(msg.Payload)
		if err != nil {
			return err
		}
		early, _ := headgate.EarlyFromCtx(msg.Context())
		p.unproven = early.Reason == watermark.EarlyUnproven
		return handle(p)
	})
	return router.Run(ctx)
}

// runJava runs a main class, which is the last of args, on the payments.
func (t *trial) runJava(ctx context.Context, build func() (string, error), args, settings []string) error {
	classpath, err := build()
	if err != nil {
		return err
	}
	cmd := jvm.Command(classpath, slices.Concat([]string{"-Djava.io.tmpdir=" + t.dir}, args)...)
	return t.runProcess(ctx, cmd, t.group, t.topic, settings)
}

func (t *trial) runLibrdkafka(ctx context.Context, group, topic string, settings []string) error {
	executable, err := t.programs.librdkafka()
	if err != nil {
		return err
	}
	return t.runProcess(ctx, exec.Command(executable), group, topic, settings)
}

func (t *trial) runProcess(ctx context.Context, cmd *exec.Cmd, group, topic string, settings []string) error {
	cmd.Args = slices.Concat(cmd.Args, []string{strings.Join(t.brokers, ","), group, topic, t.store.path}, settings)
	process, err := child.Start(cmd, t.logPath(group))
	if err != nil {
		return err
	}
	defer process.Kill()
	select {
	case <-process.Exited():
		return fmt.Errorf("the dependency ended: %s", process.Report())
	case <-ctx.Done():
		return nil
	}
}

func (t *trial) logPath(group string) string { return filepath.Join(t.dir, group+".log") }
