package wait

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/input"
)

// Baseline is how some groups stood at an earlier time. For a partition or a
// group that it lacks, and so in the zero value, that time is the topic's beginning.
type Baseline struct {
	clusterID string
	topicIDs  map[string]string
	marks     map[watermark.Stage]map[int32]mark
}

// maxBaselineSize bounds the file. A status has about 400 bytes for each partition.
const maxBaselineSize input.Megabytes = 20

var errNoStatus = errors.New("it is not what `headgate status --json` prints")

// savedStatus has the fields of a status that a baseline needs.
type savedStatus struct {
	ClusterID string                 `json:"cluster_id"`
	Topics    []complete[savedTopic] `json:"topics"`
}

type savedTopic struct {
	Topic      string                     `json:"topic"`
	TopicID    string                     `json:"topic_id"`
	Partitions []complete[savedPartition] `json:"partitions"`
}

func (t savedTopic) isComplete() bool { return t.Topic != "" }

type savedPartition struct {
	Partition *int32           `json:"partition"`
	Commits   map[string]int64 `json:"commits"`
	Start     *int64           `json:"start"`
	End       *int64           `json:"end"`
}

func (p savedPartition) isComplete() bool {
	return p.Partition != nil && p.Start != nil && p.End != nil
}

// complete is an item of a list, which stops the decoding if it lacks a field.
// A missing offset would read as 0, and a long list of empty items would fill the memory.
type complete[T interface{ isComplete() bool }] struct{ item T }

func (c *complete[T]) UnmarshalJSON(text []byte) error {
	if err := json.Unmarshal(text, &c.item); err != nil || !c.item.isComplete() {
		return errNoStatus
	}
	return nil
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
	b := &Baseline{saved.ClusterID, map[string]string{}, map[watermark.Stage]map[int32]mark{}}
	for _, listed := range saved.Topics {
		topic := listed.item
		b.topicIDs[topic.Topic] = topic.TopicID
		for _, listed := range topic.Partitions {
			p := listed.item
			for group, commit := range p.Commits {
				stage := watermark.Stage{Topic: topic.Topic, Group: group}
				if b.marks[stage] == nil {
					b.marks[stage] = map[int32]mark{}
				}
				// A group with no commit, or with one beyond the end, had all that was there before it.
				m := mark{commit: commit}
				if commit < 0 || commit > *p.End {
					m = mark{counted: max(*p.Start, 0)}
				}
				b.marks[stage][*p.Partition] = m
			}
		}
	}
	return b, nil
}

// mark returns where an account begins. With no baseline, that is the first commit that it sees.
func (b *Baseline) mark(stage watermark.Stage, partition int32, firstCommit int64) mark {
	if b == nil {
		return mark{commit: firstCommit}
	}
	return b.marks[stage][partition]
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
