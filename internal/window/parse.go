package window

import (
	"errors"
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // The operator's image has no zone files.

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
)

// weekdays is in the order of time.Weekday.
var weekdays = []nrv1.Weekday{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"}

// New checks windows and exclusions and makes their Schedule. With no windows,
// it is open at all times outside the exclusions. The error names every bad
// field, as a path below the policy's spec.
func New(windows []nrv1.MaintenanceWindow, exclusions []nrv1.Exclusion) (*Schedule, error) {
	var (
		schedule Schedule
		errs     []error
	)
	for i, spec := range windows {
		parsed, err := parseWindow(spec)
		if err != nil {
			errs = append(errs, fmt.Errorf("maintenanceWindows[%d].%w", i, err))
			continue
		}
		schedule.windows = append(schedule.windows, parsed)
	}
	if len(schedule.windows) == 0 {
		schedule.windows = []weekly{{zone: time.UTC, days: [7]bool{true, true, true, true, true, true, true}, length: day}}
	}
	for i, spec := range exclusions {
		parsed, err := parseExclusion(spec, schedule.Zone())
		if err != nil {
			errs = append(errs, fmt.Errorf("exclusions[%d].%w", i, err))
			continue
		}
		schedule.exclusions = append(schedule.exclusions, parsed)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return &schedule, nil
}

func parseWindow(spec nrv1.MaintenanceWindow) (weekly, error) {
	zone, err := parseZone(spec.Timezone)
	if err != nil {
		return weekly{}, err
	}
	window := weekly{zone: zone}
	if len(spec.Days) == 0 {
		return weekly{}, errors.New("days: name at least one day, such as Sat")
	}
	for _, name := range spec.Days {
		weekday := slices.Index(weekdays, name)
		if weekday < 0 {
			return weekly{}, fmt.Errorf("days: %q is not one of Mon, Tue, Wed, Thu, Fri, Sat and Sun", name)
		}
		window.days[weekday] = true
	}
	start, ok := parseClock(spec.Start)
	if !ok || start == day {
		return weekly{}, fmt.Errorf("start: %q is not a time from 00:00 to 23:59", spec.Start)
	}
	end, ok := parseClock(spec.End)
	switch {
	case !ok:
		return weekly{}, fmt.Errorf("end: %q is not a time from 00:00 to 24:00", spec.End)
	case end == start:
		return weekly{}, errors.New("end: must differ from start; write a whole day as 00:00 to 24:00")
	case end < start:
		end += day
	}
	window.start, window.length = start, end-start
	return window, nil
}

// parseClock reads HH:MM as the time since midnight.
func parseClock(text string) (time.Duration, bool) {
	const layout = "15:04"
	if text == "24:00" {
		return day, true
	}
	clock, err := time.Parse(layout, text)
	if err != nil || len(text) != len(layout) {
		return 0, false
	}
	return time.Duration(clock.Hour())*time.Hour + time.Duration(clock.Minute())*time.Minute, true
}

func parseZone(name nrv1.Timezone) (*time.Location, error) {
	zone, err := time.LoadLocation(string(name))
	// Go reads "" as UTC and "Local" as this machine's zone; a policy must mean the same everywhere.
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf("timezone: %q is not an IANA time zone, such as Europe/Berlin or UTC", name)
	}
	return zone, nil
}

func parseExclusion(spec nrv1.Exclusion, zone *time.Location) (exclusion, error) {
	first, err := time.Parse(time.DateOnly, string(spec.Start))
	if err != nil {
		return exclusion{}, fmt.Errorf("start: %q is not a date written YYYY-MM-DD", spec.Start)
	}
	last, name := first, string(spec.Start)
	if spec.End != "" {
		if last, err = time.Parse(time.DateOnly, string(spec.End)); err != nil {
			return exclusion{}, fmt.Errorf("end: %q is not a date written YYYY-MM-DD", spec.End)
		}
		name += " to " + string(spec.End)
	}
	if last.Before(first) {
		return exclusion{}, fmt.Errorf("end: %s is before the start, %s", spec.End, spec.Start)
	}
	if spec.Timezone != "" {
		if zone, err = parseZone(spec.Timezone); err != nil {
			return exclusion{}, err
		}
	}
	if spec.Name != "" {
		name = fmt.Sprintf("%s (%s)", spec.Name, name)
	}
	return exclusion{name: name, zone: zone, days: Interval{first, last.Add(day)}}, nil
}
