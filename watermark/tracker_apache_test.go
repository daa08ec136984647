//go:build apache

package watermark_test

import (
	"testing"

	"github.com/headgate/headgate/testing/support/rig"
)

func TestApacheCatchUpNeedsDescribeAndReadOnlyBehindAMarker(t *testing.T) {
	_, cluster := rig.StartSecuredApache(t)
	catchUpRights(t, cluster)
}
