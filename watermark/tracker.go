package watermark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/cluster"
	"github.com/headgate/headgate/watermark/internal/driver"
	"github.com/headgate/headgate/watermark/internal/logging"
	"github.com/headgate/headgate/watermark/internal/pace"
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
	config Config
	logger watermill.LoggerAdapter
	driver *driver.Driver

	// The driver's lock guards the fields below.

	// watches has every watch, until the round of upkeep after its Close.
	watches map[*Watch]bool
	shared  sharedWatches
	log     *logging.TrackerLog
}

// NewTracker connects to the cluster, and fails if no broker answers. The logger may be nil.
func NewTracker(config Config, logger watermill.LoggerAdapter) (*Tracker, error) {
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("invalid tracker config: %w", err)
	}
	config.setDefaults()
	config = config.clone()
	client, err := connect(config)
	if err != nil {
		return nil, err
	}

	limits := pace.Limits{MaxAge: config.MaxAge, ReadsPerSecond: config.MaxReadsPerSecond, Epoch: time.Now()}
	t := &Tracker{
		config:  config,
		logger:  textlog.Wrap(logger),
		driver:  driver.New(client, limits),
		watches: map[*Watch]bool{},
		shared:  sharedWatches{},
	}
	t.log = logging.NewTrackerLog(t.driver, t.logger)
	t.log.Connected()
	if config.WaiverTopic != "" {
		now := t.driver.Lock()
		t.driver.Machine.FollowWaivers(config.WaiverTopic, now)
		t.driver.Unlock()
	}
	t.driver.Go(t.runUpkeep)
	return t, nil
}

// connect returns a client that has had an answer from a broker.
func connect(config Config) (*cluster.Client, error) {
	client, err := cluster.New(config.Brokers, config.OverwriteSaramaConfig, config.Timeout)
	if err != nil {
		return nil, err
	}
	if _, _, err := client.Metadata(context.Background(), nil); err != nil {
		client.Close()
		return nil, fmt.Errorf("cannot reach Kafka at %s; check Brokers, and TLS and SASL in OverwriteSaramaConfig: %w",
			strings.Join(config.Brokers, ","), err)
	}
	return client, nil
}

// NewWatch returns a watch, and starts to read its Dependencies. The logger may be nil.
func (t *Tracker) NewWatch(config WatchConfig, logger watermill.LoggerAdapter) (*Watch, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if t.driver.Closed() {
		return nil, ErrClosed
	}
	config.Name = cmp.Or(config.Name, defaultName)
	config.Groups = slices.Clone(config.Groups)
	config.Dependencies = cloneAll(config.Dependencies)
	logger = textlog.Wrap(logger).With(watermill.LogFields{"gate": config.Name})

	now := t.driver.Lock()
	w := t.addWatch(config, logger, now)
	w.start(now)
	t.driver.Unlock()

	for _, group := range config.Waived {
		if err := w.Waive(group); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// addWatch makes a watch that reads nothing yet. If the tracker is closed, so is the watch. The caller holds the lock.
func (t *Tracker) addWatch(config WatchConfig, logger watermill.LoggerAdapter, now time.Time) *Watch {
	w := newWatch(t.driver, config, t.log, logger)
	t.watches[w] = true
	if t.driver.Closed() {
		t.driver.Machine.Close(w.state, now)
	}
	return w
}

// ClusterID returns the ID of the Kafka cluster that the tracker reads, or "" if that gives none.
func (t *Tracker) ClusterID() string { return t.driver.ClusterID() }

// Config returns a copy of the tracker's config, with the defaults filled in.
func (t *Tracker) Config() Config { return t.config.clone() }

// Done returns a channel that closes when the tracker does.
func (t *Tracker) Done() <-chan struct{} { return t.driver.Done() }

// Close stops the tracker without waiting for Kafka. From then on Wait fails, and
// gates hold each message until its context ends, so close routers first.
func (t *Tracker) Close() error {
	t.driver.Close(func(now time.Time) {
		for w := range t.watches {
			t.driver.Machine.Close(w.state, now)
		}
	})
	return nil
}
