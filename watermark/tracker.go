package watermark

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/cluster"
	"github.com/headgate/headgate/watermark/internal/core"
)

var (
	// ErrHeld matches every error that means: the message was not released.
	ErrHeld = errors.New("message not released")

	// ErrClosed matches the errors that are due to a closed tracker.
	ErrClosed = errors.New("the tracker is closed")
)

// Tracker takes readings of consumer groups' committed offsets, for every gate
// in a process. It joins no group, and writes or creates nothing. It reads a
// group from the first use until Close. It is safe for concurrent use.
type Tracker struct {
	client *cluster.Client
	ctx    context.Context // Ends at Close.
	cancel context.CancelFunc
	jobs   sync.WaitGroup
	// changes rises, under mu, before anything that could lower a watermark. It ends every lease.
	changes atomic.Uint64

	// mu guards what follows, and all that changes in a Watch. It is
	// never held over a request, a log line or a callback. Times are taken
	// under it, so that their order is the order of events.
	mu      sync.Mutex
	board   *core.Board
	running map[core.Bell]bool // The jobs that have a goroutine.
	watches []*Watch
	loose   *Watch // Has the dependencies that were given to Wait.
}

// NewTracker connects to the cluster, and fails if no broker answers. The logger may be nil.
func NewTracker(config Config, logger watermill.LoggerAdapter) (*Tracker, error) {
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("invalid tracker config: %w", err)
	}
	config.setDefaults()
	client, err := cluster.New(config.Brokers, config.OverwriteSaramaConfig, config.Timeout)
	if err != nil {
		return nil, fmt.Errorf("invalid OverwriteSaramaConfig: %w", err)
	}
	t := &Tracker{
		client:  client,
		board:   core.NewBoard(config.MaxAge, config.MaxReadsPerSecond),
		running: map[core.Bell]bool{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	if _, _, err := client.Describe(t.ctx, nil); err != nil {
		_ = t.Close()
		return nil, fmt.Errorf("cannot reach Kafka at %s; check Brokers, and TLS and SASL in OverwriteSaramaConfig: %w",
			strings.Join(config.Brokers, ","), err)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.loose = t.newWatch(WatchConfig{}, logger)
	t.start(t.board.Survey.Bell, t.board.Survey.Due, t.survey)
	t.start(t.board.Audit.Bell, t.board.Audit.Due, t.audit)
	t.jobs.Go(t.report)
	return t, nil
}

// ClusterID returns the ID of the Kafka cluster that the tracker reads, or "" if that gives none.
func (t *Tracker) ClusterID() string { return t.client.ClusterID() }

// Close stops the tracker without waiting for Kafka. From then on Wait fails, and
// gates hold each message until its context ends, so close routers first.
func (t *Tracker) Close() error {
	t.locked(func(now time.Time) {
		t.board.Close(now)
		t.cancel()
	})

	t.jobs.Wait()
	t.client.Close()
	return nil
}

// Wait returns nil once every dependency on the position's topic has committed
// past it. Dependencies on other topics play no part, but one must name this one.
//
// Every error matches [ErrHeld]. If ctx ends or the tracker closes first, the
// error also matches ctx.Err() or [ErrClosed], and names the blocker.
//
// Wait can't tell a redelivery from a first one, so any reading within MaxAge
// will do. A [Cursor] can.
func (t *Tracker) Wait(ctx context.Context, position Position, dependencies ...Dependency) error {
	var room [8]*entry
	entries, err := t.blocking(room[:0], position, dependencies)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrHeld, err)
	}
	if len(entries) == 0 {
		return nil
	}
	d := Delivery{
		cursor: &Cursor{watch: t.loose, topic: position.Topic, entries: append([]*entry(nil), entries...)},
		query:  core.Query{Partition: position.Partition, Offset: position.Offset, Since: time.Now()},
	}
	_, err = d.Wait(ctx, time.Time{})
	return err
}

// blocking appends all the position's dependencies to entries, or none if it may pass.
func (t *Tracker) blocking(entries []*entry, position Position, dependencies []Dependency) ([]*entry, error) {
	if position.Partition < 0 || position.Offset < 0 {
		return nil, errNegative(position)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for _, d := range dependencies {
		// A topic that is no name at all may have been meant for this one, and is refused below.
		if d.Topic != position.Topic && validName("topic", d.Topic) == nil {
			continue
		}
		e, err := t.loose.entry(d, now)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	if len(entries) == 0 {
		return nil, errUncovered(position.Topic)
	}
	if allClear(entries, core.Query{Partition: position.Partition, Offset: position.Offset, Since: now}, now) {
		return nil, nil
	}
	return entries, nil
}

func errUncovered(topic string) error {
	return fmt.Errorf("no dependency names topic %q: add one", topic)
}

func errNegative(p Position) error {
	return fmt.Errorf("topic %q has no partition %d and offset %d: neither can be negative", p.Topic, p.Partition, p.Offset)
}
