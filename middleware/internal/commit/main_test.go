package commit_test

import (
	"testing"

	"github.com/headgate/headgate/testing/testdata/rig"
)

func TestMain(m *testing.M) { rig.Main(m, 24) }
