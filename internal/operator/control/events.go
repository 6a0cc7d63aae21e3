package control

import (
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"

	"github.com/belay-sh/belay/internal/snapshot"
)

// Event is something to tell the user about an object.
type Event struct {
	Regarding      snapshot.Object
	Warning        bool
	Reason, Action string
	Message        string
	// Standing marks a fact about the settings. It is not repeated while it lasts, so that an idle operator stays silent.
	Standing bool
}

// Events records Events, and drops one that repeats an earlier one word for word. A loop may therefore emit a
// warning on every pass.
type Events struct {
	recorder events.EventRecorder
	seen     *cache.LRUExpireCache
}

const (
	// The API server keeps Events for an hour, so a trouble that lasts is told again when its Event has gone.
	repeatAfter      = time.Hour
	rememberedEvents = 8192
	longestNote      = 1000
)

// NewEvents wraps a recorder.
func NewEvents(recorder events.EventRecorder) *Events {
	return &Events{recorder: recorder, seen: cache.NewLRUExpireCache(rememberedEvents)}
}

// Emit records the Event unless it was recorded within the last hour.
func (e *Events) Emit(event Event) {
	key := struct {
		uid             types.UID
		reason, message string
	}{event.Regarding.GetUID(), event.Reason, event.Message}
	_, repeated := e.seen.Get(key)
	if !repeated || event.Standing {
		e.seen.Add(key, true, repeatAfter)
	}
	if repeated {
		return
	}
	kind := corev1.EventTypeNormal
	if event.Warning {
		kind = corev1.EventTypeWarning
	}
	note := event.Message
	if len(note) > longestNote {
		note = strings.ToValidUTF8(note[:longestNote], "") + "..."
	}
	// The recorder folds Events that differ only in their note into the first. A related object that stands for the
	// note keeps them apart.
	related := &corev1.ObjectReference{
		Name: event.Regarding.GetName(), FieldPath: fmt.Sprintf("note-%08x", crc32.ChecksumIEEE([]byte(note))),
	}
	e.recorder.Eventf(event.Regarding, related, kind, event.Reason, event.Action, "%s", note)
}
