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
}

// Events records Events, and drops one that repeats an earlier one word for word. A loop may therefore emit a
// standing warning on every pass.
type Events struct {
	recorder events.EventRecorder
	seen     *cache.LRUExpireCache
}

const (
	// The API server keeps Events for an hour, so a standing warning is said again when it has gone.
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
	if _, repeated := e.seen.Get(key); repeated {
		return
	}
	e.seen.Add(key, true, repeatAfter)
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
