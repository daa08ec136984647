package commit

// signal tells a goroutine that something has happened. It never blocks the sender,
// and several that are sent before the next is received count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// take receives without waiting, and reports whether anything had been sent.
func (s signal) take() bool {
	select {
	case <-s:
		return true
	default:
		return false
	}
}
