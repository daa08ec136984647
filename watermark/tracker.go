package watermark

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/cluster"
	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
	"github.com/headgate/headgate/watermark/textlog"
)

var (
	// ErrHeld matches every error that means: the message was not released.
	ErrHeld = errors.New("message not released")

	// ErrClosed matches the errors that are due to a closed tracker, watch or gate.
	ErrClosed = errors.New("the gate or the tracker is closed")
)

// Tracker takes readings of consumer groups' committed offsets, for every gate
// in a process. It joins no group, and writes or creates nothing. It reads a
// group for as long as something depends on it. It is safe for concurrent use.
type Tracker struct {
	config     Config
	client     *cluster.Client
	logger     watermill.LoggerAdapter
	ctx        context.Context // Ends at Close.
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	// events rises, under mu, before anything that could lower a watermark. It ends each cursor's verdict.
	events atomic.Uint64

	// mu guards what follows, and all that changes in a Watch. It is never held
	// over a request, a log line or a callback. Take it with lock.
	mu       sync.Mutex
	core     *core.Machine
	now      time.Time // The latest that the core was told.
	timer    *time.Timer
	timerAt  time.Time
	watches  map[*Watch]bool
	shared   sharedWatches
	waiters  map[*core.Message]chan struct{}
	replaced map[string]chan struct{} // By topic.

	withoutID     string // The latest topic for which Kafka gave no ID.
	saidWithoutID bool

	waivers   *waiver.Follower // Nil if there is none.
	waiverLog waiverLog
}

// NewTracker connects to the cluster, and fails if no broker answers. The logger may be nil.
func NewTracker(config Config, logger watermill.LoggerAdapter) (*Tracker, error) {
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("invalid tracker config: %w", err)
	}
	config.setDefaults()
	config = config.clone()
	client, err := cluster.New(config.Brokers, config.OverwriteSaramaConfig, config.Timeout)
	if err != nil {
		return nil, err
	}
	if _, _, err := client.Describe(context.Background(), nil); err != nil {
		client.Close()
		return nil, fmt.Errorf("cannot reach Kafka at %s; check Brokers, and TLS and SASL in OverwriteSaramaConfig: %w",
			strings.Join(config.Brokers, ","), err)
	}

	t := &Tracker{
		config: config, client: client, logger: textlog.Wrap(logger),
		core:    core.NewMachine(pace.Limits{MaxAge: config.MaxAge, ReadsPerSecond: config.MaxReadsPerSecond, Epoch: time.Now()}),
		watches: map[*Watch]bool{}, shared: sharedWatches{}, waiters: map[*core.Message]chan struct{}{}, replaced: map[string]chan struct{}{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.timer = time.AfterFunc(time.Until(pace.Never), func() {
		t.lock()
		t.timerAt = time.Time{}
		t.unlock()
	})
	if id := client.ClusterID(); id != "" {
		t.logger.Info("Tracker connected", watermill.LogFields{"cluster_id": id})
	} else {
		t.logger.Info("Tracker connected, to a cluster that gives no ID: it can't be told from another", nil)
	}
	if config.WaiverTopic != "" {
		t.waivers = t.core.FollowWaivers(config.WaiverTopic, t.lock())
		t.unlock()
	}
	t.goroutines.Go(t.report)
	return t, nil
}

// clone returns a config that later changes to the brokers or to sarama's settings don't reach.
func (c Config) clone() Config {
	c.Brokers = slices.Clone(c.Brokers)
	if c.OverwriteSaramaConfig != nil {
		c.OverwriteSaramaConfig = new(*c.OverwriteSaramaConfig)
	}
	return c
}

// ClusterID returns the ID of the Kafka cluster that the tracker reads, or "" if that gives none.
func (t *Tracker) ClusterID() string { return t.client.ClusterID() }

// Config returns a copy of the tracker's config, with the defaults filled in.
func (t *Tracker) Config() Config { return t.config.clone() }

// Done returns a channel that closes when the tracker does.
func (t *Tracker) Done() <-chan struct{} { return t.ctx.Done() }

// Close stops the tracker without waiting for Kafka. From then on Wait fails, and
// gates hold each message until its context ends, so close routers first.
func (t *Tracker) Close() error {
	now := t.lock()
	t.events.Add(1)
	t.cancel()
	t.timer.Stop()
	for w := range t.watches {
		t.core.Close(w.core, now)
	}
	t.unlock()

	t.client.Close()
	t.goroutines.Wait()
	return nil
}

// lock returns the time, for the core. It is taken under the lock, so that the order of times is that of events.
func (t *Tracker) lock() time.Time {
	t.mu.Lock()
	return t.tick()
}

// tick never gives the same time twice, however coarse the clock.
func (t *Tracker) tick() time.Time {
	now := time.Now()
	if !now.After(t.now) {
		now = t.now.Add(1)
	}
	t.now = now
	return now
}

// unlock first does what the core has made ready.
func (t *Tracker) unlock() {
	defer t.mu.Unlock()
	now := t.tick()
	ready := t.core.Ready(now)
	for _, h := range ready.Wake {
		select {
		case t.waiters[h] <- struct{}{}:
		default:
		}
	}
	if t.ctx.Err() != nil {
		return
	}
	for _, topic := range ready.Replaced {
		if replaced := t.replaced[topic]; replaced != nil {
			close(replaced)
			delete(t.replaced, topic)
		}
	}
	if len(ready.WithoutID) > 0 {
		t.withoutID = ready.WithoutID[0]
	}
	for _, topic := range ready.ForgottenTopics {
		delete(t.replaced, topic)
	}
	if len(ready.ForgottenTopics)+len(ready.ForgottenGroups) > 0 {
		t.client.Forget(ready.ForgottenTopics, ready.ForgottenGroups)
	}
	for _, request := range ready.Requests {
		t.goroutines.Go(func() { t.client.Serve(t.ctx, request, t.step) })
	}
	if !ready.Next.Equal(t.timerAt) {
		t.timerAt = ready.Next
		t.timer.Reset(ready.Next.Sub(now))
	}
}

func (t *Tracker) step(answer reading.Answer) {
	now := t.lock()
	defer t.unlock()
	if t.ctx.Err() == nil {
		t.events.Add(1)
		t.core.Step(answer, now)
	}
}
