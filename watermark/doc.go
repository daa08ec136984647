// Package watermark tracks how far Kafka consumer groups have committed, and
// holds a message until every group that it depends on is past it.
//
// A process needs one [Tracker]. Services on a Watermill router hand it to a
// gate from package headgate and need nothing else from here. Other code calls
// [Tracker.Wait], or for status, waivers and a check on redelivered messages,
// makes a [Watch] and follows each partition with a [Cursor].
//
// A committed offset is the next one to read, so a message may pass once every
// dependency's committed offset is greater than its own. Whatever is unknown
// holds: no commit, an error, or a reading older than [Config.MaxAge].
package watermark
