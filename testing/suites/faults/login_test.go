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

func TestALoginOutlastsTheRequestThatBeganIt(t *testing.T) {
	t.Parallel()
	cluster := secured{rig.NewSecured(t)}
	brokers := cluster.Faulty
	p := cluster.pipeline(t)
	cluster.Grant(t, rig.Right(kadm.OpDescribe).Topics(p.topic).Groups(p.dependency))
	victim, spared := singleOut(brokers, p)
	rig.OnTrackerReply(brokers, func(faulty.Call, *kmsg.SASLAuthenticateResponse) error {
		sleep(t, slowLogin)
		return nil
	})
	s := cluster.serveAs(p, rig.AsMiddleware, spared())
	p.advance(5)

	victim.HangUp()
	p.releasesBy(0, 9, p.commit(0, 10).Add(slowLogin+2*rig.Promptly))
	require.Eventually(t, func() bool { return s.standing(0).ReadingAge < time.Second }, rig.Promptly, rig.Tick, "a reading that waited for no login")
	p.stayFresh(time.Second)

	// The time for a login is not given to a request.
	victim.Freeze()
	defer victim.Revive()
	frozen := time.Now()
	brokers.MoveCoordinator(p.dependency, s.group)
	require.Eventually(t, func() bool {
		standing := s.standing(0)
		return standing.State == watermark.StateBehind && standing.ReadingAge < time.Since(frozen)-rig.Tick
	}, trackerTimeout+2*rig.Promptly, rig.Tick, "a reading from the next coordinator")
	victim.Revive()
	p.finish()
}
