package faults_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// slowLogin is longer than any request may take.
const slowLogin = trackerTimeout + time.Second

// sarama holds a mutex while it logs in, which would stop fake time. So this test has no upper bounds.
func TestASlowLoginIsWaitedFor(t *testing.T) {
	t.Parallel()
	cluster := secured{rig.NewSecured(t)}
	p := cluster.pipeline(t)
	cluster.Grant(t, rig.Right(kadm.OpDescribe).Topics(p.topic).Groups(p.dependency))
	rig.OnTrackerReply(cluster.Faulty, func(faulty.Call, *kmsg.SASLAuthenticateResponse) error {
		sleep(t, slowLogin)
		return nil
	})
	cluster.serve(p, rig.AsMiddleware)
	p.finish()
}

func TestALoginOutlastsTheRequestThatBeganIt(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster := secured{rig.NewSecured(t)}
		brokers := cluster.Faulty
		p := cluster.pipeline(t)
		cluster.Grant(t, rig.Right(kadm.OpDescribe).Topics(p.topic).Groups(p.dependency))
		victim, spared := singleOut(brokers, p)
		// The slow step is the tracker's own question for the versions, which follows sarama's part of the login.
		rig.OnTrackerReply(brokers, func(_ faulty.Call, reply *kmsg.ApiVersionsResponse) error {
			if reply.Version == 0 {
				sleep(t, slowLogin)
			}
			return nil
		})
		s := cluster.serveAs(p, rig.AsMiddleware, spared())
		p.advance(5)

		victim.HangUp()
		p.releasesBy(0, 9, p.commit(0, 10).Add(slowLogin+2*rig.Promptly))
		require.Eventually(t, func() bool { return s.standing(0).ReadingAge < time.Second }, rig.Promptly, rig.Tick, "a reading that waited for no login")
		p.stayFresh(time.Second)

		// The time for a login is not given to a request.
		rig.OnTrackerReply(brokers, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
			if call.Broker == victim.ID {
				<-t.Context().Done()
			}
			return nil
		})
		silent := time.Now()
		brokers.MoveCoordinator(p.dependency, s.group)
		require.Eventually(t, func() bool {
			standing := s.standing(0)
			return standing.State == watermark.StateBehind && standing.ReadingAge < time.Since(silent)-rig.Tick
		}, trackerTimeout+2*rig.Promptly, rig.Tick, "a reading from the next coordinator")
		p.finish()
	})
}
