// Package neighbors_test runs the gate beside Watermill's own middleware, on Watermill's defaults.
package neighbors_test

import (
	"testing"

	"github.com/headgate/headgate/testing/support/rig"
)

func TestMain(m *testing.M) { rig.Main(m, 8) }
