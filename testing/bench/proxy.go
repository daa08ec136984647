package main

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

// distance runs TCP proxies that hold whatever passes for half a round trip, in each direction.
type distance struct {
	roundTrip time.Duration
	// sleep is sleepExactly or sleepLoosely.
	sleep   func(until time.Time)
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newDistance(roundTrip time.Duration, sleep func(until time.Time)) *distance {
	d := &distance{roundTrip: roundTrip, sleep: sleep}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

// sleepLoosely may be a millisecond late, and blocks no thread. It is for hundreds of busy
// connections: as many calls of sleepExactly at once can stall the whole process for a second.
func sleepLoosely(until time.Time) { time.Sleep(time.Until(until)) }

func (d *distance) close() {
	d.cancel()
	d.running.Wait()
}

// proxy returns an address that leads to the target.
func (d *distance) proxy(target string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(d.ctx, func() { _ = listener.Close() })
	d.running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			d.running.Go(func() { d.forward(client, target) })
		}
	})
	return listener.Addr().String(), nil
}

func (d *distance) forward(client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	ctx, end := context.WithCancel(d.ctx)
	defer end()
	d.running.Go(func() { d.carry(server, client); end() })
	d.running.Go(func() { d.carry(client, server); end() })
	<-ctx.Done()
}

// carry goes on reading while it holds what it has read, so that a delay is no limit on the rate.
func (d *distance) carry(to, from net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 4096)
	d.running.Go(func() {
		defer close(chunks)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			chunks <- chunk{slices.Clone(buffer[:n]), time.Now().Add(d.roundTrip / 2)}
		}
	})
	for c := range chunks {
		d.sleep(c.due)
		if _, err := to.Write(c.data); err != nil {
			_ = from.Close()
		}
	}
}
