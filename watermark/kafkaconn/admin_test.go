package kafkaconn_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

func TestGroupsKeepsWhatTheOtherBrokersList(t *testing.T) {
	t.Parallel()
	k := rig.NewFaulty(t)
	topic := k.TopicWith(t, 1)
	var all, others []string
	for letter := 'a'; letter <= 'z'; letter++ {
		group := string(letter)
		k.CommitEach(t, group, topic, 1)
		all = append(all, group)
		if k.Faulty.CoordinatorFor(group) != 0 {
			others = append(others, group)
		}
	}
	client := clientOf(t, kafkaconn.Config{Brokers: k.Brokers()})
	_, err := client.Metadata(t.Context())
	require.NoError(t, err)

	groups, err := client.Groups(t.Context())
	require.NoError(t, err)
	assert.Equal(t, all, groups)

	k.Faulty.Brokers[0].Kill()
	groups, err = client.Groups(t.Context())
	require.ErrorContains(t, err, k.Brokers()[0])
	assert.Equal(t, others, groups)
}

func TestRightsAndSettings(t *testing.T) {
	t.Parallel()
	k := rig.NewSecured(t)
	k.CreateTopic(t, "readable", 1, map[string]string{"retention.ms": "8000"})
	k.CreateTopic(t, "writable", 1, nil)
	k.Grant(t, rig.Right(kadm.OpRead, kadm.OpDescribeConfigs).Topics("readable"))
	k.Grant(t, rig.Right(kadm.OpWrite).Topics("writable"))
	client := clientOf(t, kafkaconn.Config{Brokers: k.Brokers(), Sarama: k.Login(sarama.NewConfig(), rig.TrackerUser)})
	_, err := client.Metadata(t.Context())
	require.NoError(t, err)

	for right, want := range map[sarama.AclOperation]string{sarama.AclOperationRead: "writable", sarama.AclOperationWrite: "readable"} {
		denied, err := client.Denied(t.Context(), right, "readable", "writable")
		require.NoError(t, err)
		assert.Equal(t, []string{want}, denied)
	}
	configs, err := client.Configs(t.Context(), "readable", "retention.ms")
	require.NoError(t, err)
	assert.Equal(t, "8000", configs["retention.ms"])
	_, err = client.Configs(t.Context(), "writable", "retention.ms")
	assert.ErrorIs(t, err, kafkaconn.ErrDenied)
}
