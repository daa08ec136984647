package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/watermark"
)

// advertised is a listener that gives its proxy's address as its own.
type advertised struct {
	net.Listener

	addr net.Addr
}

func (a advertised) Addr() net.Addr { return a.addr }

// distantGroups has a message wait for each of many groups, which commit at random. Only the tracker is far from the broker.
func distantGroups(ctx context.Context, b *testbed) error {
	d := newDistance(anotherRegion, sleepLoosely)
	defer d.close()
	var direct string
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(func(network, addr string) (net.Listener, error) {
		listener, err := net.Listen(network, addr)
		if err != nil {
			return nil, err
		}
		direct = listener.Addr().String()
		proxy, err := d.proxy(direct)
		if err != nil {
			return nil, err
		}
		return advertised{listener, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(proxy))}, nil
	}))
	if err != nil {
		return err
	}
	defer cluster.Close()
	far, err := b.on(ctx, cluster.ListenAddrs()[0])
	if err != nil {
		return err
	}
	defer far.close()
	near, err := newClient(far.brokers, kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, direct)
	}))
	if err != nil {
		return err
	}
	defer near.Close()

	topic, _, err := far.backlog(ctx, 1, 1000, 1)
	if err != nil {
		return err
	}
	admin := kadm.NewClient(near)
	groups, err := stoppedAt(ctx, admin, sized(b, 200, 20), topic, 1, 1)
	if err != nil {
		return err
	}
	var wire tap
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: far.brokers, OverwriteSaramaConfig: wire.on(sarama.NewConfig())}, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tracker.Close() }()

	reached, err := timeFirstReadings(ctx, tracker, topic, groups)
	if err != nil {
		return err
	}
	measured := window{From: time.Now().Add(sized(b, 4*time.Second, time.Second))}
	measured.To = measured.From.Add(sized(b, 15*time.Second, 2*time.Second))
	delays := make([][]time.Duration, len(groups))
	waits, ctx := errgroup.WithContext(ctx)
	for g, group := range groups {
		waits.Go(func() (err error) {
			random := rand.New(rand.NewPCG(2, uint64(g)))
			gap := sized(b, 4*time.Second, 300*ms)
			pause := func() time.Duration { return time.Duration(random.ExpFloat64() * float64(gap)) }
			delays[g], err = timeReleases(ctx, tracker, admin, watermark.Dependency{Topic: topic, Group: group}, pause, measured)
			return err
		})
	}
	if err := waits.Wait(); err != nil {
		return err
	}
	all := slices.Concat(delays...)
	what := fmt.Sprintf("%d groups", len(groups))
	if len(all) == 0 {
		return errNothingCommitted
	}
	requests, _ := wire.seen()
	b.atMost(what, "until all are being read, s", reached.Seconds(), 10)
	b.atMost(what, "commit to release p50, round trips", float64(quantile(all, 0.5))/float64(d.roundTrip), 3)
	b.atMost(what, "p99, round trips", float64(quantile(all, 0.99))/float64(d.roundTrip), 6)
	b.note(what, "the longest, ms", millis(slices.Max(all)))
	b.note(what, "OffsetFetch requests a second", measured.perSecond(measured.count(requests, kmsg.OffsetFetch)))
	return nil
}

// timeFirstReadings returns how long a new tracker takes to see that each of the groups is past offset 0.
func timeFirstReadings(ctx context.Context, tracker *watermark.Tracker, topic string, groups []string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	var waits errgroup.Group
	for _, on := range dependenciesOn(topic, groups) {
		waits.Go(func() error { return tracker.Wait(ctx, watermark.Position{Topic: topic}, on) })
	}
	err := waits.Wait()
	return time.Since(began), err
}

// timeReleases keeps a message waiting for a dependency until the window ends, and commits past it after each pause.
func timeReleases(
	ctx context.Context, tracker *watermark.Tracker, admin *kadm.Client, on watermark.Dependency, pause func() time.Duration, measured window,
) (delays []time.Duration, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for at := (watermark.Position{Topic: on.Topic, Offset: 1}); ; at.Offset++ {
		released := make(chan error, 1)
		go func(at watermark.Position) { released <- tracker.Wait(ctx, at, on) }(at)
		due := time.Now().Add(pause())
		if !due.Before(measured.To) {
			sleepUntil(ctx, measured.To)
			return delays, ctx.Err()
		}
		sleepUntil(ctx, due)
		if len(released) > 0 {
			return nil, fmt.Errorf("the wait for offset %d ended before its commit: %w", at.Offset, <-released)
		}
		committedAt := time.Now()
		if err := commitOffsets(ctx, admin, on.Group, on.Topic, level(1, int(at.Offset)+1)); err != nil {
			return nil, err
		}
		if err := <-released; err != nil {
			return nil, err
		}
		if measured.has(committedAt) {
			delays = append(delays, time.Since(committedAt))
		}
	}
}
