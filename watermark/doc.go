// Package watermark tracks how far Kafka consumer groups have committed, and
// holds a message until every group that it depends on is past it.
//
// Start with [NewTracker], once in a process, and call [Tracker.Wait] before you handle a record:
//
//	tracker, err := watermark.NewTracker(watermark.Config{Brokers: brokers}, logger)
//	...
//	position := watermark.Position{Topic: "payments", Partition: 3, Offset: 1042}
//	err = tracker.Wait(ctx, position, watermark.Dependency{Topic: "payments", Group: "graph"})
//
// A committed offset is the next one to read, so a message may pass once every
// dependency's committed offset is greater than its own. Whatever is unknown
// holds: no commit, an error, or a reading older than [Config.MaxAge].
//
// A service on a Watermill router uses package headgate, which makes these calls for it.
// Other code can go further:
//
//   - [Tracker.CatchUp] waits until the dependencies are past all that has been written so far.
//   - [Tracker.NewWatch] adds waivers, a [Status] and a log. Its [Cursor] follows one
//     partition, and judges a redelivered message by a fresh reading.
//   - [ParseDependencies] reads dependencies from a flag or a file.
//   - [WaiveFleet] sets a dependency aside in every instance of a service.
package watermark
