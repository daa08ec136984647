package headgate_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/headgate/headgate/testing/testdata/rig"
)

func TestSubscriberResumesAtTheOldestRecordLeft(t *testing.T) {
	inEitherProtocol(t, rig.AsSubscriber, func(t *testing.T, m *team) {
		m.produce(20)
		m.commit(m.detector, 2, 10, 2, 10)
		var cut kadm.Offsets
		for p := range int32(teamPartitions) {
			cut.AddOffset(m.topic, p, 10, -1)
		}
		deleted, err := m.Admin.DeleteRecords(t.Context(), cut)
		require.NoError(t, err)
		require.NoError(t, deleted.Error())

		config := m.config()
		config.OverwriteSaramaConfig.Consumer.Offsets.Initial = sarama.OffsetNewest
		m.untilSharedAt(10, m.start(gatedService{form: m.form, journal: m.journal, config: config}))
		m.finish(20)
		for p := range int32(teamPartitions) {
			require.Equal(t, rig.Offsets(10, 20), m.journal.handled(p))
		}
	})
}

// So it is for a group that outlives its topic. Left there, the commit would skip the new records in the end.
func TestSubscriberLowersItsOwnCommitFromBeyondTheEnd(t *testing.T) {
	inEitherProtocol(t, rig.AsSubscriber, func(t *testing.T, m *team) {
		m.produce(20)
		m.commit(m.detector, 500, 500, 500, 500)
		m.release(0)
		first := m.join()
		m.untilSharedAt(0, first)
		for p := range int32(teamPartitions) {
			m.AwaitCommit(t, m.detector, m.topic, p, 0)
		}

		m.produce(980)
		m.untilSharedAt(0, first, m.join())
		m.finish(1000)
		m.eachHandledOnce(1000)
	})
}
