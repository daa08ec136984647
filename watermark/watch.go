package watermark

import (
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/driver"
	"github.com/headgate/headgate/watermark/internal/logging"
)

// Watch is a gate without a router: a named set of dependencies, with its
// waivers, holds, status and log. It is safe for concurrent use.
type Watch struct {
	driver *driver.Driver
	config WatchConfig
	groups groupSet
	// byTopic has config.Dependencies, by their topics.
	byTopic map[string][]Dependency

	// The driver's lock guards what changes in the fields below.

	state *core.WatchState
	// covered has an element for each call of Cover that Uncover has yet to undo.
	covered map[string][]*core.WatchedTopic
	// ended is true once the watch's own Close has been called. The tracker's doesn't set it.
	ended bool

	// These serve the status and the log alone.
	cursors cursorSet
	log     *logging.WatchLog
}

func newWatch(d *driver.Driver, config WatchConfig, trackerLog *logging.TrackerLog, logger watermill.LoggerAdapter) *Watch {
	w := &Watch{
		driver:  d,
		config:  config,
		groups:  config.groups(),
		byTopic: map[string][]Dependency{},
		state:   core.NewWatchState(config.ReleaseStaleAfter),
		covered: map[string][]*core.WatchedTopic{},
		cursors: newCursorSet(),
	}
	w.state.CopyTopic = config.CopyTopic
	w.log = trackerLog.NewWatchLog(logSubject(w), logger)
	for _, dependency := range config.Dependencies {
		w.byTopic[dependency.Topic] = append(w.byTopic[dependency.Topic], dependency)
	}
	return w
}

// start has the watch follow the fleet's waivers, and the topics of its Dependencies
// for as long as it lives. The caller holds the lock.
func (w *Watch) start(now time.Time) {
	if !w.config.IgnoreFleetWaivers {
		w.state.FollowWaivers(w.driver.Machine.Waivers(), w.config.Name)
	}
	for topic := range w.byTopic {
		w.watchTopic(topic, now)
	}
}

// Close ends the watch, and the readings that only it needed. From then on it holds each
// message until its context ends, waived or not. A watch needs no closing if its tracker is closed.
func (w *Watch) Close() error {
	now := w.driver.Lock()
	defer w.driver.Unlock()
	w.close(now)
	return nil
}

// close is Close for a caller that holds the lock.
func (w *Watch) close(now time.Time) {
	w.ended = true
	w.driver.CountEvent()
	w.driver.Machine.Close(w.state, now)
}

// Cover starts to read the watch's Groups on a topic, which a cursor would do at its first
// message, and goes on until a matching Uncover. It fails if no dependency applies to the topic.
// Once the first readings are in, the watch logs each group that has never committed on a topic with records.
func (w *Watch) Cover(topic string) error {
	if err := w.checkTopic(topic); err != nil {
		return err
	}
	now := w.driver.Lock()
	defer w.driver.Unlock()
	watched := w.watchTopic(topic, now)
	w.covered[topic] = append(w.covered[topic], watched)
	w.log.ExpectCommits(watched, now)
	return nil
}

// Uncover undoes one call of Cover. Once none is left, and no cursor, the watch forgets the
// topic: it leaves the status and is no longer read. A topic named in Dependencies stays.
func (w *Watch) Uncover(topic string) {
	now := w.driver.Lock()
	defer w.driver.Unlock()
	calls := w.covered[topic]
	if len(calls) == 0 {
		return
	}
	w.driver.Machine.UnwatchTopic(calls[0], now)
	if len(calls) == 1 {
		delete(w.covered, topic)
	} else {
		w.covered[topic] = calls[1:]
	}
}

// NewCursorFor returns a cursor, or an error if no dependency applies to the topic.
// The watch covers the topic until the cursor is closed.
func (w *Watch) NewCursorFor(who Waiter, topic string, partition int32) (*Cursor, error) {
	if err := w.checkTopic(topic); err != nil {
		return nil, err
	}
	recipient := core.Recipient{ConsumerGroup: who.ConsumerGroup, Handler: who.Handler, Fields: who.Fields.Copy()}

	now := w.driver.Lock()
	defer w.driver.Unlock()
	c := &Cursor{
		driver:   w.driver,
		watch:    w,
		replaced: w.driver.Replaced(topic),
		state:    core.NewCursorState(w.watchTopic(topic, now), partition, recipient),
	}
	w.cursors.add(c)
	return c, nil
}

// dependenciesOn returns the dependencies that apply to a topic. Each of Groups applies to every topic.
func (w *Watch) dependenciesOn(topic string) (dependencies []Dependency) {
	for _, group := range w.config.Groups {
		dependencies = append(dependencies, Dependency{Topic: topic, Group: group})
	}
	return append(dependencies, w.byTopic[topic]...)
}

// checkTopic returns an error if no dependency applies to a topic, or if no topic can have its name.
func (w *Watch) checkTopic(topic string) error {
	dependencies := w.dependenciesOn(topic)
	if len(dependencies) == 0 {
		return errNoDependency(topic)
	}
	return dependencies[0].Validate()
}

// watchTopic has the machine follow a topic that a dependency applies to. The caller holds the lock.
func (w *Watch) watchTopic(topic string, now time.Time) *core.WatchedTopic {
	var specs []core.DependencySpec
	for _, d := range w.dependenciesOn(topic) {
		specs = append(specs, d.spec())
	}
	return w.driver.Machine.WatchTopic(w.state, topic, specs, now)
}

func errNoDependency(topic string) error {
	return fmt.Errorf("no dependency names topic %.300q: add one", topic)
}
