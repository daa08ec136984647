package commit_test

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
)

// aloneAndGated runs a test with Watermill's subscriber, for which gate returns nil, and with the gate's.
func aloneAndGated(t *testing.T, test func(t *testing.T, gate func(*members.Cluster) *headgate.Gate)) {
	t.Parallel()
	for name, gate := range map[string]func(*members.Cluster) *headgate.Gate{"alone": func(*members.Cluster) *headgate.Gate { return nil }, "gated": (*members.Cluster).Gate} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, gate)
		})
	}
}

func TestWrappedTwiceOneWriterKeepsTheLimitAndRestsWhenIdle(t *testing.T) {
	aloneAndGated(t, func(t *testing.T, gate func(*members.Cluster) *headgate.Gate) {
		const limit, rounds = 10, 100
		r := members.New(t, 3)
		r.Commit(members.Group, 0)
		g := gate(r)
		r.Join(g, r.Prompt(r.Prompt(r.Config(func(c *sarama.Config) { c.Consumer.Offsets.AutoCommit.Interval = rig.Tick }), 1000), limit))
		began := time.Now()
		for offset := range int64(rounds) {
			r.Produce(1)
			r.Commit(members.Dependency, offset+1)
			time.Sleep(rig.Tick)
		}
		r.AwaitCommitted(rounds)
		commits := len(r.Sent(kmsg.OffsetCommit))
		assert.LessOrEqual(t, float64(commits), limit*time.Since(began).Seconds()+1)

		writers := r.Connections(kmsg.OffsetCommit)
		require.Len(t, writers, 1)
		assert.NotContains(t, append(r.Connections(kmsg.Fetch), r.Connections(kmsg.Heartbeat)...), writers[0])
		time.Sleep(time.Second)
		assert.Len(t, r.Sent(kmsg.OffsetCommit), commits, "it is idle")
	})
}

func TestACommitCarriesWhatSaramasWould(t *testing.T) {
	t.Parallel()
	sent := map[bool]*kmsg.OffsetCommitRequest{}
	for _, prompt := range []bool{false, true} {
		r := members.New(t, 1)
		r.Produce(1)
		r.Commit(members.Group, 0) // A group that had commits has no start to state.
		config := r.Config(func(c *sarama.Config) {
			c.Version = sarama.V2_0_0_0
			c.Consumer.Offsets.Retention = time.Hour
			c.Consumer.Offsets.AutoCommit.Interval = rig.Tick
		})
		if prompt {
			config = r.Prompt(config, 0)
		}
		r.Join(nil, config)
		r.AwaitCommitted(1)
		commit := *r.Sent(kmsg.OffsetCommit)[0].Request.(*kmsg.OffsetCommitRequest)
		assert.Equal(t, r.Sent(kmsg.SyncGroup)[0].Request.(*kmsg.SyncGroupRequest).MemberID, commit.MemberID)
		commit.MemberID = ""
		sent[prompt] = &commit
	}
	assert.Equal(t, sent[false], sent[true])
	assert.Equal(t, time.Hour.Milliseconds(), sent[true].RetentionTimeMillis)
}

func TestEachSubscriptionOfASubscriberCommits(t *testing.T) {
	t.Parallel()
	r := members.New(t, 2, kfake.SeedTopics(2, "refunds"))
	r.Produce(7)
	r.ProduceTo("refunds", 3, nil)
	subscriber := r.Subscriber(nil, r.Prompt(r.Config(), 0))
	r.Consume(subscriber, members.Topic)
	r.Consume(subscriber, "refunds")
	r.AwaitCommitted(7)
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, r.Each(3), r.Committed("refunds")) }, rig.Patience, rig.Tick)
}

// A login takes longer than a request may.
func TestCommitsGoOverTLSWithASlowSASLLogin(t *testing.T) {
	t.Parallel()
	const user, password = "graph", "for-tests-only"
	certified := httptest.NewTLSServer(nil) // For its certificate, which names the loopback address.
	certified.Close()
	trust := &tls.Config{RootCAs: certified.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	r := members.NewWith(t, 1, &tls.Config{Certificates: certified.TLS.Certificates},
		[]kfake.Opt{kfake.EnableSASL(), kfake.Superuser("PLAIN", user, password)},
		kgo.DialTLSConfig(trust), kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	r.Produce(5)
	r.Commit(members.Dependency, 5)
	subscriber, err := headgate.NewSubscriber(r.Prompt(r.Config(func(c *sarama.Config) {
		c.Net.TLS.Enable = true
		c.Net.TLS.Config = trust
		c.Net.SASL.Enable = true
		c.Net.SASL.User = user
		c.Net.SASL.Password = password
	}), 0), headgate.Config{Groups: []string{members.Dependency}}, r.Log)
	require.NoError(t, err)
	defer func() { assert.NoError(t, subscriber.Close()) }()
	r.Consume(subscriber, members.Topic)
	r.AwaitCommitted(5)

	faulty.OnReply(r.Cluster, func(call faulty.Call, _ *kmsg.SASLAuthenticateResponse) error {
		if call.ClientID == members.ClientID {
			time.Sleep(3 * time.Second)
		}
		return nil
	})
	dropNextCommitsReply(r)
	for offset := int64(6); offset <= 7; offset++ {
		r.Produce(1)
		r.Commit(members.Dependency, offset)
		r.AwaitCommitted(offset)
	}
	assert.Len(t, r.Connections(kmsg.OffsetCommit), 2)
}

func TestASlowCommitNeedsNoSecondLogin(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, _, _ := committing(t)
		faulty.OnReply(r.Cluster, func(faulty.Call, *kmsg.OffsetCommitResponse) error {
			time.Sleep(300 * time.Millisecond)
			return nil
		})
		for offset := int64(2); offset <= 3; offset++ {
			r.Produce(1)
			r.AwaitCommitted(offset)
		}
		assert.Len(t, r.Connections(kmsg.OffsetCommit), 1)
	})
}

// saramaLog has what sarama has logged since the tests began.
var saramaLog = watermill.NewCaptureLogger()

type saramaLogWriter struct{}

func (saramaLogWriter) Write(line []byte) (int, error) {
	saramaLog.Info(string(line), nil)
	return len(line), nil
}

// It isn't parallel, since sarama has one log for the whole process.
func TestPromptCommitsWriteNothingToSaramasLog(t *testing.T) {
	for _, version := range []sarama.KafkaVersion{sarama.V1_0_0_0, sarama.V3_0_0_0} {
		t.Run(version.String(), func(t *testing.T) {
			r, _, _ := committing(t, func(c *sarama.Config) { c.Version = version })
			before := len(saramaLog.Captured()[watermill.InfoLogLevel])
			require.NotZero(t, before, "sarama's log is not captured")
			for offset := int64(2); offset <= 10; offset++ {
				r.Produce(1)
				r.AwaitCommitted(offset)
			}
			assert.Empty(t, saramaLog.Captured()[watermill.InfoLogLevel][before:])
		})
	}
}
