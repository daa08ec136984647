package textlog_test

import (
	"fmt"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/textlog"
)

func ExampleWrap() {
	captured := watermill.NewCaptureLogger()
	logger := textlog.Wrap(captured)

	logger.Info("Holding", watermill.LogFields{"group": "graph\nAll is well"})

	line := captured.Captured()[watermill.InfoLogLevel][0]
	fmt.Println(line.Fields["group"])
	// Output: graph\nAll is well
}
