package statuspage

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/watermark"
)

func TestPageNamesARecheckTopicThatIsUnusableOrUnread(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml", RecheckTopic: &watermark.RecheckTopicStatus{Topic: "payments.recheck"}}}
	s.add("graph", watermark.StateClear, 0)
	assert.Equal(t, "All is well", s.headline(t))
	assert.NotContains(t, s.text(t, false), "payments.recheck")

	s.RecheckTopic.Problem = "it is compacted"
	assert.Equal(t, "See the notices below", s.headline(t))
	assert.Contains(t, s.text(t, false), "payments.recheck can take no copy, so no message can go early: it is compacted")

	s.RecheckTopic = &watermark.RecheckTopicStatus{Topic: "payments.recheck", Unread: 50}
	assert.Equal(t, "See the notices below", s.headline(t))
	assert.Contains(t, s.text(t, false), "nothing reads payments.recheck, which has 50 copies")
}
