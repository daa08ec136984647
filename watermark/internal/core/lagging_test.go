package core_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// describeAs has the next description come from a broker that knows the topic by this ID.
func (r *rig) describeAs(id byte, partitions int) {
	r.topic = reading.TopicInfo{ID: [16]byte{id}, Partitions: partitions}
	await[*reading.ReadMetadata](r)
	r.run(0)
}

func TestARetiredIDIsOldNews(t *testing.T) {
	d := newDirect()
	d.commit(10)
	d.describeAs(2, 1)
	since := d.tick()
	for range 40 {
		d.describeAs(1, rigPartitions)
		d.describeAs(2, 1)
	}
	d.run(time.Second)
	assert.Equal(t, reading.Clear, d.verdict(d.g, 0, since).State)
	assert.Equal(t, []string{rigTopic}, d.ready.Replaced)
	assert.Equal(t, 1, d.g.Report.Partitions())
}

// A tracker that starts just after a topic was created again may hear the new ID first.
func TestARetiredIDThatEveryBrokerKeepsGivingIsTheTopics(t *testing.T) {
	d := newDirect()
	d.describeAs(2, 1)
	d.describeAs(1, rigPartitions)
	d.run(20 * time.Second)
	assert.Equal(t, rigPartitions, d.g.Report.Partitions())
}

func TestATopicWithNoIDIsReportedOnce(t *testing.T) {
	d := newDirect()
	d.describeAs(0, rigPartitions)
	require.Empty(t, d.ready.WithoutID, "another broker has given its ID")

	r := newRig()
	r.topic.ID[0] = 0
	r.gate("graph")
	r.run(time.Minute)
	assert.Equal(t, []string{rigTopic}, r.ready.WithoutID)
}

func TestATargetWithTooFewPartitionsIsNotBelieved(t *testing.T) {
	for _, id := range []byte{0, 1} {
		r := newRig()
		r.topic = reading.TopicInfo{ID: [16]byte{id}, Partitions: rigPartitions}
		r.targetPartitions = 2
		g := r.gate("first", "last")
		r.commits["first"][0], r.commits["last"][0] = 1, rigEnd
		r.run(3 * time.Second)
		v := r.verdict(g, 0, r.now)
		require.Equal(t, reading.Unreachable, v.State, "ID %d", id)
		require.ErrorContains(t, v.Err, "2 partitions")

		r.targetPartitions = rigPartitions
		r.run(time.Second)
		require.Equal(t, reading.Clear, r.state(g, 0), "ID %d", id)
	}
}

func TestALateAnswerStillShowsANewPartition(t *testing.T) {
	d := newDirect()
	slow := &reading.ReadMetadata{Asked: reading.Asked{At: d.tick()}, Topics: []string{rigTopic}}
	d.describeAs(1, rigPartitions)
	d.step(reading.MetadataRead{ReadMetadata: slow, Infos: map[string]reading.TopicInfo{rigTopic: {ID: [16]byte{1}, Partitions: 4}}})
	assert.Equal(t, 4, d.g.Report.Partitions())
}

func TestTheReadingsOfManyWaitingGroupsAreInFlightTogether(t *testing.T) {
	const groups, roundTrip = 200, 50 * time.Millisecond
	r := newRig()
	var holds []*core.Message
	for i := range groups {
		g := r.gate(fmt.Sprint("group", i))
		r.commits[fmt.Sprint("group", i)][0] = 0
		h, _ := r.hold(g, 0, 0)
		holds = append(holds, h)
	}
	turn := func() (readings int) {
		r.now = r.now.Add(roundTrip)
		readings = answerAll[*reading.ReadCommits](r)
		answerAll[*reading.ReadEnds](r)
		answerAll[*reading.ReadMetadata](r)
		return readings
	}
	for range 20 {
		require.Equal(t, groups, turn())
	}

	for group := range r.commits {
		r.commits[group][0] = 1
	}
	turn()
	assert.False(t, slices.ContainsFunc(holds, func(h *core.Message) bool { return !r.woken[h] }), "one round trip shows every commit")
}
