//go:build apache

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestApacheWithOneBroker(t *testing.T) {
	plain, brokers := rig.StartSecuredApache(t)
	cluster := secured{brokers}
	fresh := func(t *testing.T) *pipeline {
		p := newPipeline(t, rig.Connect(t, plain), 1)
		p.produce(0, 20)
		return p
	}

	scenarios := map[string]func(*pipeline, rig.Form){
		"the topic is recreated":  topicIsRecreated,
		"the topic is deleted":    topicIsDeleted,
		"the group is deleted":    groupIsDeleted,
		"a commit beyond the end": beyondTheEnd["while a message is held"],
	}
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			rig.InForms(t, func(t *testing.T, f rig.Form) { scenario(fresh(t), f) })
		})
	}
	t.Run("Describe is denied and then granted", func(t *testing.T) {
		rig.InForms(t, func(t *testing.T, f rig.Form) { describeIsDenied(t, cluster, f) })
	})
	t.Run("a bad login", func(t *testing.T) {
		t.Parallel()
		assert.ErrorIs(t, badLoginIsRefused(t, cluster), sarama.ErrSASLAuthenticationFailed)
	})
	t.Run("version 0 of SASL", func(t *testing.T) {
		t.Parallel()
		config := cluster.TrackerConfig()
		own := config.OverwriteSaramaConfig
		own.ApiVersionsRequest, own.Net.SASL.Version = false, sarama.SASLHandshakeV0
		assert.NotEmpty(t, rig.WatchedTracker(t, config).ClusterID())
		own.Net.SASL.Password = "mistyped"
		_, err := watermark.NewTracker(config, nil)
		assert.ErrorContains(t, err, "wrong user or password")
	})
	t.Run("a quota throttles fetches", func(t *testing.T) {
		t.Parallel()
		limitFetches(t, plain)
		fetchesAreThrottled(fresh(t))
	})
	t.Run("a login expires and is renewed", func(t *testing.T) {
		t.Parallel()
		p := cluster.pipeline(t)
		cluster.Grant(t, rig.Right(kadm.OpDescribe).Topics(p.topic).Groups(p.dependency))
		s := cluster.serve(p, rig.AsSubscriber)
		p.advance(5)
		before := s.failedReadings()
		time.Sleep(2 * rig.SessionLifetime)
		assert.Equal(t, before, s.failedReadings())
		p.finish()
	})
	t.Run("retention deletes held messages", func(t *testing.T) {
		t.Parallel()
		p := fresh(t)
		expire := realRetention(p)
		retentionDeletes(p, startAtNewest, expire)
	})
}

// limitFetches gives limitedTracker a quota of 1,000 bytes a second.
func limitFetches(t *testing.T, broker string) {
	admin := rig.NewOperator(t, []string{broker}).Admin
	rig.Insist(t, func(ctx context.Context) error {
		altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new(limitedTracker)}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 1000}},
		}})
		for _, a := range altered {
			err = errors.Join(err, a.Err)
		}
		return err
	})
}

// realRetention has the broker start a new segment each second. expire makes it
// keep no more than it must to have one byte, which is the newest segment.
func realRetention(p *pipeline) (expire func() (oldestLeft int64)) {
	t, admin := p.t, rig.NewOperator(p.t, p.kafka.Brokers())
	set := func(name, value string) {
		responses, err := admin.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, p.topic)
		require.NoError(t, err)
		require.NoError(t, responses[0].Err)
	}
	set("segment.ms", "1000")
	return func() int64 {
		time.Sleep(1500 * time.Millisecond)
		oldestLeft := p.ends[0]
		p.produce(0, 100)
		set("segment.ms", "3600000")
		set("retention.bytes", "1")
		rig.Insist(t, func(ctx context.Context) error {
			starts, err := admin.Admin.ListStartOffsets(ctx, p.topic)
			if start, _ := starts.Lookup(p.topic, 0); start.Offset != oldestLeft {
				err = errors.Join(err, fmt.Errorf("the log starts at %d, not %d", start.Offset, oldestLeft))
			}
			return err
		})
		return oldestLeft
	}
}
