// Package driver runs the core against Kafka. It has what the core lacks: the lock, the clock,
// the timer and the goroutines. It decides nothing, and imports core and cluster.
//
// Every use of the core has the same three steps:
//
//	now := d.Lock()
//	d.Machine.Something(..., now)
//	d.Unlock()
//
// Unlock sends the requests and wakes the goroutines that the event has made ready, so no caller can forget to.
package driver

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/watermark/internal/cluster"
	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Driver owns a [core.Machine], and the client that answers its requests. It is safe for concurrent use.
type Driver struct {
	// Machine, and every value of package core that belongs to it, may be used only between Lock and Unlock.
	// The one exception is [core.CursorState.Pass].
	Machine *core.Machine

	client *cluster.Client
	// ctx ends at Close, and with it each request.
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	// events rises, under mu, before anything that could lower a watermark.
	events atomic.Uint64

	// mu guards the machine and the fields below. It is never held over a request, a log line or a callback.
	mu sync.Mutex
	// now is the latest time that the machine was given.
	now time.Time
	// timer fires at timerAt, when the machine next has something to do.
	timer   *time.Timer
	timerAt time.Time
	// waiters has the channel on which each held message's goroutine is woken.
	waiters map[*core.Message]chan struct{}
	// replaced has a channel for each topic, which closes when the topic is found to be replaced.
	replaced map[string]chan struct{}
	// topicWithoutID is the latest topic for which Kafka gave no ID.
	topicWithoutID string
}

// New returns a driver whose machine follows nothing yet. Close closes the client too.
func New(client *cluster.Client, limits pace.Limits) *Driver {
	d := &Driver{
		Machine:  core.NewMachine(limits),
		client:   client,
		waiters:  map[*core.Message]chan struct{}{},
		replaced: map[string]chan struct{}{},
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.timer = time.AfterFunc(time.Until(pace.Never), d.timerFired)
	return d
}

// Lock takes the lock, and returns the time to give to the machine.
// The clock is read under the lock, so that the order of times is that of events.
func (d *Driver) Lock() (now time.Time) {
	d.mu.Lock()
	return d.tick()
}

// tick reads the clock. It never gives the same time twice, however coarse the clock is.
func (d *Driver) tick() time.Time {
	now := time.Now()
	if !now.After(d.now) {
		now = d.now.Add(time.Nanosecond)
	}
	d.now = now
	return now
}

// Unlock does what the machine has made ready, and then gives up the lock.
func (d *Driver) Unlock() {
	defer d.mu.Unlock()
	now := d.tick()
	ready := d.Machine.Ready(now)
	d.wake(ready.Wake)
	if d.Closed() {
		return
	}

	d.announceReplaced(ready.Replaced)
	d.forget(ready.ForgottenTopics, ready.ForgottenGroups)
	if len(ready.WithoutID) > 0 {
		d.topicWithoutID = ready.WithoutID[0]
	}
	for _, request := range ready.Requests {
		d.goroutines.Go(func() { d.client.Serve(d.ctx, request, d.step) })
	}
	if !ready.Next.Equal(d.timerAt) {
		d.timerAt = ready.Next
		d.timer.Reset(ready.Next.Sub(now))
	}
}

// wake never blocks. A goroutine whose channel is full has been woken already.
func (d *Driver) wake(messages []*core.Message) {
	for _, msg := range messages {
		select {
		case d.waiters[msg] <- struct{}{}:
		default:
		}
	}
}

func (d *Driver) announceReplaced(topics []string) {
	for _, topic := range topics {
		if replaced := d.replaced[topic]; replaced != nil {
			close(replaced)
			delete(d.replaced, topic)
		}
	}
}

// forget frees what was kept for topics and groups about which nothing more will be asked.
func (d *Driver) forget(topics, groups []string) {
	for _, topic := range topics {
		delete(d.replaced, topic)
	}
	if len(topics) > 0 || len(groups) > 0 {
		d.client.Forget(topics, groups)
	}
}

// step gives the machine an answer from Kafka.
func (d *Driver) step(answer reading.Answer) {
	now := d.Lock()
	defer d.Unlock()
	if !d.Closed() {
		d.CountEvent()
		d.Machine.Step(answer, now)
	}
}

// timerFired has only to take the lock, since Unlock begins what is due and sets the timer again.
func (d *Driver) timerFired() {
	d.Lock()
	defer d.Unlock()
	d.timerAt = time.Time{}
}

// Events returns the count of events, for [core.CursorState.Pass]. It needs no lock.
func (d *Driver) Events() uint64 { return d.events.Load() }

// CountEvent ends every cursor's fast path until its next message is judged under the lock.
// The caller holds the lock, and is about to do something that could hold a message which would have passed.
func (d *Driver) CountEvent() { d.events.Add(1) }

// AddWaiter returns the channel on which a held message's goroutine is woken, until RemoveWaiter. The caller holds the lock.
func (d *Driver) AddWaiter(msg *core.Message) <-chan struct{} {
	woken := make(chan struct{}, 1)
	d.waiters[msg] = woken
	return woken
}

// RemoveWaiter undoes AddWaiter, if that was called. The caller holds the lock.
func (d *Driver) RemoveWaiter(msg *core.Message) { delete(d.waiters, msg) }

// Replaced returns a channel that closes when a topic is next found to be replaced. The caller holds the lock.
func (d *Driver) Replaced(topic string) <-chan struct{} {
	if d.replaced[topic] == nil {
		d.replaced[topic] = make(chan struct{})
	}
	return d.replaced[topic]
}

// TopicWithoutID returns the latest topic for which Kafka gave no ID, or "". The caller holds the lock.
func (d *Driver) TopicWithoutID() string { return d.topicWithoutID }

// ClusterID returns the ID of the Kafka cluster, or "" if that gives none.
func (d *Driver) ClusterID() string { return d.client.ClusterID() }

// Go runs a function in a goroutine that Close waits for. The function must return once Done is closed.
func (d *Driver) Go(f func()) { d.goroutines.Go(f) }

// Done returns a channel that closes when the driver does.
func (d *Driver) Done() <-chan struct{} { return d.ctx.Done() }

// Closed reports whether Close has been called.
func (d *Driver) Closed() bool { return d.ctx.Err() != nil }

// Close ends the requests and waits for the goroutines. It calls closeWatches under
// the same lock with which it stops, so that no message is judged in between.
func (d *Driver) Close(closeWatches func(now time.Time)) {
	now := d.Lock()
	d.CountEvent()
	d.cancel()
	d.timer.Stop()
	closeWatches(now)
	d.Unlock()

	d.client.Close()
	d.goroutines.Wait()
}
