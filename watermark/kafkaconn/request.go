package kafkaconn

import (
	"time"

	"github.com/IBM/sarama"
)

// api is one of Kafka's requests, and the versions of it that this package can use.
type api struct {
	name       string
	key        int16
	minVersion int16
	maxVersion int16
}

var (
	apiProduce = &api{"Produce", 0, 3, 7}
	// Version 10 of Fetch is the first with zstd, and the last that the leader always answers itself.
	apiFetch       = &api{"Fetch", 1, 4, 10}
	apiListOffsets = &api{"ListOffsets", 2, 1, 6}
	// Below version 4, Metadata creates topics. Version 10 has their IDs.
	apiMetadata     = &api{"Metadata", 3, 4, 10}
	apiOffsetCommit = &api{"OffsetCommit", 8, 2, 8}
	// Below version 2, OffsetFetch has no error for the group.
	apiOffsetFetch     = &api{"OffsetFetch", 9, 2, 8}
	apiFindCoordinator = &api{"FindCoordinator", 10, 0, 3}
	apiListGroups      = &api{"ListGroups", 16, 0, 4}
	apiDescribeConfigs = &api{"DescribeConfigs", 32, 0, 4}
)

// sender makes one of sarama's calls, in the highest version that both sides know.
type sender func(b *sarama.Broker, version int16) (reply, error)

// request is what to ask a broker, and how to treat the call.
type request struct {
	kind

	send sender
	// connections, if above 1, is how many the requests of this kind may open while those that they have are in use.
	connections int
	// write means that the request must not reach the broker twice.
	write bool
	// awaitLogin makes the call wait for a login, however slow.
	awaitLogin bool
	// briefIfSilent cuts the wait short for a broker that is known to be silent.
	briefIfSilent bool
	// extra is added to the time for the answer.
	extra time.Duration
}

// kind names the requests that share a connection.
type kind struct {
	api    *api
	name   string // This is the group or topic that alone may make them slow, if there is one.
	number int    // It tells apart the connections of a request that has several.
}

// anyKind names the connection on which an on-demand client sends every request that finds it free.
var anyKind = kind{}

// keptWhileIdle reports whether the connection stays open however long it is unused.
// Metadata goes to each broker in turn, which takes long in a large cluster.
func (k kind) keptWhileIdle() bool { return k == anyKind || k.api == apiMetadata }

// reply has one of the responses. sarama gives them no common type.
type reply struct {
	from string // This is the broker's address.

	produce     *sarama.ProduceResponse
	fetch       *sarama.FetchResponse
	offsets     *sarama.OffsetResponse
	metadata    *sarama.MetadataResponse
	commit      *sarama.OffsetCommitResponse
	commits     *sarama.OffsetFetchResponse
	coordinator *sarama.FindCoordinatorResponse
	groups      *sarama.ListGroupsResponse
	configs     *sarama.DescribeConfigsResponse
}

// outcome is how a call has ended.
type outcome struct {
	reply reply
	err   error
}

// throttle returns for how long after this reply its connection takes no request.
func (r reply) throttle() time.Duration {
	var millis int32
	switch {
	case r.produce != nil:
		return r.produce.ThrottleTime
	case r.fetch != nil:
		return r.fetch.ThrottleTime
	case r.coordinator != nil:
		return r.coordinator.ThrottleTime
	case r.configs != nil:
		return r.configs.ThrottleTime
	case r.offsets != nil:
		millis = r.offsets.ThrottleTimeMs
	case r.metadata != nil:
		millis = r.metadata.ThrottleTimeMs
	case r.commit != nil:
		millis = r.commit.ThrottleTimeMs
	case r.commits != nil:
		millis = r.commits.ThrottleTimeMs
	case r.groups != nil:
		millis = r.groups.ThrottleTime
	}
	return time.Duration(millis) * time.Millisecond
}
