package watermark_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestValidateTakesOnlyTopicNamesThatKafkaAllows(t *testing.T) {
	t.Parallel()
	for topic, allowed := range map[string]bool{
		"Payments.v2_eu-1": true, "...": true, strings.Repeat("x", 249): true,
		".": false, "..": false, "two words": false, "a/b": false, "zahlungsgröße": false, strings.Repeat("x", 250): false,
	} {
		for _, d := range []watermark.Dependency{
			{Topic: topic, Group: "any group / at all"},
			{Topic: "enriched", Origin: topic, Group: "graph"},
			{Topic: "payments", Group: "extractor", Then: []watermark.Stage{{Topic: topic, Group: "graph"}}},
		} {
			err := d.Validate()
			assert.Equal(t, allowed, err == nil, "topic %.20q: %v", topic, err)
		}
	}
}

func TestTheStatusNamesTheGroupsBeforeTheFirstMessage(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		watch, err := newTracker(t, headgatetest.New(t)).NewWatch(watermark.WatchConfig{
			Groups: []string{"graph", "aggregates"}, Waived: []string{"aggregates"},
		}, nil)
		require.NoError(t, err)
		assert.ElementsMatch(t, []watermark.GroupTotals{{Group: "graph"}, {Group: "aggregates", Waived: true}}, watch.Status().Groups)
	})
}
