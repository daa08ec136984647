package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// patience is how long a trial may take before what is still held counts as lost.
const patience = 3 * time.Minute

// rig is what all trials share.
type rig struct {
	brokers  []string
	producer *kgo.Client
	admin    *kadm.Client
	programs *programs
	dir      string
}

// names are one trial's topics and groups. They all begin with prefix.
type names struct {
	prefix          string
	topic, group    string // the payments, and the dependency that reads them
	derived, reader string // a stage's output, and the group that reads that
}

func newNames(prefix string) names {
	return names{
		prefix: prefix,
		topic:  prefix + "-payments", group: prefix + "-dependency",
		derived: prefix + "-derived", reader: prefix + "-reader",
	}
}

// repartition is the topic that Kafka Streams makes for StreamsApp.
func (n names) repartition() string { return n.group + "-by-account-repartition" }

// trial is one run of a scenario.
type trial struct {
	*rig
	names
	dir    string
	store  *store
	logger watermill.LoggerAdapter
}

// try runs a scenario. A control that was not caught runs again, since a client
// that is unsafe by a race may win it throughout a trial. Nothing else does.
func (r *rig) try(ctx context.Context, s scenario) outcome {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		o := r.tryOnce(ctx, s, fmt.Sprintf("%s-%d", s.name, attempt))
		if !s.control || o.err != nil || o.failure() == nil || attempt == attempts {
			return o
		}
		fmt.Fprintf(os.Stderr, "%s: not caught in attempt %d of %d\n", s.name, attempt, attempts)
	}
}

// tryOnce runs a trial, with its store and logs in a directory of the given name.
func (r *rig) tryOnce(ctx context.Context, s scenario, name string) outcome {
	began := time.Now()
	dir := filepath.Join(r.dir, name)
	t := &trial{
		rig:   r,
		names: newNames(filepath.Base(r.dir) + "-" + name),
		dir:   dir,
		store: &store{path: filepath.Join(dir, "store")},
	}
	detectors := []*detector{{form: asMiddleware, store: t.store}, {form: asSubscriber, store: t.store}}

	o := outcome{scenario: s, err: t.run(ctx, s, detectors), tallies: map[form]tally{}}
	for _, d := range detectors {
		o.tallies[d.form] = d.count()
	}
	o.took = time.Since(began)
	return o
}

func (t *trial) run(ctx context.Context, s scenario, detectors []*detector) (err error) {
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(t.store.path, nil, 0o600); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(t.dir, "gate.log"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	t.logger = watermill.NewStdLoggerWithOut(log, false, false)

	defer func() { err = errors.Join(err, t.deleteTopics(context.WithoutCancel(ctx))) }()
	for _, topic := range []string{t.topic, t.derived} {
		if _, err := t.admin.CreateTopic(ctx, partitions, -1, nil, topic); err != nil {
			return fmt.Errorf("creating %s: %w", topic, err)
		}
	}

	tracker, err := watermark.NewTracker(watermark.Config{Brokers: t.brokers}, t.logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tracker.Close()) }()
	dependency := watermark.Dependency{Topic: t.topic, Group: t.group}
	if s.then != nil {
		dependency.Then = []watermark.Stage{s.then(t.names)}
	}
	for _, d := range detectors {
		config := headgate.Config{Name: string(d.form), Tracker: tracker, Dependencies: []watermark.Dependency{dependency}}
		d.gate, err = headgate.New(config, t.logger)
		if err != nil {
			return err
		}
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running, ctx := errgroup.WithContext(ctx)
	for _, d := range detectors {
		running.Go(func() error { return d.run(ctx, t) })
	}
	deploy := func() {
		for _, service := range s.services {
			running.Go(func() error { return service(ctx, t) })
		}
	}
	running.Go(func() error {
		if !s.late {
			deploy()
			return feed(ctx, t.producer, t.topic, t.store)
		}
		if err := t.feedBacklog(ctx, detectors); err != nil {
			return err
		}
		deploy()
		return t.feedAfterJoin(ctx)
	})
	running.Go(func() error {
		if err := t.awaitReleases(ctx, detectors, payments); err != nil {
			return err
		}
		if s.timed {
			if err := feedSteadily(ctx, t.producer, t.topic, payments, s.payments()); err != nil {
				return err
			}
			if err := t.awaitReleases(ctx, detectors, s.payments()); err != nil {
				return err
			}
		}
		if s.check != nil {
			if err := s.check(ctx, t); err != nil {
				return err
			}
		}
		return errFinished
	})
	if err := running.Wait(); !errors.Is(err, errFinished) {
		return err
	}
	return nil
}

// errFinished ends the rest of a trial once every payment has been released.
var errFinished = errors.New("finished")

func (t *trial) awaitReleases(ctx context.Context, detectors []*detector, count int) error {
	timeout := time.After(patience)
	for slices.ContainsFunc(detectors, func(d *detector) bool { return d.count().released < count }) {
		for _, d := range detectors {
			if err := d.falseAlarm(); err != nil {
				return err
			}
		}
		select {
		case <-time.After(pollInterval):
		case <-timeout:
			stored, err := t.store.count()
			errs := []error{err, fmt.Errorf("gave up after %s, with %d of %d payments in the dependency's store", patience, stored, count)}
			for _, d := range detectors {
				errs = append(errs, d.holds())
			}
			return errors.Join(errs...)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (t *trial) deleteTopics(ctx context.Context) error {
	topics, err := t.admin.ListTopics(ctx, t.topic, t.derived, t.repartition())
	if err != nil {
		return err
	}
	maps.DeleteFunc(topics, func(_ string, topic kadm.TopicDetail) bool { return topic.Err != nil })
	_, err = t.admin.DeleteTopics(ctx, topics.Names()...)
	return err
}
