package main

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/watermark"
)

// patience is how long a worker may take over messages that are free to pass.
const patience = time.Minute

// worker is a Watermill service with an empty handler, behind one way to wait.
// It closes nothing, since its process ends with its job.
type worker struct {
	job

	waiting, consuming tap
	committed          []chan struct{} // For each dependency; only the floor is told.
	until              chan []int
	finished           chan struct{}

	mu sync.Mutex
	outcome
}

// work does an encoded job, and writes its outcome to standard output.
func work(encoded string) error {
	w := &worker{until: make(chan []int, 1), finished: make(chan struct{})}
	if err := json.Unmarshal([]byte(encoded), &w.job); err != nil {
		return fmt.Errorf("%s: %w", jobVariable, err)
	}
	if w.Profile != "" {
		file, err := os.Create(w.Profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	w.Handled = make(stamps, w.Partitions)
	w.Held = make(stamps, w.Partitions)
	for range w.Groups {
		w.committed = append(w.committed, make(chan struct{}, 1))
	}

	loops, ctx := errgroup.WithContext(context.Background())
	loops.Go(w.listen)
	if w.Drain > 0 {
		loops.Go(func() error {
			time.Sleep(patience)
			return fmt.Errorf("the backlog wasn't drained within %s", patience)
		})
	} else {
		heap := liveHeap()
		loops.Go(func() error {
			w.measure(ctx, heap)
			return w.catchUp(ctx)
		})
	}
	start := w.consume
	if w.Way.Kind == trackerKind {
		start = w.track
	}
	if err := start(ctx, loops); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-w.finished:
	}

	if w.LastCommit {
		time.Sleep(time.Second)
	}

	w.mu.Lock() // For good: what is handled from now on doesn't count.
	w.Waiting, _ = w.waiting.seen()
	w.Consuming, _ = w.consuming.seen()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	w.Resident = int64(memory.Sys - memory.HeapReleased)
	return gob.NewEncoder(os.Stdout).Encode(w.outcome)
}

func (w *worker) listen() error {
	for in := json.NewDecoder(os.Stdin); ; {
		var n news
		if err := in.Decode(&n); err != nil {
			return fmt.Errorf("the benchmark has gone: %w", err)
		}
		if n.Until != nil {
			w.until <- n.Until
		} else {
			ring(w.committed[n.Committed])
		}
	}
}

func (w *worker) measure(ctx context.Context, heapAtStart int64) {
	sleepUntil(ctx, w.Measured.From)
	before := cpuTime()
	for i := range w.Samples {
		sleepUntil(ctx, w.Measured.From.Add(w.Measured.To.Sub(w.Measured.From)*time.Duration(i+1)/time.Duration(w.Samples)))
		w.Heap = append(w.Heap, liveHeap()-heapAtStart)
	}
	sleepUntil(ctx, w.Measured.To)
	w.CPU = cpuTime() - before
}

// catchUp finishes the job once every message that counts has been handled, however late.
func (w *worker) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for p, until := range <-w.until {
		for w.handled(p) < until {
			if !sleepUntil(ctx, time.Now().Add(10*time.Millisecond)) {
				return fmt.Errorf("offset %d of partition %d was committed, but not handled within %s", w.handled(p), p, patience)
			}
		}
	}
	close(w.finished)
	return nil
}

func (w *worker) handled(partition int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.Handled[partition])
}

func (w *worker) newTracker() (*watermark.Tracker, error) {
	return watermark.NewTracker(watermark.Config{
		Brokers: w.Brokers, OverwriteSaramaConfig: w.waiting.on(sarama.NewConfig()), MaxReadsPerSecond: w.MaxReadsPerSecond,
	}, nil)
}

// track keeps one message waiting on each of the job's partitions, and on each of the crowd's.
func (w *worker) track(ctx context.Context, loops *errgroup.Group) error {
	tracker, err := w.newTracker()
	if err != nil {
		return err
	}
	stopped := dependenciesOn(w.Crowd.Topic, w.Crowd.Groups)
	for p := range int32(w.Crowd.Partitions) {
		loops.Go(func() error {
			err := tracker.Wait(ctx, watermark.Position{Topic: w.Crowd.Topic, Partition: p}, stopped...)
			return cmp.Or(err, fmt.Errorf("partition %d was released, though its groups have stopped", p))
		})
	}
	dependencies := dependenciesOn(w.Topic, w.Groups)
	for p := range int32(w.Partitions) {
		loops.Go(func() error {
			for at := (watermark.Position{Topic: w.Topic, Partition: p}); ; at.Offset++ {
				if err := tracker.Wait(ctx, at, dependencies...); err != nil {
					return err
				}
				w.note(w.Handled, p, at.Offset, time.Now().UnixNano())
			}
		})
	}
	return nil
}

func dependenciesOn(topic string, groups []string) (dependencies []watermark.Dependency) {
	for _, group := range groups {
		dependencies = append(dependencies, watermark.Dependency{Topic: topic, Group: group})
	}
	return dependencies
}

func (w *worker) note(s stamps, partition int32, offset, value int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.set(partition, offset, value)
}

// consume runs a router with the job's way to wait.
func (w *worker) consume(ctx context.Context, loops *errgroup.Group) error {
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	config, err := w.ownConfig()
	if err != nil {
		return err
	}
	source, err := w.subscribe(ctx, loops, router, config)
	if err != nil {
		return err
	}
	router.AddConsumerHandler("empty", w.Topic, source, w.handler())
	loops.Go(func() error { return router.Run(ctx) })
	return nil
}

// ownConfig returns the config of the worker's subscriber, before any gate is attached.
func (w *worker) ownConfig() (kafka.SubscriberConfig, error) {
	config := subscriberConfig(w.Brokers, cmp.Or(w.Own, unique("gated")), w.consuming.on(consumerConfig()))
	if w.FetchBytes > 0 {
		config.OverwriteSaramaConfig.Consumer.Fetch.Default = w.FetchBytes
	}
	if !w.Way.Prompt {
		return config, nil
	}
	config, err := promptcommit.Wrap(config, promptcommit.Config{}, nil)
	if w.Way.Unspaced {
		config.Tracer = backlogHidingTracer{config.Tracer}
	}
	return config, err
}

// subscribe returns the way's subscriber, and adds its middleware to the router if it has any.
func (w *worker) subscribe(ctx context.Context, loops *errgroup.Group, router *message.Router, config kafka.SubscriberConfig) (message.Subscriber, error) {
	switch w.Way.Kind {
	case ungatedKind:
	case middlewareKind, subscriberKind:
		gate, err := w.newGate()
		if err != nil {
			return nil, err
		}
		if w.Way.Kind == subscriberKind {
			return gate.NewSubscriber(config, nil)
		}
		if err := gate.Attach(&config); err != nil {
			return nil, err
		}
		router.AddMiddleware(gate.Middleware)
	default:
		wait, err := w.rival(ctx, loops)
		if err != nil {
			return nil, err
		}
		router.AddMiddleware(wait)
	}
	return kafka.NewSubscriber(config, nil)
}

func (w *worker) newGate() (*headgate.Gate, error) {
	tracker, err := w.newTracker()
	if err != nil {
		return nil, err
	}
	return headgate.New(headgate.Config{Tracker: tracker, Groups: w.Groups, OnHoldEnd: func(_ context.Context, h headgate.Hold) {
		w.note(w.Held, h.Position.Partition, h.Position.Offset, int64(h.Duration))
	}}, nil)
}

func (w *worker) handler() message.NoPublishHandlerFunc {
	if w.Drain == 0 {
		return func(msg *message.Message) error {
			partition, offset := position(msg)
			w.note(w.Handled, partition, offset, time.Now().UnixNano())
			return nil
		}
	}
	var handled atomic.Int64
	return func(*message.Message) error {
		if n := handled.Add(1); n == 1 || n == w.Drain {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.CPU = cpuTime() - w.CPU
			if n == 1 {
				w.Drained.From = time.Now()
			} else {
				w.Drained.To = time.Now()
				close(w.finished)
			}
		}
		return nil
	}
}

func consumerConfig() *sarama.Config {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	return config
}

func subscriberConfig(brokers []string, group string, config *sarama.Config) kafka.SubscriberConfig {
	return kafka.SubscriberConfig{Brokers: brokers, ConsumerGroup: group, OverwriteSaramaConfig: config, Unmarshaler: kafka.DefaultMarshaler{}}
}

func position(msg *message.Message) (partition int32, offset int64) {
	partition, _ = kafka.MessagePartitionFromCtx(msg.Context())
	offset, _ = kafka.MessagePartitionOffsetFromCtx(msg.Context())
	return partition, offset
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveHeap() int64 {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}
