package main

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// event is what an entry says has happened.
type event uint8

const (
	produced  event = iota + 1 // Kafka has acknowledged the payment.
	worked                     // A dependency has done its work on the payment or edge.
	handled                    // A gated handler was called, and will ack.
	refused                    // A gated handler was called, and will nack.
	held                       // A gate says that a hold has ended.
	faulted                    // A process of the group was given a fault.
	committed                  // A dependency has committed a transaction.
	aborted                    // A dependency has aborted a transaction.

	waiverBegan    // Waivers are about to be written.
	waiverEnded    // No gate may follow them any more.
	copied         // Kafka has answered a gate's copy of the message.
	rechecked      // A gated handler was called with a copy, and will ack.
	recheckRefused // A gated handler was called with a copy, and will nack.
	unanswered     // A gated handler was called, found an API down, and will report that.
	copyUnanswered // The same, with a copy.
	audited        // A gated process has compared its gate's count of early messages with its handler's.
	deadLettered   // The poison queue has taken the message.

	deleted   // The partition's refunds below the offset are about to be deleted.
	overtaken // The gate's status says that the archive's commit lies below the partition's start.
)

// entry is a line of the journal.
type entry struct {
	event event
	group group
	// detail is the edge's number within its payment. For the extractor it is how
	// many edges it made, for a hold the last blocker, for a fault its kind, and for a refund its marks.
	detail uint8
	// payment is, in an audit, how many marked deliveries the process has had.
	payment uint32
	// marks has the dependencies that a delivery's mark names, or that a waiver sets aside.
	marks dependencySet
	// without has the APIs that a handler didn't ask or that failed. For a call that it reports, it has that one.
	without dependencySet
	// The record's place in Kafka serves only to describe a violation. In an audit, offset is the gate's count.
	partition uint8
	offset    int64 // Its top byte is not stored.
}

// entrySize divides the size of a page. SIGKILL can cut a write short only at a
// page's end, so it leaves no part of an entry.
const entrySize = 16

// The two sets share the top byte of the offset.
const offsetBits, setBits = 56, 4

// journal is one file that every process appends to. The kernel orders the
// appends, so the file shows what came first without any clock, and it keeps
// them when the writer is killed.
type journal struct {
	file *os.File
	read int64
}

func openJournal(path string) (*journal, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	return &journal{file: file}, err
}

func (j *journal) close() { _ = j.file.Close() }

// record is safe for concurrent use. It panics on failure, since no process may
// go on to commit work that it has not recorded.
func (j *journal) record(entries ...entry) {
	b := make([]byte, 0, len(entries)*entrySize)
	for _, e := range entries {
		b = append(b, byte(e.event), byte(e.group), e.detail, e.partition)
		b = binary.BigEndian.AppendUint32(b, e.payment)
		b = binary.BigEndian.AppendUint64(b, uint64(e.without<<setBits|e.marks)<<offsetBits|uint64(e.offset))
	}
	if _, err := j.file.Write(b); err != nil {
		panic(err)
	}
}

// replay calls visit, in order, with the entries that are new since its last call.
func (j *journal) replay(visit func(entry)) error {
	buffer := make([]byte, 4096*entrySize)
	for {
		n, err := j.file.ReadAt(buffer, j.read)
		for b := buffer[:n]; len(b) >= entrySize; b = b[entrySize:] {
			visit(entry{
				event: event(b[0]), group: group(b[1]), detail: b[2], partition: b[3],
				payment: binary.BigEndian.Uint32(b[4:]), marks: dependencySet(b[8] & (1<<setBits - 1)), without: dependencySet(b[8] >> setBits),
				offset: int64(binary.BigEndian.Uint64(b[8:]) & (1<<offsetBits - 1)),
			})
			j.read += entrySize
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
