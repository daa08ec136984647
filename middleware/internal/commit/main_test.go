package commit_test

import (
	"log"
	"testing"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/testing/support/rig"
)

func TestMain(m *testing.M) {
	sarama.Logger = log.New(saramaLogWriter{}, "", 0)
	rig.Main(m, 24)
}
