package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// batch is a record batch of a Fetch.
type batch struct{ kmsg.RecordBatch }

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	decompressor = kgo.DefaultDecompressor()
)

// batchesOf returns the whole batches at the start of a partition's data, which a fetch may cut short.
// legacy means that messages follow them in a format older than transactions.
func batchesOf(data []byte) (batches []batch, legacy bool, err error) {
	const lengthAt, lengthEnd, magicAt, checkedFrom = 8, 12, 16, 21
	for len(data) > magicAt {
		if data[magicAt] < 2 {
			return batches, true, nil
		}
		size := lengthEnd + int64(binary.BigEndian.Uint32(data[lengthAt:]))
		if size > int64(len(data)) {
			break
		}
		var b batch
		if b.ReadFrom(data[:size]) != nil || uint32(b.CRC) != crc32.Checksum(data[checkedFrom:size], castagnoli) {
			return nil, false, errors.New("a record batch is corrupt")
		}
		batches, data = append(batches, b), data[size:]
	}
	return batches, false, nil
}

func (b batch) lastOffset() int64   { return b.FirstOffset + int64(b.LastOffsetDelta) }
func (b batch) transactional() bool { return b.Attributes&0x10 != 0 }
func (b batch) control() bool       { return b.Attributes&0x20 != 0 }

// timestamp returns a record's, which is the batch's if the broker set it.
func (b batch) timestamp(r kmsg.Record) time.Time {
	if b.Attributes&0x08 != 0 {
		return time.UnixMilli(b.MaxTimestamp)
	}
	return time.UnixMilli(b.FirstTimestamp + r.TimestampDelta64)
}

// whole reports whether compaction has left the batch all its records.
func (b batch) whole() bool { return b.NumRecords == b.LastOffsetDelta+1 }

// hasRecordFrom reports whether the batch has a record at or after the offset. Its header nearly always tells.
func (b batch) hasRecordFrom(offset int64) (bool, error) {
	switch {
	case b.NumRecords == 0 || b.lastOffset() < offset:
		return false, nil
	case b.whole() || b.FirstOffset >= offset:
		return true, nil
	}
	records, err := b.records()
	if err != nil {
		return false, fmt.Errorf("the batch at offset %d can't be read: %w", b.FirstOffset, err)
	}
	return len(records) > 0 && b.FirstOffset+int64(records[len(records)-1].OffsetDelta) >= offset, nil
}

func (b batch) records() ([]kmsg.Record, error) {
	data, err := decompressor.Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&0x07))
	if err != nil {
		return nil, err
	}
	var records []kmsg.Record
	for range b.NumRecords {
		length, prefix := kbin.Varint(data)
		size := prefix + int(length)
		if prefix <= 0 || length < 0 || size > len(data) {
			return nil, kbin.ErrNotEnoughData
		}
		var r kmsg.Record
		if err := r.ReadFrom(data[:size]); err != nil {
			return nil, err
		}
		records, data = append(records, r), data[size:]
	}
	return records, nil
}
