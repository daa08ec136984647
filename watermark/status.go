package watermark

import "time"

// Status is a snapshot of a gate. It shares no memory with it.
type Status struct {
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// ClusterID is the Kafka cluster that the tracker reads, or empty if that gives no ID.
	ClusterID string `json:"cluster_id"`
	// Partitions has every partition of every covered topic, in order, whether
	// or not this process consumes it. A topic with none known shows partition 0.
	Partitions []PartitionStatus `json:"partitions"`
	// Totals has one element for each topic and dependency.
	Totals []Totals `json:"totals"`
	// Groups has one element for each group that the gate depends on.
	Groups []GroupTotals `json:"groups"`
	// Releases has one element for each topic.
	Releases []Releases `json:"releases,omitempty"`
	// OwnHolds has the partitions that the gate holds for a reason of its own, and not for a dependency.
	OwnHolds []OwnHold `json:"own_holds,omitempty"`
	// Lost has one element for each topic and group of the gate's subscribers that has lost offsets.
	Lost []Lost `json:"lost,omitempty"`
	// Backlogs has one element for each subscription and partition of which a message has reached the gate.
	Backlogs []Backlog `json:"backlogs,omitempty"`
	// Waivers has the fleet's waivers that are in force for the gate, and WaiverTopic is nil if the tracker reads none.
	Waivers     []Waiver           `json:"waivers,omitempty"`
	WaiverTopic *WaiverTopicStatus `json:"waiver_topic,omitempty"`
	// Recheck is how the copies of early messages stand, by their originals' positions. It is nil if the gate makes none.
	Recheck *Status `json:"recheck,omitempty"`
	// RecheckTopic is nil if the gate makes no copies.
	RecheckTopic *RecheckTopicStatus `json:"recheck_topic,omitempty"`
}

// OwnHold is a partition that a gate holds for a reason of its own.
type OwnHold struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Held has the offset -1 if no message has arrived yet.
	Held   HeldMessage `json:"held"`
	State  State       `json:"state"`
	Detail string      `json:"detail,omitempty"`
	// Deliveries is how often the message has been delivered, in [StateRedelivering].
	Deliveries int `json:"deliveries,omitempty"`
}

// Lost counts the offsets that retention deleted before a gate's own group had handled them, since the gate was made.
type Lost struct {
	Topic         string `json:"topic"`
	ConsumerGroup string `json:"consumer_group"`
	Offsets       uint64 `json:"offsets"`
}

// PartitionStatus is how a gate stands on one partition.
type PartitionStatus struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Watermark is the least among the dependencies that aren't waived. It is
	// -1 if any of those has none, or if all are waived.
	Watermark int64 `json:"watermark"`
	// Held has the messages that are held now, the longest held first.
	Held []HeldMessage `json:"held"`
	// Dependencies are in the order of the config. One that holds several
	// messages is shown as it stands for the longest held.
	Dependencies []Standing `json:"dependencies"`
	// Age is that of the oldest message at the gate, by its timestamp: one that is held,
	// or the latest to have passed in the last 10 s, as it was then. It is zero if there is none.
	Age time.Duration `json:"age_ns,omitempty"`
	// Retention is nil until a message of the topic is 5 s old at the gate, and while there is none here.
	Retention *Retention `json:"retention,omitempty"`
}

// HeldMessage is a message that is held now.
type HeldMessage struct {
	Offset int64     `json:"offset"`
	Since  time.Time `json:"since"`
	// ConsumerGroup and Handler say who is waiting, where that is known. The gate's
	// subscriber knows the first, and the middleware the second.
	ConsumerGroup string `json:"consumer_group,omitempty"`
	Handler       string `json:"handler,omitempty"`
}

// Totals counts what one dependency has done since its gate began to cover the topic.
type Totals struct {
	Dependency Dependency `json:"dependency"`
	// Holds counts the ended holds whose last blocker it was, and HeldFor sums them.
	Holds   uint64        `json:"holds"`
	HeldFor time.Duration `json:"held_for_ns"`
	// HoldBuckets is a cumulative histogram of those holds.
	HoldBuckets []Bucket `json:"hold_buckets"`
	// EarlyWaived, EarlyStale, EarlySkipped and EarlyUnproven count the deliveries that went early with it first in Early.Behind.
	EarlyWaived   uint64 `json:"early_waived"`
	EarlyStale    uint64 `json:"early_stale"`
	EarlySkipped  uint64 `json:"early_skipped"`
	EarlyUnproven uint64 `json:"early_unproven"`
}

// Bucket counts the holds that lasted UpTo or less.
type Bucket struct {
	UpTo  time.Duration `json:"up_to_ns"`
	Holds uint64        `json:"holds"`
}

// GroupTotals counts the tracker's readings of a group, for all of its gates together.
type GroupTotals struct {
	Group    string `json:"group"`
	Readings uint64 `json:"readings"`
	// Errors counts the readings that failed, in whole or for a partition.
	Errors uint64 `json:"errors"`
	// Waived means that the group is waived for this gate, by the process or the fleet.
	Waived bool `json:"waived"`
	// KeepingUp means that it is waived, has come back to within 10 s of the messages that go
	// early, and isn't reported unavailable. Enforcing it would cause no long hold.
	KeepingUp bool `json:"keeping_up"`
}
