package window

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
)

func at(text string) time.Time {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return t
}

func win(zone nrv1.Timezone, start, end string, days ...nrv1.Weekday) nrv1.MaintenanceWindow {
	return nrv1.MaintenanceWindow{Timezone: zone, Days: days, Start: start, End: end}
}

func schedule(t interface{ Fatal(...any) }, windows []nrv1.MaintenanceWindow, exclusions ...nrv1.Exclusion) *Schedule {
	s, err := New(windows, exclusions)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Zones with half-hour offsets, a half-hour change, and changes at midnight.
var zones = map[nrv1.Timezone]*time.Location{}

var zoneNames = []nrv1.Timezone{"UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe", "America/Santiago", "Pacific/Kiritimati"}

func init() {
	for _, name := range zoneNames {
		zones[name], _ = time.LoadLocation(string(name))
	}
}

// obviouslyOpen reads the clock and the calendar, as a person would.
func obviouslyOpen(windows []nrv1.MaintenanceWindow, exclusions []nrv1.Exclusion, t time.Time) bool {
	for _, e := range exclusions {
		if today := nrv1.Date(t.In(zones[e.Timezone]).Format(time.DateOnly)); e.Start <= today && today <= e.End {
			return false
		}
	}
	return slices.ContainsFunc(windows, func(w nrv1.MaintenanceWindow) bool {
		local := t.In(zones[w.Timezone])
		clock := local.Format("15:04")
		today := slices.Contains(w.Days, weekdays[local.Weekday()])
		if w.Start < w.End {
			return today && w.Start <= clock && clock < w.End
		}
		yesterday := slices.Contains(w.Days, weekdays[(local.Weekday()+6)%7])
		return today && w.Start <= clock || yesterday && clock < w.End
	})
}

func drawWindow(t *rapid.T) nrv1.MaintenanceWindow {
	clock := func(minutes int) string { return fmt.Sprintf("%02d:%02d", minutes/60, minutes%60) }
	start := rapid.IntRange(0, 1439).Draw(t, "start")
	end := rapid.IntRange(0, 1440).Filter(func(end int) bool { return end != start }).Draw(t, "end")
	days := rapid.SliceOfN(rapid.SampledFrom(weekdays), 1, 7).Draw(t, "days")
	return win(rapid.SampledFrom(zoneNames).Draw(t, "zone"), clock(start), clock(end), days...)
}

func TestScheduleAgreesWithReadingTheClockEveryMinute(t *testing.T) {
	// Each stretch holds a change of clocks, or the end of a leap year.
	starts := []string{"2027-03-11", "2027-03-25", "2027-04-01", "2027-09-02", "2027-09-30", "2027-10-28", "2027-11-04", "2040-12-27"}
	rapid.Check(t, func(t *rapid.T) {
		from := at(rapid.SampledFrom(starts).Draw(t, "from") + "T00:00:00Z")
		to := from.Add(8 * day)
		windows := rapid.SliceOfN(rapid.Custom(drawWindow), 1, 4).Draw(t, "windows")
		exclusions := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) nrv1.Exclusion {
			first := from.AddDate(0, 0, rapid.IntRange(-2, 8).Draw(t, "first"))
			last := first.AddDate(0, 0, rapid.IntRange(0, 2).Draw(t, "more"))
			return nrv1.Exclusion{
				Start: nrv1.Date(first.Format(time.DateOnly)), End: nrv1.Date(last.Format(time.DateOnly)),
				Timezone: rapid.SampledFrom(zoneNames).Draw(t, "zone"),
			}
		}), 0, 2).Draw(t, "exclusions")

		var want []Interval
		for minute := from; minute.Before(to); minute = minute.Add(time.Minute) {
			switch last := len(want) - 1; {
			case !obviouslyOpen(windows, exclusions, minute):
			case last >= 0 && want[last].End.Equal(minute):
				want[last].End = minute.Add(time.Minute)
			default:
				want = append(want, Interval{minute, minute.Add(time.Minute)})
			}
		}
		s := schedule(t, windows, exclusions...)
		if diff := cmp.Diff(want, s.Between(from, to)); diff != "" {
			t.Fatalf("Between (-want +got):\n%s", diff)
		}
		n := rapid.IntRange(1, 5).Draw(t, "n")
		if diff := cmp.Diff(want[max(0, len(want)-n):], s.Last(n, from, to)); diff != "" {
			t.Fatalf("Last (-want +got):\n%s", diff)
		}
		for _, open := range want {
			if !s.Open(open.Start) || !s.Open(open.End.Add(-time.Second)) || open.End.Before(to) && s.Open(open.End) {
				t.Fatalf("Open is wrong at an edge of %v", open)
			}
		}
		if next, _ := s.Next(from); len(want) > 1 && !cmp.Equal(next, want[0]) {
			t.Fatalf("Next = %v, want %v", next, want[0])
		}
	})
}

func TestDaylightSavingDays(t *testing.T) {
	const spring, autumn = "2027-03-27T12:00:00Z", "2027-10-30T12:00:00Z"
	for _, test := range []struct {
		name, from string
		window     nrv1.MaintenanceWindow
		want       []time.Duration
	}{
		{"an hour shorter", spring, win("Europe/Berlin", "22:00", "06:00", "Sat"), []time.Duration{7 * time.Hour}},
		{"an hour longer", autumn, win("Europe/Berlin", "22:00", "06:00", "Sat"), []time.Duration{9 * time.Hour}},
		{"skipped", spring, win("Europe/Berlin", "02:00", "03:00", "Sun"), nil},
		{"repeated", autumn, win("Europe/Berlin", "02:00", "02:30", "Sun"), []time.Duration{30 * time.Minute, 30 * time.Minute}},
		{"a whole day", autumn, win("Europe/Berlin", "00:00", "24:00", "Sun"), []time.Duration{25 * time.Hour}},
	} {
		var got []time.Duration
		for _, open := range schedule(t, []nrv1.MaintenanceWindow{test.window}).Between(at(test.from), at(test.from).Add(2*day)) {
			got = append(got, open.Length())
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: open for %v, want %v", test.name, got, test.want)
		}
	}
}

func TestCadence(t *testing.T) {
	for _, test := range []struct {
		name                  string
		windows               []nrv1.MaintenanceWindow
		period, shortest, gap time.Duration
	}{
		{"twice a week", []nrv1.MaintenanceWindow{win("Europe/Berlin", "02:00", "06:00", "Wed", "Sat")}, 4 * day, 4 * time.Hour, 68 * time.Hour},
		{"merged over the week's end", []nrv1.MaintenanceWindow{win("UTC", "22:00", "24:00", "Sun"), win("UTC", "00:00", "01:00", "Mon")}, week, 3 * time.Hour, week - 3*time.Hour},
		{"always open", []nrv1.MaintenanceWindow{win("Asia/Tokyo", "00:00", "24:00", weekdays...)}, time.Minute, week, 0},
		{"all but a minute", []nrv1.MaintenanceWindow{win("UTC", "00:00", "23:59", weekdays...)}, day, day - time.Minute, time.Minute},
	} {
		for now := at("2027-03-24T00:00:00Z"); now.Before(at("2027-04-01T00:00:00Z")); now = now.Add(time.Hour) {
			got := schedule(t, test.windows, nrv1.Exclusion{Start: "2027-03-27"}).Cadence(now)
			if got.Period != test.period || got.Shortest != test.shortest || got.ShortestGap != test.gap {
				t.Fatalf("%s at %v: got %+v", test.name, now, got)
			}
		}
	}
}

func TestExclusionsFollowTheFirstWindowsZone(t *testing.T) {
	s := schedule(t, []nrv1.MaintenanceWindow{win("Asia/Tokyo", "02:00", "06:00", weekdays...)},
		nrv1.Exclusion{Name: "New Year", Start: "2027-01-01", End: "2027-03-31"})
	if name, _ := s.Excluded(at("2027-01-01T00:00:00+09:00")); name != "New Year (2027-01-01 to 2027-03-31)" {
		t.Errorf("Excluded = %q", name)
	}
	if next, _ := s.Next(at("2026-12-31T12:00:00+09:00")); !next.Start.Equal(at("2027-04-01T02:00:00+09:00")) {
		t.Errorf("Next = %v", next)
	}
}

func TestNoWindowsMeansAlwaysOpen(t *testing.T) {
	s := schedule(t, nil, nrv1.Exclusion{Start: "2027-01-02", End: "9999-12-31"})
	if !s.Open(at("2027-01-01T23:59:59Z")) {
		t.Error("closed before the exclusion")
	}
	if next, ok := s.Next(at("2027-01-02T00:00:00Z")); ok {
		t.Errorf("opens at %v, inside the exclusion", next)
	}
}

func TestNewNamesEveryBadField(t *testing.T) {
	_, err := New([]nrv1.MaintenanceWindow{
		win("Mars/Olympus", "02:00", "03:00", "Mon"), win("Local", "02:00", "03:00", "Mon"), win("UTC", "02:00", "03:00"),
		win("UTC", "02:00", "03:00", "Monday"), win("UTC", "24:00", "03:00", "Mon"), win("UTC", "2:00", "03:00", "Mon"),
		win("UTC", "02:00", "24:01", "Mon"), win("UTC", "02:00", "02:00", "Mon"),
	}, []nrv1.Exclusion{{Start: "2027-02-30"}, {Start: "2027-02-02", End: "2027-02-01"}, {Start: "2027-02-02", Timezone: "CEST+1"}})
	for _, field := range []string{
		"Windows[0].timezone", "Windows[1].timezone", "Windows[2].days", "Windows[3].days", "Windows[4].start", "Windows[5].start",
		"Windows[6].end", "Windows[7].end", "exclusions[0].start", "exclusions[1].end", "exclusions[2].timezone",
	} {
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("the error does not name %s: %v", field, err)
		}
	}
}
