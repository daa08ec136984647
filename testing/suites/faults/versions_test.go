package faults_test

import (
	"fmt"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// Errors lie in different fields from one protocol version to the next, and one that is missed reads as a commit or as none.
func TestErrorsAreSeenInEveryProtocolVersion(t *testing.T) {
	t.Parallel()
	for name, broker := range map[string]*kversion.Versions{"1.0": kversion.V1_0_0(), "2.4": kversion.V2_4_0(), "latest": kversion.Stable()} {
		for _, client := range []sarama.KafkaVersion{sarama.V1_0_0_0, sarama.MaxVersion} {
			rig.Case(t, fmt.Sprintf("broker %s and config %s", name, client), func(t *testing.T) {
				cluster, p := embedded(t, 1)
				rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.ApiVersionsResponse) error {
					for i, key := range reply.ApiKeys {
						if highest, ok := broker.LookupMaxKeyVersion(key.ApiKey); ok {
							reply.ApiKeys[i].MaxVersion = min(key.MaxVersion, highest)
						}
					}
					return nil
				})
				config := kafka.DefaultSaramaSubscriberConfig()
				config.Version = client
				s := p.serve(rig.AsMiddleware, setup{tracker: rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), OverwriteSaramaConfig: config})})
				p.holds(0, 0, watermark.StateNeverCommitted)
				p.advance(5)

				denied := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Group: p.dependency, Err: kerr.GroupAuthorizationFailed, Count: -1})
				p.holds(0, 5, watermark.StateNotAuthorized)
				assert.Contains(t, s.standing(0).Detail, p.dependency)
				denied.Remove()
				p.holds(0, 5, watermark.StateBehind)

				p.falseCommit(0, 1<<40)
				p.holds(0, 5, watermark.StateBeyondEnd)
				p.finish()
			})
		}
	}
}
