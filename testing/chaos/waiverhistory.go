package main

// waiverHistory is the checker's knowledge of waivers. One round of them is in force at a time.
type waiverHistory struct {
	rounds []dependencySet // What each has waived.
	ended  int             // How many of them are over.
	// copiedAfter has, for each message, how many were over when its first copy was answered.
	copiedAfter map[delivered]int
}

// delivered is one message of one gated group.
type delivered struct {
	group   group
	payment uint32
	edge    uint8
}

func (e entry) delivered() delivered { return delivered{e.group, e.payment, e.detail} }

func (h *waiverHistory) see(e entry) {
	switch e.event {
	case waiverBegan:
		h.rounds = append(h.rounds, e.marks)
	case waiverEnded:
		h.ended = len(h.rounds)
	case copied:
		if _, again := h.copiedAfter[e.delivered()]; !again {
			h.copiedAfter[e.delivered()] = h.ended
		}
	}
}

// covering returns the dependencies that may have been waived when a message was released.
// That was some time before its handler's entry: any time, in a process that is frozen.
// But it was after its copy was answered, so a waiver that had ended by then is no excuse.
func (h *waiverHistory) covering(e entry) (waived dependencySet) {
	if e.group == offByOne {
		return 0
	}
	from, known := h.copiedAfter[e.delivered()]
	if !known {
		from = h.ended
	}
	for _, round := range h.rounds[from:] {
		waived |= round
	}
	return waived
}
