package budget

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
	"github.com/belay-sh/belay/internal/karpenter"
	"github.com/belay-sh/belay/internal/window"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so it can still choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func poolOf(budgets ...karpv1.Budget) *karpv1.NodePool {
	return &karpv1.NodePool{Spec: karpv1.NodePoolSpec{Disruption: karpv1.Disruption{Budgets: budgets}}}
}

func scheduled(nodes, schedule string, length time.Duration) karpv1.Budget {
	return karpv1.Budget{Nodes: nodes, Schedule: &schedule, Duration: &metav1.Duration{Duration: length}}
}

func oneOf[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "") }

var anyNodes = rapid.SampledFrom([]string{"0", "0%", "1", "2", "7", "1%", "10%", "33%", "60%", "100%"})

var anyBudget = rapid.Custom(func(t *rapid.T) karpv1.Budget {
	b := karpv1.Budget{Nodes: anyNodes.Draw(t, "nodes")}
	if rapid.IntRange(0, 3).Draw(t, "scheduled") > 0 {
		schedule := strings.Join([]string{
			oneOf(t, "0", "30", "*/20", "5,59"), oneOf(t, "0", "23", "9-17", "*/6", "*"), oneOf(t, "*", "*", "*", "1", "13-20", "29", "*/2"),
			oneOf(t, "*", "*", "*", "2", "jan-jun"), oneOf(t, "*", "1-5", "sat,sun", "0", "?"),
		}, " ")
		if rapid.IntRange(0, 9).Draw(t, "odd") == 9 {
			schedule = oneOf(t, "@daily", "@weekly", "@hourly", "@every 2h", "0 0 30 2 *", "* * * * *", "0 0 * * sat-sun", "CRON_TZ=UTC 0 0 * * *")
		}
		b = scheduled(b.Nodes, schedule, time.Duration(oneOf(t, 60, 1, 0, 20, 90, 480, 1440, 3000, 50_000, 100_000_000))*time.Minute)
	}
	if rapid.Bool().Draw(t, "limited") {
		b.Reasons = append([]karpv1.DisruptionReason{}, rapid.SliceOfDistinct(rapid.SampledFrom(Reasons), rapid.ID).Draw(t, "reasons")...)
	}
	return b
})

var zones = []string{
	"UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Santiago", "Africa/Casablanca", "Pacific/Chatham",
}

func anyTime(t *rapid.T) time.Time {
	zone, err := time.LoadLocation(oneOf(t, zones...))
	if err != nil {
		t.Fatal(err)
	}
	return epoch.AddDate(0, 0, rapid.IntRange(0, 2000).Draw(t, "day")).Add(time.Duration(rapid.IntRange(0, 86399).Draw(t, "second")) * time.Second).In(zone)
}

func TestTimelineAgreesWithKarpenter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool := poolOf(rapid.SliceOfN(anyBudget, 0, 5).Draw(t, "budgets")...)
		nodes, at := rapid.IntRange(0, 300).Draw(t, "size"), anyTime(t)
		view := Suppose(nodes, pool, at)
		for _, r := range view.Reasons {
			agree := func(when time.Time, got int) {
				if want := pool.MustGetAllowedDisruptions(karpenter.ClockAt(when), nodes, r.Reason); got != want {
					t.Fatalf("%s at %s: %d, but Karpenter allows %d", r.Reason, when, got, want)
				}
			}
			next := view.Week.Start
			for _, stretch := range r.Week {
				if !stretch.Start.Equal(next) {
					t.Fatalf("a stretch starts at %s, not at %s", stretch.Start, next)
				}
				next = stretch.End
				agree(stretch.End.Add(-time.Second), stretch.Allowed)
				for when := stretch.Start; when.Before(stretch.End); when = when.Add(97 * time.Minute) {
					agree(when, stretch.Allowed)
				}
				if stretch.Contains(at) && (stretch.Binding != r.Binding || stretch.Allowed != r.Allowed) {
					t.Fatalf("the week and the moment disagree at %s", at)
				}
			}
			if !next.Equal(view.Week.End) {
				t.Fatalf("the week ends at %s", next)
			}
		}
	})
}

func TestAtMostHoldsAtEverySize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set := Of(poolOf(karpv1.Budget{Nodes: anyNodes.Draw(t, "a")}, karpv1.Budget{Nodes: anyNodes.Draw(t, "b")}))
		want := true
		for nodes := 1; nodes <= 1000; nodes++ {
			want = want && min(nodes, set[0].Allows(nodes)) <= set[1].Allows(nodes)
		}
		if got := set[0].AtMost(set[1]); got != want {
			t.Fatalf("AtMost = %v", got)
		}
	})
}

// wished is a window judged by the wall clock alone, as its author would.
type wished struct {
	days           []int
	start, minutes int
}

func (w wished) contains(local time.Time) bool {
	minute := int(local.Weekday())*1440 + local.Hour()*60 + local.Minute()
	return slices.ContainsFunc(w.days, func(d int) bool { return (minute-d*1440-w.start+2*minutesPerWeek)%minutesPerWeek < w.minutes })
}

func (w wished) schedule(t *rapid.T, zone *time.Location) *window.Schedule {
	clock := func(minute int) string { return fmt.Sprintf("%02d:%02d", minute/60%24, minute%60) }
	spec := nrv1.MaintenanceWindow{Timezone: nrv1.Timezone(zone.String()), Start: clock(w.start), End: clock(w.start + w.minutes)}
	for _, d := range w.days {
		spec.Days = append(spec.Days, nrv1.Weekday(time.Weekday(d).String()[:3]))
	}
	schedule, err := window.New([]nrv1.MaintenanceWindow{spec}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return schedule
}

// The generated budgets are exact: they allow a minute if and only if it is inside the window under every offset.
func TestGenerateAgreesWithKarpenter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now := anyTime(t)
		w := wished{
			days:  rapid.SliceOfNDistinct(rapid.IntRange(0, 6), 1, 7, rapid.ID).Draw(t, "days"),
			start: 15 * rapid.IntRange(0, 95).Draw(t, "start"), minutes: 15 * rapid.IntRange(5, 95).Draw(t, "length"),
		}
		wish := Wish{
			Reasons: rapid.SliceOfNDistinct(rapid.SampledFrom(Reasons), 1, 3, rapid.ID).Draw(t, "reasons"),
			Windows: w.schedule(t, now.Location()), Nodes: oneOf(t, "10%", "3"), Others: "10%",
		}
		budgets, err := Generate(wish, now)
		if err != nil {
			t.Fatal(err)
		}
		offsets := map[int]bool{}
		for days := range 700 {
			_, offset := now.AddDate(0, 0, days).Zone()
			offsets[offset] = true
		}
		pool, from := poolOf(budgets...), now.AddDate(0, 0, rapid.IntRange(0, 690).Draw(t, "later"))
		for at := from; at.Before(from.Add(week)); at = at.Add(15 * time.Minute) {
			inside := true
			for offset := range offsets {
				inside = inside && w.contains(at.In(time.FixedZone("", offset)))
			}
			reason := Reasons[at.Minute()/15%len(Reasons)]
			want := 5
			if slices.Contains(wish.Reasons, reason) {
				want = map[bool]int{true: map[string]int{"10%": 5, "3": 3}[wish.Nodes]}[inside]
			}
			got, err := pool.GetAllowedDisruptionsByReason(karpenter.ClockAt(at), 50, reason)
			if err != nil || got != want || inside && !w.contains(at) {
				t.Fatalf("%s at %s: Karpenter allows %d (%v), want %d, with %v", reason, at, got, err, want, Of(pool))
			}
		}
	})
}

func TestGenerateKeepsToTheLimitOfTheCRD(t *testing.T) {
	var specs []nrv1.MaintenanceWindow
	for i := range mostBudgets {
		clock := func(minutes int) string { return epoch.Add(time.Duration(20*i+minutes) * time.Minute).Format("15:04") }
		specs = append(specs, nrv1.MaintenanceWindow{Timezone: "UTC", Days: []nrv1.Weekday{"Mon"}, Start: clock(0), End: clock(10)})
	}
	windows, err := window.New(specs, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Generate(Wish{Reasons: Reasons, Windows: windows, Nodes: "1", Others: "1"}, epoch); err == nil || !strings.Contains(err.Error(), "take 51 budgets") {
		t.Error(err)
	}
}

func TestDescribeWeekly(t *testing.T) {
	for want, b := range map[string]karpv1.Budget{
		"Mon-Fri 09:00-17:00":                      scheduled("0", "0 9 * * 1-5", 8*time.Hour),
		"every day 22:00-02:00":                    scheduled("0", "0 22 * * *", 4*time.Hour),
		"Tue,Thu 20:30-24:00":                      scheduled("0", "30 20 * * 2,4", 210*time.Minute),
		"Fri 17:00 to Mon 09:00":                   scheduled("0", "0 17 * * 5", 64*time.Hour),
		"Sun 00:00-24:00":                          scheduled("0", "@weekly", day),
		"Sat,Sun 01:00-02:00; Sat,Sun 13:00-14:00": scheduled("0", "0 1,13 * * 0,6", time.Hour),
		"all week":                                 scheduled("0", "@daily", day),
		"never":                                    scheduled("0", "@daily", 0),
	} {
		span := WeekOf(epoch)
		if got := DescribeWeekly(Of(poolOf(b))[0].Active(span), span); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzSchedule(f *testing.F) {
	for _, schedule := range []string{"0 9 * * 1-5", "@every 1h", "TZ=", "0 0 29 2 *", "*/7 1-3 ? jan mon", ""} {
		f.Add(schedule, int32(90), int32(5000))
	}
	f.Fuzz(func(t *testing.T, schedule string, length, minute int32) {
		pool := poolOf(scheduled("1", schedule, time.Duration(length%10_000_000)*time.Minute))
		at := epoch.Add(time.Duration(minute%3_000_000) * time.Minute)
		got := Of(pool).Timeline(Reasons[0], 10, window.Interval{Start: at, End: at.Add(time.Hour)})[0].Allowed
		if want := pool.MustGetAllowedDisruptions(karpenter.ClockAt(at), 10, Reasons[0]); got != want {
			t.Errorf("%d, but Karpenter allows %d", got, want)
		}
	})
}
