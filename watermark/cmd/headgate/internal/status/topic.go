package status

import (
	"cmp"
	"slices"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/retention"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stated"
)

// topicStatus is one topic of the report.
type topicStatus struct {
	Topic string `json:"topic"`
	// TopicID tells a later reader whether it is still the same topic.
	TopicID string `json:"topic_id,omitempty"`
	// Held is false for a topic that only a stage reads.
	Held bool `json:"held"`
	// The finding's lag is the sum of the partitions' known lags. Its other fields are those of the worst partition.
	lag.Finding
	// The margin is that of the oldest record among the partitions, with the first error of any of them.
	retention.Margin
	// DeletedUnread counts, by group, the offsets that are gone and that its commits haven't passed.
	DeletedUnread map[string]int64 `json:"deleted_unread,omitempty"`
	// NeverRead has the groups that state a late start or a break. MetadataError says why there may be more.
	NeverRead     []stated.Start    `json:"never_read,omitempty"`
	MetadataError string            `json:"metadata_error,omitempty"`
	Group         *groupLag         `json:"group,omitempty"`
	Partitions    []partitionStatus `json:"partitions"`

	groups []string        // These are the keys of each partition's Commits, in order.
	oldest partitionStatus // This partition's margin is the topic's.
}

// partitionStatus is one row of a topic's table.
type partitionStatus struct {
	Partition int32            `json:"partition"`
	Commits   map[string]int64 `json:"commits"`
	// PastMarkers has, for a group whose commit stands before transaction markers, the offset after them.
	PastMarkers map[string]int64 `json:"past_markers,omitempty"`
	Watermark   int64            `json:"watermark"`
	Start       int64            `json:"start"`
	End         int64            `json:"end"`
	lag.Finding
	// The margin is that of the first record that the slowest group on this topic hasn't passed.
	retention.Margin
	Group *groupLag `json:"group,omitempty"`

	slowest string // This group is furthest behind. It is empty if every group has passed every record.
	next    int64  // This is the first offset that the slowest group hasn't passed.
}

// topicQuery says what to show of one topic.
type topicQuery struct {
	topic        string
	held         bool
	dependencies []watermark.Dependency // The least watermark of these is the topic's.
	readers      []watermark.Stage      // The commits of these stages are shown.
	read         []watermark.Stage      // Any of these stages may know the partitions' ends.
	group        string                 // This is the group that waits, if one was given.
}

// status answers the query, but for the margins.
func (q topicQuery) status(s kafka.Snapshot, bounds kafka.TopicBounds) topicStatus {
	t := topicStatus{
		Topic:         q.topic,
		TopicID:       bounds.ID,
		Held:          q.held,
		DeletedUnread: map[string]int64{},
		Partitions:    q.rows(s, bounds),
	}
	for _, stage := range q.readers {
		t.addReader(stage.Group, s.OfStage(stage))
	}
	t.addFindings(s, q.dependencies)
	if q.group != "" {
		t.addGroup(q.group, s.OfStage(watermark.Stage{Topic: q.topic, Group: q.group}))
	}
	if kafka.CountPartitions(s.Of(q.dependencies[0])) == 0 && t.Partitions[0].End == lag.Unknown {
		t.Partitions = []partitionStatus{}
	}
	return t
}

// rows returns a row for each partition, with its start and its end.
func (q topicQuery) rows(s kafka.Snapshot, bounds kafka.TopicBounds) []partitionStatus {
	rows := make([]partitionStatus, len(s.Of(q.dependencies[0])))
	for p := range rows {
		start, err := bounds.Start(int32(p))
		rows[p] = partitionStatus{
			Partition:   int32(p),
			Commits:     map[string]int64{},
			PastMarkers: map[string]int64{},
			Start:       start,
			End:         lag.Unknown,
		}
		if err != nil {
			rows[p].Unknown = err.Error()
		}
	}
	for _, stage := range q.read {
		for p, standing := range s.OfStage(stage) {
			rows[p].End = max(rows[p].End, standing.End)
		}
	}
	return rows
}

// addReader adds the commits of a group that reads the topic.
func (t *topicStatus) addReader(group string, standings []watermark.Standing) {
	t.groups = append(t.groups, group)
	for p, s := range standings {
		row := &t.Partitions[p]
		row.Commits[group] = s.Committed
		if passed := lag.Passed(s); passed != s.Committed {
			row.PastMarkers[group] = passed
		}
		if s.Watermark == lag.Unknown && s.State != watermark.StateNeverCommitted {
			continue
		}
		if n := lag.Deleted(lag.Passed(s), row.Start); n > 0 {
			t.DeletedUnread[group] += n
		}
		next := max(lag.Passed(s), row.Start)
		lags := next != lag.Unknown && next < row.End
		isSlowest := row.slowest == "" || next < row.next
		if lags && isSlowest {
			row.slowest = group
			row.next = next
		}
	}
}

// addStated adds what the commits of a group that reads the topic state.
func (t *topicStatus) addStated(result stated.Result) {
	t.NeverRead = append(t.NeverRead, result.Starts...)
	if result.Err != nil {
		t.MetadataError = result.Err.Error()
	}
}

// addFindings gives each partition its least watermark and its worst finding, and sums them up for the topic.
func (t *topicStatus) addFindings(s kafka.Snapshot, dependencies []watermark.Dependency) {
	for i, d := range dependencies {
		for p, standing := range s.Of(d) {
			row := &t.Partitions[p]
			finding := lag.Of(standing, row.Start, row.End)
			if i == 0 || lag.WorstFirst(finding, row.Finding) < 0 {
				row.Finding = finding
			}
			if i == 0 || standing.Watermark < row.Watermark {
				row.Watermark = standing.Watermark
			}
		}
	}
	t.Finding = slices.MinFunc(t.Partitions, worstPartitionFirst).Finding
	t.Lag = lag.Unknown
	for _, row := range t.Partitions {
		t.Lag = lag.AddKnown(t.Lag, row.Lag)
	}
}

func worstPartitionFirst(a, b partitionStatus) int { return lag.WorstFirst(a.Finding, b.Finding) }

// worstTopicFirst orders topics by their findings, and then puts those first that a group never read whole.
func worstTopicFirst(a, b topicStatus) int {
	neverRead := func(t topicStatus) int { return min(len(t.NeverRead), 1) }
	return cmp.Or(lag.WorstFirst(a.Finding, b.Finding), neverRead(b)-neverRead(a))
}

func (t topicStatus) position(row partitionStatus) watermark.Position {
	return watermark.Position{Topic: t.Topic, Partition: row.Partition, Offset: row.next}
}

// unpassed returns the first offset that a group hasn't passed, for each partition that has one.
func (t topicStatus) unpassed() (positions []watermark.Position) {
	for _, row := range t.Partitions {
		if row.slowest != "" {
			positions = append(positions, t.position(row))
		}
	}
	return positions
}

// addMargins takes the margins of the positions that unpassed gave.
func (t *topicStatus) addMargins(margins map[watermark.Position]retention.Margin) {
	var unknown string
	for i := range t.Partitions {
		row := &t.Partitions[i]
		if row.slowest != "" {
			margin := margins[t.position(*row)]
			margin.Unknown = cmp.Or(row.Unknown, margin.Unknown)
			row.Margin = margin
		}
		unknown = cmp.Or(unknown, row.Unknown)
		if row.OlderThan(t.oldest.Margin) {
			t.oldest = *row
		}
	}
	t.Margin = t.oldest.Margin
	t.Unknown = unknown
}
