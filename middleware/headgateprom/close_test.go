package headgateprom_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
)

func TestAClosedGateLeavesNoSeriesOfItsTopicsOrGroups(t *testing.T) {
	t.Parallel()
	s := newIdle(t, "aml", 1)
	require.NoError(t, s.Close())
	assert.Equal(t, []string{"headgate_cluster_info"}, slices.Collect(maps.Keys(s.families())))
}

func TestAGateWithGroupsHasSeriesBeforeItsFirstMessage(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		s := newScraped(t, headgatetest.New(t), headgate.Config{Groups: []string{"graph"}})
		assert.Zero(t, s.value("headgate_readings_total", labels{"group": "graph"}))
	})
}
