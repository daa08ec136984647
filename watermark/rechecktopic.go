package watermark

// RecheckTopicStatus says whether a gate's recheck topic serves its purpose.
type RecheckTopicStatus struct {
	Topic string `json:"topic"`
	// Problem, if set, says why the topic can take no copy. No message can go early until it is mended.
	Problem string `json:"problem,omitempty"`
	// Unread is the number of records on the topic while nothing reads it. It is zero while something does.
	Unread int64 `json:"unread,omitempty"`
}
