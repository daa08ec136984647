package headgate_test

import (
	"testing"

	"github.com/headgate/headgate/testing/support/rig"
)

func TestMain(m *testing.M) { rig.Main(m, 8) }
