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

// Releases counts the deliveries of a topic that a gate has let go, early or not, since it began to cover the topic.
type Releases struct {
	Topic      string `json:"topic"`
	Deliveries uint64 `json:"deliveries"`
}

// Backlog is what one subscription has yet to handle on a partition, counted in offsets.
type Backlog struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// ConsumerGroup and Handler say whose it is, as in [HeldMessage].
	ConsumerGroup string `json:"consumer_group,omitempty"`
	Handler       string `json:"handler,omitempty"`
	// Releasable could be handled now: it lies between the subscription's position and the watermark.
	Releasable int64 `json:"releasable"`
	// Held lies between the watermark and the partition's end. More instances would not help with it.
	Held int64 `json:"held"`
}

// Retention says how long the oldest message at the gate on a partition has before Kafka may delete it.
type Retention struct {
	// Topic is set for a copy, to the topic that it lies in. The retention is then that topic's.
	Topic string `json:"topic,omitempty"`
	// Unknown, if set, says why the topic's settings can't be read. The fields below are then zero.
	Unknown string `json:"unknown,omitempty"`
	// Period is how long the topic keeps a record, or zero if time deletes nothing.
	Period time.Duration `json:"period_ns"`
	// Setting is the one that gave Period: retention.ms, or on a compacted topic perhaps delete.retention.ms.
	Setting string `json:"setting,omitempty"`
	// Left is the time until the message is that old, and negative once it is.
	Left time.Duration `json:"left_ns"`
	// SizeLimited means that the topic has a retention.bytes, which may delete it sooner.
	SizeLimited bool `json:"size_limited"`
}

// WaiverTopicStatus is how the tracker stands with its waiver topic.
type WaiverTopicStatus struct {
	Topic string `json:"topic"`
	// Problem, if set, says why no waiver of the topic is in force.
	Problem string `json:"problem,omitempty"`
	// Voided, if set, says what ended every waiver before VoidedAt: a record that was refused, or the
	// topic's recreation. Later waivers work. It is shown for as long as a waiver can last.
	Voided   string    `json:"voided,omitempty"`
	VoidedAt time.Time `json:"voided_at,omitzero"`
}

// RecheckTopicStatus says whether a gate's recheck topic serves its purpose.
type RecheckTopicStatus struct {
	Topic string `json:"topic"`
	// Problem, if set, says why the topic can take no copy. No message can go early until it is mended.
	Problem string `json:"problem,omitempty"`
	// Unread is the number of records on the topic while nothing reads it. It is zero while something does.
	Unread int64 `json:"unread,omitempty"`
}
