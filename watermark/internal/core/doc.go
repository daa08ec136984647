// Package core makes the tracker's decisions: what may pass, and what to read
// next. It has no I/O, lock, channel, goroutine or clock.
//
// Its caller tells a [Tracker] what has happened, with a time that rises at each
// call: a message has arrived, or Kafka has answered. Then it calls
// [Tracker.Ready], sends the requests and wakes the holds that it is given.
//
// Each type changes only its own fields, and knows only those to its right:
//
//	Tracker > Watch > Cover > Hold > Watched > dependency > stage > group > commits > topic
//
// To read it, start at commits.go, which has the rule itself, and go on to
// dependency.go, hold.go and tracker.go.
package core
