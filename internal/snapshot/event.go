package snapshot

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Event is something that Karpenter or another controller said about an object.
type Event struct {
	// Kind, Namespace and Name identify the object.
	Kind            Kind
	Namespace, Name string
	Reason, Message string
	Warning         bool
	// Time is when it was last said.
	Time time.Time
}

func eventOf(event *corev1.Event) *Event {
	last := event.CreationTimestamp.Time
	times := []time.Time{event.LastTimestamp.Time, event.EventTime.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	for _, t := range times {
		if t.After(last) {
			last = t
		}
	}
	return &Event{
		Kind: Kind(shared(event.InvolvedObject.Kind)), Namespace: shared(event.InvolvedObject.Namespace), Name: event.InvolvedObject.Name,
		Reason: shared(event.Reason), Message: event.Message, Warning: event.Type == corev1.EventTypeWarning, Time: last,
	}
}
