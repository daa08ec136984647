package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// crashOneIn writes of copies is the last of a process that was told to crash. So it has handled some early messages, and not committed all.
const crashOneIn = 20

// copyWatcher is the dialer of a gate's producer. It records each copy when Kafka answers its write.
// After SIGUSR2 it kills its process at one of the next: before the write, or between that and the handler.
type copyWatcher struct {
	group   group
	journal *journal
	crash   chan os.Signal
}

// watchingCopies returns the sarama config for a tracker, from which its gate's producer takes the way to the brokers.
func watchingCopies(g group, j *journal) *sarama.Config {
	w := &copyWatcher{group: g, journal: j, crash: make(chan os.Signal, 1)}
	signal.Notify(w.crash, syscall.SIGUSR2)

	config := sarama.NewConfig()
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = w
	config.Net.MaxOpenRequests = 1 // So the next bytes that are read answer the latest write.
	config.Net.ReadTimeout = 3 * time.Second
	return config
}

func (w *copyWatcher) Dial(network, addr string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, addr, 3*time.Second) //nolint:noctx // sarama gives a dialer no context.
	if err != nil {
		return nil, err
	}
	return &watchedConn{Conn: conn, watcher: w}, nil
}

type watchedConn struct {
	net.Conn

	watcher    *copyWatcher
	unanswered atomic.Pointer[[]*kgo.Record]
}

// Write is given one whole request: its size, and then its API key.
func (c *watchedConn) Write(request []byte) (int, error) {
	if kmsg.Key(binary.BigEndian.Uint16(request[4:])) != kmsg.Produce {
		return c.Conn.Write(request)
	}
	if len(c.watcher.crash) > 0 && rand.IntN(crashOneIn) == 0 {
		c.crash(request)
	}
	c.unanswered.Store(new(producedRecords(request)))
	return c.Conn.Write(request)
}

func (c *watchedConn) Read(answer []byte) (int, error) {
	n, err := c.Conn.Read(answer)
	if err != nil {
		return n, err
	}
	if copies := c.unanswered.Swap(nil); copies != nil {
		for _, record := range *copies {
			c.watcher.journal.record(entryFor(copied, c.watcher.group, record.Value, 0, 0))
		}
	}
	return n, nil
}

func (c *watchedConn) crash(request []byte) {
	if rand.IntN(2) == 0 {
		_, _ = c.Conn.Write(request) // Nobody is left to tell.
	}
	// A gate that didn't wait for its copy would meanwhile call the handler, and commit.
	time.Sleep(300 * time.Millisecond)
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// producedRecords returns the records of a Produce request. It panics if it can't read that, since the proof would be void.
func producedRecords(frame []byte) []*kgo.Record {
	header := kbin.Reader{Src: frame[6:]} // The size and the API key are known.
	request := kmsg.ProduceRequest{Version: header.Int16()}
	header.Int32()          // The correlation ID.
	header.NullableString() // The client ID.
	if err := request.ReadFrom(header.Src); err != nil {
		panic(err)
	}
	var records []*kgo.Record
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			batches := &kmsg.FetchResponseTopicPartition{RecordBatches: p.Records}
			read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, batches, kgo.DefaultDecompressor(), nil)
			if read.Err != nil || len(read.Records) == 0 {
				panic(fmt.Sprintf("a Produce request has no record that can be read: %v", read.Err))
			}
			records = append(records, read.Records...)
		}
	}
	return records
}
