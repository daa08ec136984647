package wait

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/headgate/headgate/watermark"
)

// Baseline is how some groups stood at an earlier time. For a partition or a
// group that it lacks, and so in the zero value, that time is the topic's beginning.
type Baseline struct {
	clusterID string
	topicIDs  map[string]string
	marks     map[watermark.Stage]map[int32]mark
}

// ReadBaseline reads a file that `headgate status --json` wrote.
func ReadBaseline(path string) (*Baseline, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // Without the path, which the caller has.
	}
	defer func() { _ = file.Close() }()
	var saved struct {
		ClusterID string `json:"cluster_id"`
		Topics    []struct {
			Topic      string
			TopicID    string `json:"topic_id"`
			Partitions []struct {
				Partition  int32
				Commits    map[string]int64
				Start, End int64
			}
		}
	}
	// PowerShell writes UTF-16.
	if err := json.NewDecoder(transform.NewReader(file, unicode.BOMOverride(transform.Nop))).Decode(&saved); err != nil || len(saved.Topics) == 0 {
		return nil, errors.New("it is not what `headgate status --json` prints")
	}
	b := &Baseline{saved.ClusterID, map[string]string{}, map[watermark.Stage]map[int32]mark{}}
	for _, topic := range saved.Topics {
		b.topicIDs[topic.Topic] = topic.TopicID
		for _, p := range topic.Partitions {
			for group, commit := range p.Commits {
				stage := watermark.Stage{Topic: topic.Topic, Group: group}
				if b.marks[stage] == nil {
					b.marks[stage] = map[int32]mark{}
				}
				// A group with no commit, or with one beyond the end, had all that was there before it.
				m := mark{commit: commit}
				if commit < 0 || commit > p.End {
					m = mark{counted: max(p.Start, 0)}
				}
				b.marks[stage][p.Partition] = m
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
