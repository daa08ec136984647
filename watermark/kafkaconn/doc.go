// Package kafkaconn is how Headgate's own packages reach Kafka. Make a [Client] with [New], and call
// [Client.Metadata], by whose answer the other calls are routed. A subscriber uses [NewMember] instead.
//
// The package is not for users, and any release may change it. It can be imported only
// because no internal folder can serve both the tracker and the middleware.
//
// sarama does the framing, TLS, logins and record decoding. This package adds calls that end with
// their context, a connection for each group, routing, and keeping to one cluster. It repeats only
// a read whose connection turns out to be closed. It imports nothing of ours.
//
// A call passes through these types, each in the file of its name:
//
//   - Client picks the broker, by its routes.
//   - broker picks the queue for the kind of request, and keeps the quotas.
//   - queue sends its calls one at a time.
//   - link holds the queue's connection, and replaces it.
//   - connector limits the attempts to connect to one address, which the dialer makes.
//   - conn is one connection.
package kafkaconn
