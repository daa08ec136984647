package commits_test

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/testdata/faulty"
)

// aloneAndGated runs a test with Watermill's subscriber, for which gate returns nil, and with the gate's.
func aloneAndGated(t *testing.T, test func(t *testing.T, gate func(*rig) *headgate.Gate)) {
	t.Parallel()
	for name, gate := range map[string]func(*rig) *headgate.Gate{"alone": func(*rig) *headgate.Gate { return nil }, "gated": (*rig).gate} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, gate)
		})
	}
}

func TestWrappedTwiceOneWriterKeepsTheLimitAndRestsWhenIdle(t *testing.T) {
	aloneAndGated(t, func(t *testing.T, gate func(*rig) *headgate.Gate) {
		const limit, rounds = 10, 100
		r := newRig(t, 3)
		r.commit(group, 0)
		g := gate(r)
		r.join(g, r.prompt(r.prompt(r.config(func(c *sarama.Config) { c.Consumer.Offsets.AutoCommit.Interval = tick }), 1000), limit))
		began := time.Now()
		for offset := range int64(rounds) {
			r.produce(1)
			r.commit(dependency, offset+1)
			time.Sleep(tick)
		}
		r.untilCommitted(rounds)
		commits := len(r.calls(kmsg.OffsetCommit))
		assert.LessOrEqual(t, float64(commits), limit*time.Since(began).Seconds()+1)

		writers := r.connections(kmsg.OffsetCommit)
		require.Len(t, writers, 1)
		assert.NotContains(t, append(r.connections(kmsg.Fetch), r.connections(kmsg.Heartbeat)...), writers[0])
		time.Sleep(time.Second)
		assert.Len(t, r.calls(kmsg.OffsetCommit), commits, "it is idle")
	})
}

func TestACommitCarriesWhatSaramasWould(t *testing.T) {
	t.Parallel()
	sent := map[bool]*kmsg.OffsetCommitRequest{}
	for _, prompt := range []bool{false, true} {
		r := newRig(t, 1)
		r.produce(1)
		config := r.config(func(c *sarama.Config) {
			c.Version, c.Consumer.Offsets.Retention, c.Consumer.Offsets.AutoCommit.Interval = sarama.V2_0_0_0, time.Hour, tick
		})
		if prompt {
			config = r.prompt(config, 0)
		}
		r.join(nil, config)
		r.untilCommitted(1)
		commit := *r.calls(kmsg.OffsetCommit)[0].Request.(*kmsg.OffsetCommitRequest)
		assert.Equal(t, r.calls(kmsg.SyncGroup)[0].Request.(*kmsg.SyncGroupRequest).MemberID, commit.MemberID)
		commit.MemberID, sent[prompt] = "", &commit
	}
	assert.Equal(t, sent[false], sent[true])
	assert.Equal(t, time.Hour.Milliseconds(), sent[true].RetentionTimeMillis)
}

func TestEachSubscriptionOfASubscriberCommits(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, kfake.SeedTopics(2, "refunds"))
	r.produce(7)
	r.produceTo("refunds", 3, nil)
	subscriber := r.subscriber(nil, r.prompt(r.config(), 0))
	r.consume(subscriber, topic)
	r.consume(subscriber, "refunds")
	r.untilCommitted(7)
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, r.each(3), r.committed("refunds")) }, patience, tick)
}

// A login takes longer than a request may.
func TestCommitsGoOverTLSWithASlowSASLLogin(t *testing.T) {
	t.Parallel()
	const user, password = "graph", "for-tests-only"
	certified := httptest.NewTLSServer(nil) // For its certificate, which names the loopback address.
	certified.Close()
	trust := &tls.Config{RootCAs: certified.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	r := newRigWith(t, 1, &tls.Config{Certificates: certified.TLS.Certificates},
		[]kfake.Opt{kfake.EnableSASL(), kfake.Superuser("PLAIN", user, password)},
		kgo.DialTLSConfig(trust), kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	r.produce(5)
	r.commit(dependency, 5)
	subscriber, err := headgate.NewSubscriber(r.prompt(r.config(func(c *sarama.Config) {
		c.Net.TLS.Enable, c.Net.TLS.Config = true, trust
		c.Net.SASL.Enable, c.Net.SASL.User, c.Net.SASL.Password = true, user, password
	}), 0), headgate.Config{Groups: []string{dependency}}, r.log)
	require.NoError(t, err)
	defer func() { assert.NoError(t, subscriber.Close()) }()
	r.consume(subscriber, topic)
	r.untilCommitted(5)

	faulty.OnReply(r.Cluster, func(call faulty.Call, _ *kmsg.SASLAuthenticateResponse) error {
		if call.ClientID == clientID {
			time.Sleep(3 * time.Second)
		}
		return nil
	})
	r.dropNextCommitsReply()
	for offset := int64(6); offset <= 7; offset++ {
		r.produce(1)
		r.commit(dependency, offset)
		r.untilCommitted(offset)
	}
	assert.Len(t, r.connections(kmsg.OffsetCommit), 2)
}
