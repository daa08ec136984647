package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// form is one of the two ways to use a gate.
type form string

const (
	asMiddleware form = "middleware"
	asSubscriber form = "subscriber"
)

// tally counts one detector's payments.
type tally struct {
	released int
	// early were released before the dependency had stored them.
	early int
	// unproven had that mark, and earlyUnproven are the early ones among them.
	unproven, earlyUnproven int
	// underBacklog were released while the dependency still had others to do.
	underBacklog int
	// delays run from producing each timed payment to its release.
	delays []time.Duration
}

// detector is a gated service that asks the dependency's store for each payment
// that it is given.
type detector struct {
	form  form
	gate  *headgate.Gate
	store *store

	mu    sync.Mutex
	seen  [payments + timedPayments]bool
	tally tally
}

func (d *detector) run(ctx context.Context, t *trial) error {
	subscriberConfig := t.subscriberConfig(t.prefix + "-detector-" + string(d.form))
	if d.form == asSubscriber {
		subscriber, err := d.gate.NewSubscriber(subscriberConfig, t.logger)
		if err != nil {
			return err
		}
		return t.route(ctx, subscriber, nil, d.handle)
	}
	if err := d.gate.Attach(&subscriberConfig); err != nil {
		return err
	}
	subscriber, err := kafka.NewSubscriber(subscriberConfig, t.logger)
	if err != nil {
		return err
	}
	return t.route(ctx, subscriber, []message.HandlerMiddleware{d.gate.Middleware}, d.handle)
}

// handle judges a payment's first delivery. The store only grows, so no later
// one could be early if that was not.
func (d *detector) handle(p payment) error {
	delay := time.Since(p.sent)
	stored, err := d.store.ids()
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seen[p.id] {
		return nil
	}
	d.seen[p.id] = true
	d.tally.released++
	if p.unproven {
		d.tally.unproven++
	}
	if p.unproven && !stored[p.id] {
		d.tally.earlyUnproven++
	}
	if !stored[p.id] {
		d.tally.early++
	}
	if len(stored) < payments {
		d.tally.underBacklog++
	}
	if p.id >= payments {
		d.tally.delays = append(d.tally.delays, delay)
	}
	return nil
}

// falseAlarm returns an error if the gate says that the dependency has done
// what none here does. Markers and purges can look like these from outside.
func (d *detector) falseAlarm() error {
	alarms := []watermark.State{watermark.StateRewound, watermark.StateBeyondEnd, watermark.StateDeletedUnread}
	return d.report("raised a false alarm", func(s watermark.Standing) bool { return slices.Contains(alarms, s.State) })
}

// holds returns an error for each dependency and partition that is holding.
func (d *detector) holds() error {
	return d.report("is held", func(s watermark.Standing) bool { return s.Holding })
}

// holding counts the partitions that are held in a state.
func (d *detector) holding(state watermark.State) (n int) {
	for _, partition := range d.gate.Status().Partitions {
		if slices.ContainsFunc(partition.Dependencies, func(s watermark.Standing) bool { return s.Holding && s.State == state }) {
			n++
		}
	}
	return n
}

func (d *detector) report(what string, matches func(watermark.Standing) bool) error {
	var errs []error
	for _, partition := range d.gate.Status().Partitions {
		for _, standing := range partition.Dependencies {
			if matches(standing) {
				errs = append(errs, fmt.Errorf("the %s %s: %s", d.form, what, standing))
			}
		}
	}
	return errors.Join(errs...)
}

func (d *detector) count() tally {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.tally
}
