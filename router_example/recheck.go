package main

import "github.com/headgate/headgate/middleware/headgate"

// waivable prepares a gate for an outage. An operator can then waive a dependency for the whole
// fleet, and the gate writes a copy of each payment that goes early. newGatedService gives the
// copies to the same handler, and the gate holds each until the dependencies are past its original.
func waivable(c config, gate headgate.Config) headgate.Config {
	gate.WaiverTopic = c.Waivers
	gate.Recheck = &headgate.Recheck{Topic: c.Copies}
	return gate
}
