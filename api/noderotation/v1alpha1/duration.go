package v1alpha1

import (
	"fmt"
	"time"
)

// Duration is a length of time in Go's syntax, such as 90s, 15m or 1h30m.
// There is no unit for days: a week is 168h.
//
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:XValidation:rule="self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$')",message="must be a duration in h, m or s, such as 15m or 1h30m; write 7 days as 168h"
type Duration string

// Or parses the duration, and gives fallback when it is not set. The type is a
// string, not a metav1.Duration, so that one bad stored value fails here and
// not while a whole list of policies is decoded.
func (d Duration) Or(fallback time.Duration) (time.Duration, error) {
	if d == "" {
		return fallback, nil
	}
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration: use h, m or s, such as 15m or 1h30m, and write 7 days as 168h", string(d))
	}
	return parsed, nil
}
