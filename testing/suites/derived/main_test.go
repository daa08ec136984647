// Package derived_test tests dependencies with Then and Origin, on the embedded
// broker or on the cluster in HEADGATE_TEST_BROKERS.
package derived_test

import (
	"testing"

	"github.com/headgate/headgate/testing/support/rig"
)

func TestMain(m *testing.M) { rig.Main(m, 16) }
