package main

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// crashOneIn writes of copies is the last of a process that was told to crash.
// So it has handled some early messages, and not committed all.
const crashOneIn = 20

// copyTap is a gated process's dialer. The gate has a producer of its own, so its copies show only on the wire.
// The tap records each copy that Kafka answers. After SIGUSR2 it kills its process at one
// of the next: before the write, or between that and the handler.
type copyTap struct {
	group   group
	journal *journal
	crash   chan os.Signal
}

func newCopyTap(g group, j *journal) *copyTap {
	tap := &copyTap{group: g, journal: j, crash: make(chan os.Signal, 1)}
	signal.Notify(tap.crash, syscall.SIGUSR2)
	return tap
}

// install has every client that is made from the config dial through the tap.
func (t *copyTap) install(config *sarama.Config) {
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = t
}

func (t *copyTap) Dial(network, addr string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, addr, 2*time.Second)
	if err != nil {
		return nil, err
	}
	return &tappedConn{Conn: conn, tap: t}, nil
}

type tappedConn struct {
	net.Conn

	tap *copyTap

	mu         sync.Mutex
	unanswered []entry
}

// Read records the copies that were waiting for an answer, before the gate can act on it.
func (c *tappedConn) Read(answer []byte) (int, error) {
	n, err := c.Conn.Read(answer)
	c.mu.Lock()
	defer c.mu.Unlock()
	if n > 0 && len(c.unanswered) > 0 {
		c.tap.journal.record(c.unanswered...)
		c.unanswered = nil
	}
	return n, err
}

// Write is given one whole request, as sarama writes them.
func (c *tappedConn) Write(frame []byte) (int, error) {
	copies := recordsIn(frame)
	if len(copies) == 0 {
		return c.Conn.Write(frame)
	}
	c.mu.Lock()
	for _, r := range copies {
		c.unanswered = append(c.unanswered, entryFor(copied, c.tap.group, r.Value, 0, 0))
	}
	c.mu.Unlock()
	if len(c.tap.crash) == 0 || rand.IntN(crashOneIn) != 0 {
		return c.Conn.Write(frame)
	}
	if rand.IntN(2) == 0 {
		_, _ = c.Conn.Write(frame) // Nobody is left to tell.
	}
	// A gate that didn't wait for its copy would meanwhile call the handler, and commit.
	time.Sleep(300 * time.Millisecond)
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

var decompressor = kgo.DefaultDecompressor()

// recordsIn returns the records of a Produce request, and none for any other.
// It panics on one that it can't read, since the checker must not guess.
func recordsIn(frame []byte) []*kgo.Record {
	const sizeBytes = 4
	request := kmsg.NewPtrProduceRequest()
	if int16(binary.BigEndian.Uint16(frame[sizeBytes:])) != request.Key() {
		return nil
	}
	header := kbin.Reader{Src: frame[sizeBytes:]}
	header.Int16() // The key.
	request.SetVersion(header.Int16())
	header.Int32()          // The correlation ID.
	header.NullableString() // The client's ID.
	if request.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	if err := request.ReadFrom(header.Src); err != nil {
		panic(err)
	}
	var records []*kgo.Record
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			batches := &kmsg.FetchResponseTopicPartition{RecordBatches: partition.Records}
			read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, batches, decompressor, nil)
			if read.Err != nil {
				panic(read.Err)
			}
			records = append(records, read.Records...)
		}
	}
	return records
}
