package control

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
)

func TestOnlyATroubleIsToldAgainEachHour(t *testing.T) {
	for standing, want := range map[bool]int{true: 1, false: 3} {
		synctest.Test(t, func(t *testing.T) {
			recorder := events.NewFakeRecorder(200)
			emitter := NewEvents(recorder)
			for range 150 {
				emitter.Emit(Event{Regarding: &corev1.Node{}, Reason: "Same", Standing: standing})
				time.Sleep(time.Minute)
			}
			if got := len(recorder.Events); got != want {
				t.Errorf("standing %t: %d Events in two and a half hours, want %d", standing, got, want)
			}
		})
	}
}
