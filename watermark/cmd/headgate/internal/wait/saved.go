package wait

import (
	"encoding/json"
	"errors"

	"github.com/headgate/headgate/watermark/cmd/headgate/internal/input"
)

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
	Partition   *int32           `json:"partition"`
	Commits     map[string]int64 `json:"commits"`
	PastMarkers map[string]int64 `json:"past_markers"`
	Start       *int64           `json:"start"`
	End         *int64           `json:"end"`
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
