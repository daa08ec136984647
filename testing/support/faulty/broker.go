package faulty

import (
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Broker is one broker's side of the network. No fault moves what it leads or
// coordinates: that takes MoveTopicPartition and MoveCoordinator.
type Broker struct {
	ID int32

	cluster *Cluster

	mu     sync.Mutex
	conns  map[net.Conn]bool
	dead   bool
	thawed chan struct{} // Nil unless it is frozen.
}

// Kill resets every connection, now and as they come, until Revive.
func (b *Broker) Kill() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dead = true
	for conn := range b.conns {
		reset(conn)
	}
}

// HangUp closes the connections that are open now, as a load balancer does to idle ones.
func (b *Broker) HangUp() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for conn := range b.conns {
		_ = conn.Close()
	}
}

// Freeze makes the broker accept connections and never answer, until Revive.
func (b *Broker) Freeze() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.thawed == nil {
		b.thawed = make(chan struct{})
	}
}

// Revive undoes Kill and Freeze.
func (b *Broker) Revive() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.thawed != nil {
		close(b.thawed)
	}
	b.dead, b.thawed = false, nil
}

// Fence leaves the broker out of the other brokers' metadata, until the returned
// function is called. It goes on listing itself.
func (b *Broker) Fence() (unfence func()) {
	return OnReply(b.cluster, func(call Call, reply *kmsg.MetadataResponse) error {
		if call.Broker != b.ID {
			reply.Brokers = slices.DeleteFunc(reply.Brokers, func(listed kmsg.MetadataResponseBroker) bool { return listed.NodeID == b.ID })
		}
		return nil
	})
}

func (b *Broker) admit(conn net.Conn) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.dead {
		b.conns[conn] = true
	}
	return !b.dead
}

func (b *Broker) dismiss(conn net.Conn) {
	reset(conn)
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.conns, conn)
}

func (b *Broker) awaitThaw() {
	b.mu.Lock()
	thawed := b.thawed
	b.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-b.cluster.ctx.Done():
		}
	}
}

// reset ends a connection with a TCP reset. One in memory can only be closed.
func reset(conn net.Conn) {
	if socket, ok := conn.(*net.TCPConn); ok {
		_ = socket.SetLinger(0)
	}
	_ = conn.Close()
}
