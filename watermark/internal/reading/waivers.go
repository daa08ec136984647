package reading

import "time"

// ReadWaivers asks for the waiver topic's metadata, and then for its records from an offset on.
type ReadWaivers struct {
	ReadMetadata

	From int64
}

// WaiversRead answers ReadWaivers. The batch is left empty unless Info is of a topic with one partition.
type WaiversRead struct {
	*ReadWaivers
	WaiverBatch

	Info TopicInfo
}

// WaiverBatch is some records of the waiver topic, in order.
type WaiverBatch struct {
	Records []WaiverEntry
	// Start is where the reading began: where it was asked to, or at the oldest record if that offset is out of range.
	Start int64
	// Next is where to go on, and End the high watermark. Short of that, Next is above Start.
	Next, End int64
	Err       error
}

// WaiverEntry is a record of the waiver topic. With Err set it was not understood, and has only Since and Offset.
type WaiverEntry struct {
	WaiverTerms

	Offset int64
	Err    error
}

// WaiverTerms sets one group aside for all gates with one name.
type WaiverTerms struct {
	Gate, Group    string
	Author, Reason string
	Since          time.Time // Since is the record's timestamp.
	Until          time.Time // Until is zero in a record that enforces.
}
