package wait

import (
	"bytes"
	"encoding/json"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/input"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stated"
)

// Baseline is how some groups stood at an earlier time. For a partition or a
// group that it lacks, and so in the zero value, that time is the topic's beginning.
type Baseline struct {
	clusterID string
	topicIDs  map[string]string
	settled   map[stagePartition]int64 // A group's offsets below this one are not asked about.
}

// stagePartition names one partition that a group reads.
type stagePartition struct {
	stage     watermark.Stage
	partition int32
}

// ReadBaseline reads a file that `headgate status --json` wrote.
func ReadBaseline(path string) (*Baseline, error) {
	raw, err := input.File(path, maxBaselineSize)
	if err != nil {
		return nil, err
	}
	// PowerShell writes UTF-16.
	text := transform.NewReader(bytes.NewReader(raw), unicode.BOMOverride(transform.Nop))
	var saved savedStatus
	if err := json.NewDecoder(text).Decode(&saved); err != nil || len(saved.Topics) == 0 {
		return nil, errNoStatus
	}
	b := &Baseline{clusterID: saved.ClusterID, topicIDs: map[string]string{}, settled: map[stagePartition]int64{}}
	for _, topic := range saved.Topics {
		b.addTopic(topic.item)
	}
	return b, nil
}

func (b *Baseline) addTopic(topic savedTopic) {
	b.topicIDs[topic.Topic] = topic.TopicID
	for _, listed := range topic.Partitions {
		p := listed.item
		for group, commit := range p.Commits {
			settled := max(commit, p.PastMarkers[group])
			if commit < 0 || commit > *p.End {
				// A group with no commit, or with one beyond the end, had all that was there before it.
				settled = max(*p.Start, 0)
			}
			b.settled[stagePartition{watermark.Stage{Topic: topic.Topic, Group: group}, *p.Partition}] = settled
		}
	}
}

// checkpoint returns where the count of a partition begins, or nil if there is no baseline.
func (b *Baseline) checkpoint(stage watermark.Stage, partition int32) *checkpoint {
	if b == nil {
		return nil
	}
	return &checkpoint{passed: b.settled[stagePartition{stage, partition}]}
}

// asksAbout reports whether a late start or a break came after the baseline, or with no baseline whether it is recent.
func (b *Baseline) asksAbout(start stated.Start) bool {
	if b == nil {
		return start.IsRecent()
	}
	return start.Offset > b.settled[stagePartition{start.Stage, start.Partition}]
}

func (b *Baseline) topicID(topic string) string {
	if b == nil {
		return ""
	}
	return b.topicIDs[topic]
}

func (b *Baseline) checkCluster(id string) error {
	if b != nil && b.topicIDs != nil && b.clusterID != id {
		return fmt.Errorf("--since is a status of cluster %.100q, and this is cluster %q", b.clusterID, id)
	}
	return nil
}
