package rotation

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	nrv1 "github.com/belay-sh/belay/api/noderotation/v1alpha1"
)

func TestDerivedValues(t *testing.T) {
	f := newFixture()
	pool := f.view(wednesday)
	describe := func(p *Pool) string {
		return fmt.Sprintf("P=%s T=%s A=%s G=%d C=%d", Span(p.Cadence.Period), Span(p.Lead.Bound), Span(p.Lead.Age), p.Lead.Chances, p.StartsIn(p.Cadence.Shortest))
	}
	if got, want := describe(pool), "P=96h T=1h17m A=142h43m G=2 C=10"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	f.spec.AgeThreshold, f.pool.Spec.Template.Spec.TerminationGracePeriod.Duration = "24h", 5*time.Minute
	if got, want := describe(f.view(wednesday)), "P=96h T=22m A=24h G=3 C=12"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHugeValuesDoNotOverflow(t *testing.T) {
	f := newFixture()
	f.node("a", day)
	f.spec.MinRotationChances = new(int32(1<<31 - 1))
	f.expect(t, wednesday, "ANonPositive")
	f.alwaysOpen()
	f.expect(t, wednesday, "ANonPositive")

	f = newFixture()
	f.pool.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration("2500000h")
	f.node("a", day)
	f.expect(t, wednesday, "NoEligibleClaim")
}

func TestExclusionsBringTheDueTimeForward(t *testing.T) {
	f := newFixture()
	f.node("a", 3*day) // It expires on Sunday the 27th.
	due := func() string { return f.view(wednesday).Nodes[0].Due.Format("Jan 2 15:04") }
	if got := due(); got != "Jan 19 00:43" {
		t.Errorf("due %s", got)
	}
	f.spec.Exclusions = []nrv1.Exclusion{{Start: "2030-01-22", End: "2030-01-31"}}
	if got := due(); got != "Jan 16 02:00" {
		t.Errorf("with an exclusion, due %s", got)
	}
	f.alwaysOpen()
	if got := due(); got != "Jan 20 00:00" {
		t.Errorf("always open but for an exclusion, due %s", got)
	}
}

func TestALongExclusionDoesNotMakeEachNewNodeDue(t *testing.T) {
	f := newFixture()
	f.spec.Exclusions = []nrv1.Exclusion{{Start: "2030-01-17", End: "2030-03-31"}}
	f.node("born-in-the-last-window", -time.Minute)
	f.expect(t, wednesday.Add(time.Hour), "NoEligibleClaim")
}

// Whatever the exclusions and the clocks do, a node is due for as many windows
// as the policy promises, or for every window of its life.
func TestANodeGetsItsChances(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture()
		f.pool.Spec.Template.Spec.ExpireAfter = karpv1.MustParseNillableDuration("720h")
		chances := rapid.IntRange(1, 4).Draw(t, "chances")
		f.spec.MinRotationChances = new(int32(chances))
		f.spec.MaintenanceWindows = []nrv1.MaintenanceWindow{{
			Timezone: "Europe/Berlin", Start: "02:00", End: rapid.SampledFrom([]string{"02:30", "06:00", "01:00"}).Draw(t, "end"),
			Days: rapid.SliceOfN(rapid.SampledFrom([]nrv1.Weekday{"Sun", "Mon", "Thu", "Sat"}), 1, 3).Draw(t, "days"),
		}}
		march := time.Date(2030, 3, 1, 0, 0, 0, 0, time.UTC)
		date := func(days int) nrv1.Date { return nrv1.Date(march.AddDate(0, 0, days).Format(time.DateOnly)) }
		for _, first := range rapid.SliceOfN(rapid.IntRange(0, 60), 0, 3).Draw(t, "exclusions") {
			f.spec.Exclusions = append(f.spec.Exclusions, nrv1.Exclusion{Start: date(first), End: date(first + rapid.IntRange(0, 14).Draw(t, "days"))})
		}
		born := march.Add(time.Duration(rapid.IntRange(0, 30*24*60).Draw(t, "born")) * time.Minute)
		pool := f.view(born)
		node := pool.NewNode("a", born, pool.Lead.Lifetime)

		inLife, whileDue := 0, 0
		for _, open := range pool.Policy.Schedule.Between(born, node.Expires.Add(-node.Lead.Bound)) {
			if open.Start.After(born) {
				inLife++
			}
			if !open.Start.Before(node.Due) {
				whileDue++
			}
		}
		if whileDue < min(chances, inLife) || !node.Due.After(born) || node.Due.After(born.Add(pool.Lead.Age)) {
			t.Fatalf("born %v and due %v, the node gets %d of its %d windows", born, node.Due, whileDue, inLife)
		}
	})
}
