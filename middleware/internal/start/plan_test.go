package start

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

func TestThePlanForAPartition(t *testing.T) {
	stating := func(offset int64, metadata string) commit {
		return parse(kafkaconn.OffsetAndMetadata{Offset: offset, Metadata: metadata})
	}
	none := stating(kafkaconn.NoCommit, "")
	// The plan is for the last partition of each topic. Its log is from 10 to 100, and a leader once gave 90 as the end.
	for name, c := range map[string]struct {
		topic     []commit
		situation situation
		offset    int64
		metadata  string
	}{
		"a new group":                    {[]commit{none, none}, newGroup, 90, "headgate/1 began=90 partitions=2"},
		"a new group's second member":    {[]commit{stating(7, "headgate/1 partitions=2"), none}, newGroup, 90, "headgate/1 began=90 partitions=2"},
		"added since the group began":    {[]commit{stating(7, "headgate/1 partitions=1"), none}, addedPartition, 10, "headgate/1 began=10"},
		"added to another client's":      {[]commit{stating(7, "partitions=2"), none}, addedPartition, 10, "headgate/1 began=10"},
		"three offsets deleted":          {[]commit{stating(7, "headgate/1 began=1 skipped=8-20:a")}, deleted, 10, "headgate/1 resumed=10 skipped=8-20:a"},
		"two offsets deleted":            {[]commit{stating(8, "headgate/1 began=1")}, maybeMarkers, 10, "headgate/1 continued=10"},
		"two deleted, after a break":     {[]commit{stating(8, "headgate/1 resumed=5")}, maybeMarkers, 10, "headgate/1 resumed=10"},
		"beyond the end":                 {[]commit{stating(101, "headgate/1 began=50 skipped=101-200:a")}, beyondEnd, 10, "headgate/1 resumed=10"},
		"a commit that came late":        {[]commit{stating(50, "headgate/1 began=20")}, inRange, 50, "headgate/1 began=20"},
		"above an end that has returned": {[]commit{stating(100, "headgate/1 began=95")}, inRange, 90, "headgate/1 began=90"},
	} {
		last := len(c.topic) - 1
		planned := decide(standing{commit: c.topic[last], topic: c.topic, oldest: 10, end: 100}, int32(last), 90, false)
		assert.Equal(t, c.situation, planned.situation, name)
		assert.Equal(t, c.offset, planned.commit.offset, name)
		assert.Equal(t, c.metadata, planned.commit.stated.String(), name)
	}
}

func TestALogsFirstOffsetIsNoMarker(t *testing.T) {
	assert.Equal(t, deleted, decide(standing{commit: commit{offset: 0}, oldest: 1, end: 5}, 0, 5, false).situation)
}
