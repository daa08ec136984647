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
)

const defaultName = "default"

// WatchConfig configures a [Watch]. Each field means what it does in headgate.Config.
type WatchConfig struct {
	Name              string
	Groups            []string
	Dependencies      []Dependency
	Waived            []string
	ReleaseStaleAfter time.Duration
	OnHoldEnd         func(context.Context, Hold)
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
	for _, group := range c.Groups {
		errs = append(errs, validName("group", group))
	}
	for _, d := range c.Dependencies {
		errs = append(errs, d.Validate())
	}
	for _, group := range c.Waived {
		if err := c.dependsOn(group); err != nil {
			errs = append(errs, fmt.Errorf("in Waived: %w", err))
		}
	}
	return cmp.Or(errs...)
}

func (c WatchConfig) dependsOn(group string) error {
	groups := slices.Clone(c.Groups)
	for _, d := range c.Dependencies {
		groups = append(groups, d.Groups()...)
	}
	if slices.Contains(groups, group) {
		return nil
	}
	slices.Sort(groups)
	return fmt.Errorf("group %q is not a dependency: choose from %q", group, slices.Compact(groups))
}

// Watch is a gate without a router: a named set of dependencies, with its
// waivers, holds, status and log. It lives as long as its tracker, and is safe
// for concurrent use.
type Watch struct {
	tracker *Tracker
	config  WatchConfig
	logger  watermill.LoggerAdapter

	entries map[string][]*entry // By held topic.
	waived  map[string]bool
	holds   map[*hold]struct{}
	log     holdLog
}

// entry is one of a watch's dependencies, on one topic.
type entry struct {
	Dependency

	route  *core.Route
	waived bool
	totals Totals
	// overtaken has, for a partition, the latest message that passed this
	// dependency early. Its Since is when the dependency fell behind.
	overtaken map[int32]core.Query
	gaveUp    bool // On the latest message that it held.
}

// NewWatch returns a watch, and starts to read its Dependencies. The logger may be nil.
func (t *Tracker) NewWatch(config WatchConfig, logger watermill.LoggerAdapter) (*Watch, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config.Name = cmp.Or(config.Name, defaultName)
	t.mu.Lock()
	if t.ctx.Err() != nil {
		t.mu.Unlock()
		return nil, ErrClosed
	}
	w := t.newWatch(config, logger)
	t.mu.Unlock()
	for _, group := range config.Waived {
		if err := w.Waive(group); err != nil {
			return nil, err
		}
	}
	return w, nil
}

func (t *Tracker) newWatch(config WatchConfig, logger watermill.LoggerAdapter) *Watch {
	if logger == nil {
		logger = watermill.NopLogger{}
	}
	if config.Name != "" {
		logger = logger.With(watermill.LogFields{"gate": config.Name})
	}
	w := &Watch{
		tracker: t, config: config, logger: logger,
		entries: map[string][]*entry{}, waived: map[string]bool{}, holds: map[*hold]struct{}{},
		log: holdLog{early: map[*entry]*staleRun{}},
	}
	w.config.Groups, w.config.Dependencies = slices.Clone(config.Groups), nil
	for _, d := range config.Dependencies {
		w.config.Dependencies = append(w.config.Dependencies, d.clone())
		w.add(d, time.Now())
	}
	t.watches = append(t.watches, w)
	return w
}

// Cover starts to read the watch's Groups on a topic, which a cursor would do at
// its first message. It fails if no dependency applies to the topic.
func (w *Watch) Cover(topic string) error {
	w.tracker.mu.Lock()
	defer w.tracker.mu.Unlock()
	for _, group := range w.config.Groups {
		if _, err := w.entry(Dependency{Topic: topic, Group: group}, time.Now()); err != nil {
			return err
		}
	}
	if len(w.entries[topic]) == 0 {
		return errUncovered(topic)
	}
	return nil
}

func (w *Watch) find(d Dependency) *entry {
	for _, e := range w.entries[d.Topic] {
		if e.equal(d) {
			return e
		}
	}
	return nil
}

// entry finds d, or checks and adds it.
func (w *Watch) entry(d Dependency, now time.Time) (*entry, error) {
	if e := w.find(d); e != nil {
		return e, nil
	}
	if err := d.clone().Validate(); err != nil {
		return nil, err
	}
	return w.add(d, now), nil
}

func (w *Watch) add(d Dependency, now time.Time) *entry {
	if e := w.find(d); e != nil {
		return e
	}
	e := &entry{Dependency: d.clone(), route: w.tracker.board.Route(d.Topic, d.Origin != "", d.stages(), now)}
	e.waived, e.totals, e.overtaken = w.isWaived(e), newTotals(), map[int32]core.Query{}
	w.entries[d.Topic] = append(w.entries[d.Topic], e)
	w.tracker.track(e.route)
	return e
}

func (w *Watch) isWaived(e *entry) bool {
	return slices.ContainsFunc(e.Groups(), func(group string) bool { return w.waived[group] })
}

// Waive stops every dependency that has the group from holding messages. It is
// still read and shown, and each message that passes it is marked and counted.
func (w *Watch) Waive(group string) error {
	return w.setWaived(group, true, "Dependency waived: it holds nothing, and messages may go early")
}

// Enforce undoes Waive.
func (w *Watch) Enforce(group string) error {
	return w.setWaived(group, false, "Dependency enforced")
}

func (w *Watch) setWaived(group string, waived bool, line string) error {
	if err := w.config.dependsOn(group); err != nil {
		return err
	}
	var switched bool
	w.tracker.locked(func(time.Time) {
		switched, w.waived[group] = w.waived[group] != waived, waived
		for _, entries := range w.entries {
			for _, e := range entries {
				e.waived = w.isWaived(e)
			}
		}
		for h := range w.holds {
			h.Bell.Ring()
		}
	})
	if switched {
		w.logger.Info(line, watermill.LogFields{"group": group})
	}
	return nil
}
