package command

import (
	"fmt"
	"time"
)

// LoadZone reads the value of --timezone.
func LoadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("--timezone: %q is not an IANA time zone, such as Europe/Berlin or UTC", name)
	}
	return zone, nil
}

// AtUsage returns the help of --at, which starts with what the command does at that time.
func AtUsage(purpose, zone string) string {
	return fmt.Sprintf("%s `time`: RFC 3339, or \"2027-01-09 03:00\" in %s (default: now, or when the snapshot was saved)", purpose, zone)
}

// ParseTime reads the value of --at. A time without an offset lies in the zone.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, zone); err == nil && at.Year() >= 1970 && at.Year() <= 9000 {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("--at: %q is not a time such as 2027-01-09T03:00:00Z or \"2027-01-09 03:00\"", text)
}
