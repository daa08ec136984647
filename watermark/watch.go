package watermark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
	"github.com/headgate/headgate/watermark/textlog"
)

const defaultName = waiver.DefaultGate

// WatchConfig configures a [Watch]. Each field means what it does in headgate.Config.
type WatchConfig struct {
	Name              string
	Groups            []string
	Dependencies      []Dependency
	Waived            []string
	ReleaseStaleAfter time.Duration
	OnHoldEnd         func(context.Context, Hold)

	// IgnoreFleetWaivers keeps the waiver topic from applying to the watch.
	IgnoreFleetWaivers bool

	// CopyTopic, if set, says that the watch's messages are copies which lie in that topic. They are
	// judged by their originals' positions, but it is that topic's retention that may delete them.
	CopyTopic string
}

// Validate reports the first mistake in the config.
func (c WatchConfig) Validate() error {
	switch {
	case len(c.Groups) == 0 && len(c.Dependencies) == 0:
		return errors.New("no dependency: set Groups or Dependencies")
	case len(c.Groups) > 0 && len(c.Dependencies) > 0:
		return errors.New("both Groups and Dependencies are set: keep Groups for every topic, or Dependencies to go topic by topic")
	case c.ReleaseStaleAfter < 0:
		return fmt.Errorf("ReleaseStaleAfter is negative (%s): leave it zero to turn it off", c.ReleaseStaleAfter)
	case c.ReleaseStaleAfter > 0 && c.ReleaseStaleAfter < time.Millisecond:
		return fmt.Errorf("ReleaseStaleAfter is %s, which would hold nothing: give it a unit, as in 2 * time.Second", c.ReleaseStaleAfter)
	}
	errs := []error{validName("gate name", cmp.Or(c.Name, defaultName))}
	if c.CopyTopic != "" {
		errs = append(errs, validTopic(c.CopyTopic))
	}
	for _, group := range c.Groups {
		errs = append(errs, validName("group", group))
	}
	for _, d := range c.Dependencies {
		errs = append(errs, d.Validate())
	}
	groups := c.groups()
	for _, group := range c.Waived {
		if err := groups.dependsOn(group); err != nil {
			errs = append(errs, fmt.Errorf("in Waived: %w", err))
		}
	}
	return cmp.Or(errs...)
}

// groups returns those of every dependency and stage, in order and once each.
func (c WatchConfig) groups() groups {
	all := slices.Clone(c.Groups)
	for _, d := range c.Dependencies {
		all = append(all, d.Groups()...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

type groups []string

func (g groups) dependsOn(group string) error {
	if _, found := slices.BinarySearch(g, group); found {
		return nil
	}
	return fmt.Errorf("group %.300q is not a dependency: choose from %.1000s", group, fmt.Sprintf("%q", []string(g)))
}

// Watch is a gate without a router: a named set of dependencies, with its
// waivers, holds, status and log. It is safe for concurrent use.
type Watch struct {
	tracker *Tracker
	config  WatchConfig
	groups  groups
	byTopic map[string][]Dependency // Those of config.Dependencies.
	logger  watermill.LoggerAdapter
	log     holdLog

	core    *core.WatchState
	covered map[string][]*core.WatchedTopic // One for each call of Cover that Uncover has yet to undo.
	cursors map[*Cursor]bool                // The cursors that are open.
	ended   bool                            // By its own Close, and not the tracker's.

	// retiredReleases has the counts of the cursors that are closed.
	retiredReleases map[*core.WatchedTopic]uint64
}

// NewWatch returns a watch, and starts to read its Dependencies. The logger may be nil.
func (t *Tracker) NewWatch(config WatchConfig, logger watermill.LoggerAdapter) (*Watch, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if t.ctx.Err() != nil {
		return nil, ErrClosed
	}
	config.Name = cmp.Or(config.Name, defaultName)
	config.Groups, config.Dependencies = slices.Clone(config.Groups), cloneAll(config.Dependencies)
	logger = textlog.Wrap(logger).With(watermill.LogFields{"gate": config.Name})

	now := t.lock()
	w := t.newWatch(config, logger, now)
	if w.core.CopyTopic = config.CopyTopic; !config.IgnoreFleetWaivers {
		w.core.FollowWaivers(t.waivers, config.Name)
	}
	for topic := range w.byTopic {
		w.cover(topic, now)
	}
	t.unlock()
	for _, group := range config.Waived {
		if err := w.Waive(group); err != nil {
			return nil, err
		}
	}
	return w, nil
}

func (t *Tracker) newWatch(config WatchConfig, logger watermill.LoggerAdapter, now time.Time) *Watch {
	w := &Watch{
		tracker: t, config: config, groups: config.groups(), byTopic: map[string][]Dependency{}, logger: logger, log: holdLog{unread: map[reading.GroupTopic]bool{}},
		core: core.NewWatchState(config.ReleaseStaleAfter), covered: map[string][]*core.WatchedTopic{}, cursors: map[*Cursor]bool{},
		retiredReleases: map[*core.WatchedTopic]uint64{},
	}
	for _, d := range config.Dependencies {
		w.byTopic[d.Topic] = append(w.byTopic[d.Topic], d)
	}
	if t.watches[w] = true; t.ctx.Err() != nil {
		t.core.Close(w.core, now)
	}
	return w
}

// Close ends the watch, and the readings that only it needed. From then on it holds each
// message until its context ends, waived or not. A watch needs no closing if its tracker is closed.
func (w *Watch) Close() error {
	now := w.tracker.lock()
	defer w.tracker.unlock()
	w.close(now)
	return nil
}

func (w *Watch) close(now time.Time) {
	w.ended = true
	w.tracker.events.Add(1)
	w.tracker.core.Close(w.core, now)
}

// Cover starts to read the watch's Groups on a topic, which a cursor would do at its first
// message, and goes on until a matching Uncover. It fails if no dependency applies to the topic.
// Once the first readings are in, the watch logs each group that has never committed on a topic with records.
func (w *Watch) Cover(topic string) error {
	if err := w.applies(topic); err != nil {
		return err
	}
	now := w.tracker.lock()
	defer w.tracker.unlock()
	c := w.cover(topic, now)
	w.covered[topic] = append(w.covered[topic], c)
	w.log.expectCommits(c, now)
	return nil
}

// Uncover undoes one call of Cover. Once none is left, and no cursor, the watch forgets the
// topic: it leaves the status and is no longer read. A topic named in Dependencies stays.
func (w *Watch) Uncover(topic string) {
	now := w.tracker.lock()
	defer w.tracker.unlock()
	covers := w.covered[topic]
	if len(covers) == 0 {
		return
	}
	w.tracker.core.UnwatchTopic(covers[0], now)
	if w.covered[topic] = covers[1:]; len(covers) == 1 {
		delete(w.covered, topic)
	}
}

func (w *Watch) dependenciesOn(topic string) (dependencies []Dependency) {
	for _, group := range w.config.Groups {
		dependencies = append(dependencies, Dependency{Topic: topic, Group: group})
	}
	return append(dependencies, w.byTopic[topic]...)
}

func (w *Watch) applies(topic string) error {
	dependencies := w.dependenciesOn(topic)
	if len(dependencies) == 0 {
		return errUncovered(topic)
	}
	return dependencies[0].Validate()
}

// cover takes a topic that a dependency applies to. The caller holds the lock.
func (w *Watch) cover(topic string, now time.Time) *core.WatchedTopic {
	var specs []core.DependencySpec
	for _, d := range w.dependenciesOn(topic) {
		specs = append(specs, d.spec())
	}
	return w.tracker.core.WatchTopic(w.core, topic, specs, now)
}
