package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"time"
)

var errAPIDown = errors.New("the API is down")

// apis stands for the dependencies' APIs. It is a file of one byte, the set of those
// that are down, since real requests would cost more than the rest of the run.
type apis struct{ file *os.File }

func openAPIs(journalPath string) (apis, error) {
	file, err := os.OpenFile(filepath.Join(filepath.Dir(journalPath), "apis"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return apis{}, err
	}
	return apis{file}, file.Truncate(1)
}

// takeDown makes these fail, and all others answer.
func (a apis) takeDown(down dependencySet) error {
	_, err := a.file.WriteAt([]byte{byte(down)}, 0)
	return err
}

// down panics on failure, since a handler must not guess.
func (a apis) down() dependencySet {
	var down [1]byte
	if _, err := a.file.ReadAt(down[:], 0); err != nil {
		panic(err)
	}
	return dependencySet(down[0])
}

// killAPI returns a moment after the API has died, in which its consumer goes on committing.
func (s *saboteur) killAPI(api dependencySet) error {
	err := s.apis.takeDown(api)
	s.wait(200*time.Millisecond, 700*time.Millisecond)
	return err
}

// interruptAnAPI takes one down for a moment, with no waiver. Until each gated group
// has waited one out, it is the one that all call, and it waits some seconds for that.
func (s *saboteur) interruptAnAPI() error {
	const longest = 3 * time.Second
	g := withAPI[s.random.IntN(len(withAPI))]
	if s.waitedOut.Load() < everyGroup {
		g = aggregates
	}
	log.Printf("take the API of %s down, with no waiver", g)
	err := s.killAPI(dependencySet(0).with(g))
	reachWithin(s.traffic, longest, &s.metADeadAPI, everyGroup)
	err = errors.Join(err, s.apis.takeDown(0))
	s.wait(500*time.Millisecond, time.Second)
	reachWithin(s.traffic, longest, &s.waitedOut, everyGroup)
	return err
}
