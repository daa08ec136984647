package main

import (
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
)

// crashOneIn copies is the last of a process that was told to crash. So it has handled some early messages, and not committed all.
const crashOneIn = 20

// copier is a gate's publisher of copies. It records each one that Kafka acknowledges.
// After SIGUSR2 it kills its process at one of the next: before the write, or between that and the handler.
type copier struct {
	message.Publisher

	group   group
	journal *journal
	crash   chan os.Signal
}

func newCopier(s spec, j *journal, logger watermill.LoggerAdapter) (*copier, error) {
	c := &copier{group: s.Group, journal: j, crash: make(chan os.Signal, 1)}
	signal.Notify(c.crash, syscall.SIGUSR2)

	config := kafka.DefaultSaramaSyncPublisherConfig()
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Timeout = 2 * time.Second
	config.Producer.Retry.Max = 2 // So that some copies fail, and the gate must try again.
	config.Metadata.Retry.Backoff = 250 * time.Millisecond
	config.Net.ReadTimeout = 3 * time.Second
	var err error
	c.Publisher, err = kafka.NewPublisher(kafka.PublisherConfig{Brokers: s.Brokers, Marshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: config}, logger)
	return c, err
}

func (c *copier) Publish(topic string, copies ...*message.Message) error {
	if len(c.crash) == 0 || rand.IntN(crashOneIn) != 0 {
		return c.write(topic, copies)
	}
	if rand.IntN(2) == 0 {
		_ = c.write(topic, copies) // Nobody is left to tell.
	}
	// A gate that didn't wait for its copy would meanwhile call the handler, and commit.
	time.Sleep(300 * time.Millisecond)
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

func (c *copier) write(topic string, copies []*message.Message) error {
	if err := c.Publisher.Publish(topic, copies...); err != nil {
		return err
	}
	for _, msg := range copies {
		c.journal.record(entryFor(copied, c.group, msg.Payload, 0, 0))
	}
	return nil
}
