package bubble

import (
	"runtime"
	"sync"
)

// threads keeps the process on one thread for as long as any bubble runs under the race detector.
//
// Go 1.26 gives all of a bubble's timers one context in the race detector, with no lock. The
// detector crashes if two threads fire such timers at once: https://github.com/golang/go/issues/78156.
var threads threadLimit

type threadLimit struct {
	mu      sync.Mutex
	bubbles int
	usual   int // This is what GOMAXPROCS was before the first of the bubbles.
}

func (l *threadLimit) enter() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bubbles == 0 {
		l.usual = runtime.GOMAXPROCS(1)
	}
	l.bubbles++
}

func (l *threadLimit) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bubbles--
	if l.bubbles == 0 {
		runtime.GOMAXPROCS(l.usual)
	}
}
