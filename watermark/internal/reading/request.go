package reading

import "time"

// Request is a question for Kafka, and a pointer to one of the types below. Its fields
// must not be changed, and each must be answered.
type Request interface{ AskedAt() time.Time }

// Answer is what Kafka says to a request, and embeds the request that it answers.
type Answer interface{ AskedAt() time.Time }

// Asked is the part of every request that says when it was begun.
type Asked struct{ At time.Time }

// AskedAt returns when the request was begun. An answer is as old as its request.
func (a Asked) AskedAt() time.Time { return a.At }

// Partitions names partitions by topic.
type Partitions = map[string][]int32

// Offset is one partition's part of an answer.
type Offset struct {
	Offset int64
	// Unbroken is what a commit's metadata states. Only a [CommitsRead] has it.
	Unbroken Unbroken
	Err      error
}

// Unbroken is a group's statement that it has read a partition without a break from an offset on.
type Unbroken struct {
	Stated bool // If this is false, From means nothing.
	From   int64
}

// ReadCommits asks for a reading of a group.
type ReadCommits struct {
	Asked

	Group      string
	Partitions Partitions
}

// CommitsRead answers ReadCommits. Offsets[topic][i] is the commit on Partitions[topic][i].
type CommitsRead struct {
	*ReadCommits

	Offsets     map[string][]Offset
	Coordinator int32
	Err         error
}

// ReadMetadata asks which brokers there are, and about some topics.
type ReadMetadata struct {
	Asked

	Topics []string
}

// MetadataRead answers ReadMetadata.
type MetadataRead struct {
	*ReadMetadata

	Infos map[string]TopicInfo // Infos has an entry for each topic.
	// Gone has the brokers that have left the cluster, and when another last listed each.
	Gone map[int32]time.Time
}

// TopicInfo is what a broker says of a topic.
type TopicInfo struct {
	ID         [16]byte // ID is zero before Kafka 2.8.
	Partitions int
	Err        error
}

// ReadEnds asks for high watermarks, to check commits against.
type ReadEnds struct {
	Asked

	Partitions Partitions
}

// EndsRead answers one leader's share of a ReadEnds. Offsets[topic][i] is the end of Share[topic][i].
type EndsRead struct {
	*ReadEnds

	Leader  int32
	Share   Partitions
	Offsets map[string][]Offset
}

// ReadStarts asks for the offsets at which logs start.
type ReadStarts struct {
	Asked

	Partitions Partitions
}

// StartsRead answers one leader's share of a ReadStarts. Offsets[topic][i] is the start of Share[topic][i].
type StartsRead struct {
	*ReadStarts

	Share   Partitions
	Offsets map[string][]Offset
}

// ReadTarget asks where the leaders' logs end, on all of one topic's partitions. The
// list of partitions must be read anew, by answering ReadMetadata first.
type ReadTarget struct {
	ReadMetadata

	// Replicated asks for the high watermarks instead, which a new leader doesn't cut back.
	Replicated bool
}

// TargetRead answers ReadTarget, with all the ends or the error that any of them gave.
type TargetRead struct {
	*ReadTarget

	Ends []int64
	Err  error
}

// ReadProbes asks what lies between a group's commits and a target.
type ReadProbes struct {
	Asked

	Topic  string
	Probes []Probe
	// SkipDeleted has each probe pass over the offsets that retention has deleted.
	SkipDeleted bool
}

// ProbesRead answers ReadProbes, with a copy of each probe that is filled in.
type ProbesRead struct {
	*ReadProbes

	Results []Probe
}

// Probe asks how far, from an offset on, a partition has nothing to give a group.
type Probe struct {
	Partition int32
	From      int64
	LogEnd    int64 // LogEnd is where the leader's log was last seen to end.

	// The answer fills these in.
	To   int64
	Stop Stop
	Err  error
}

// Stop is what ended a probe.
type Stop int

// These are the stops.
const (
	AtEnd          Stop = iota // Nothing is left for the group, as far as the probe went.
	AtRecord                   // There is a record that the group will be given.
	AtOpen                     // There is a transaction that is still open.
	AtDeleted                  // The log starts beyond the probe.
	AtUnreplicated             // The probe is at the high watermark, and the leader's log has more.
)

// RetentionConfig is a topic's limits on how long it keeps a record.
type RetentionConfig struct {
	Time        time.Duration // Time is zero if time deletes nothing.
	Setting     string        // Setting names the topic's setting that gave Time.
	SizeLimited bool
	Err         error
}

// Near reports whether a record of that age has less than a quarter of the time left.
func (r RetentionConfig) Near(age time.Duration) bool { return r.Time > 0 && r.Time-age < r.Time/4 }

// ReadRetention asks for a topic's retention.
type ReadRetention struct {
	Asked

	Topic string
}

// RetentionRead answers ReadRetention.
type RetentionRead struct {
	*ReadRetention
	RetentionConfig
}
