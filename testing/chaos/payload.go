package main

import "encoding/binary"

// payload is the value of a record. A payment has edge 0.
func payload(payment uint32, edge uint8) []byte {
	return append(binary.BigEndian.AppendUint32(nil, payment), edge)
}

// entryFor describes a record by its value, which no mistake about offsets can affect.
func entryFor(what event, g group, value []byte, partition int32, offset int64) entry {
	return entry{
		event: what, group: g, payment: binary.BigEndian.Uint32(value), detail: value[4],
		partition: uint8(partition), offset: offset,
	}
}
