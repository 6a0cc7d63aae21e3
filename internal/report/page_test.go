package report

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-sh/belay/internal/forecast"
	"github.com/belay-sh/belay/internal/lint"
	"github.com/belay-sh/belay/internal/window"
)

func TestBarsFollowThePlan(t *testing.T) {
	t.Parallel()
	in := inputOf(t, exampleCluster, "", examplePrices(t))
	if len(in.Plan.Moves) == 0 {
		t.Fatal("the example has nothing to save")
	}
	before, after := machines(in)
	// Whatever the plan, the same workloads run before and after, and only DaemonSet Pods come and go with nodes.
	workload := func(machines []machine) (cost float64, pods int64) {
		for _, m := range machines {
			if !m.requested.Within(m.allocatable) {
				t.Errorf("%s holds %+v in %+v", m.name, m.requested, m.allocatable)
			}
			const daemonSets = 2
			cost, pods = cost+m.price, pods+m.requested.Pods-daemonSets
		}
		return cost, pods
	}
	costBefore, podsBefore := workload(before)
	costAfter, podsAfter := workload(after)
	if math.Abs(costBefore-in.Plan.CostBefore) > 1e-6 || math.Abs(costAfter-in.Plan.CostAfter) > 1e-6 || podsBefore != podsAfter {
		t.Errorf("the bars cost %v and then %v, with %d and then %d Pods; the plan says %v and %v", costBefore, costAfter, podsBefore, podsAfter, in.Plan.CostBefore, in.Plan.CostAfter)
	}

	var staying, explained []string
	for _, m := range before {
		if m.fate != retired {
			staying = append(staying, m.name)
		}
	}
	for _, group := range staysOf(in) {
		for _, node := range group.Nodes {
			explained = append(explained, node.Name)
		}
	}
	slices.Sort(explained)
	if diff := cmp.Diff(staying, explained); diff != "" {
		t.Errorf("nodes that stay, and nodes that are explained:\n%s", diff)
	}
}

func TestWeek(t *testing.T) {
	t.Parallel()
	pools := weekOf(inputOf(t, exampleCluster, "", nil)).Pools
	api, data := pools[0], pools[1]
	if len(api.Lanes) != 2 || api.Lanes[0].Reasons != "Empty, Underutilized" || api.Lanes[0].Spans[0].Label != "7" {
		t.Errorf("half of 14 nodes may go, and drift has a lane of its own; got %+v", api.Lanes)
	}
	// One node from 08:00 to 18:00 on weekdays, and no cap otherwise.
	spans := data.Lanes[0].Spans
	if got := spans[1]; len(spans) != 11 || spans[0].Class != "uncapped" || got.Label != "1" || got.Left.String() != "4.76%" || got.Width.String() != "5.95%" {
		t.Errorf("the week of data is %+v", spans)
	}
}

func TestAShortZeroBudgetStaysVisible(t *testing.T) {
	t.Parallel()
	cluster := strings.ReplaceAll(madeUpCluster(3, ""), `"nodes":"10%","schedule":"0 9 * * mon-fri","duration":"8h"`, `"nodes":"0","schedule":"0 9 * * mon-fri","duration":"10m"`)
	if got := weekOf(inputOf(t, "-", cluster, nil)).Pools[0].Lanes[0].Spans[1]; got.Class != "zero narrow" || got.Label != "" {
		t.Errorf("ten minutes are drawn as %+v", got)
	}
}

func TestNodesStayUnderATrueHeading(t *testing.T) {
	t.Parallel()
	// The first node's Pod fills it, the second one's has do-not-disrupt, and no price is known.
	in := inputOf(t, "-", madeUpCluster(2, "")+`{"apiVersion":"v1","kind":"Node","metadata":{"name":"system"}}`, nil)
	got := map[heading]string{}
	for _, group := range staysOf(in) {
		for _, node := range group.Nodes {
			name, _, _ := strings.Cut(node.Name, ".")
			got[group.Title] += name
		}
	}
	if diff := cmp.Diff(map[heading]string{unpriced: "ip-10-0-0-0", blocked: "ip-10-0-0-1", unmanaged: "system"}, got); diff != "" {
		t.Error(diff)
	}
	if command := "<code>kubectl annotate pod -n apps web-1 karpenter.sh/do-not-disrupt-</code>"; !bytes.Contains(html(t, in), []byte(command)) {
		t.Errorf("the page lacks the remedy %s", command)
	}
}

func TestAClosedBudgetIsNotTakenForNothingToSave(t *testing.T) {
	t.Parallel()
	cluster := strings.ReplaceAll(madeUpCluster(24, ""), `"nodes":"10%","schedule":"0 9 * * mon-fri","duration":"8h"`, `"nodes":"0"`)
	page := html(t, inputOf(t, "-", cluster, examplePrices(t)))
	for _, want := range []string{`in 0 Moves; budgets hold back more`, `The budgets allow no Move`, `holds back at least \$[1-9][0-9,]* a month`} {
		if !regexp.MustCompile(want).Match(page) {
			t.Errorf("the page does not say %s", want)
		}
	}
}

func TestTheFindingsAddUp(t *testing.T) {
	t.Parallel()
	got := findingsTile([]lint.Finding{{Severity: lint.Info}, {Severity: lint.Warning}, {Severity: lint.Info}})
	if got.Value != "3" || got.Detail != "0 errors, 1 warning, 2 info" || got.Tone != warn {
		t.Errorf("the tile is %+v", got)
	}
}

func TestADeadlineBeyondTheForecastIsNotForestalled(t *testing.T) {
	t.Parallel()
	drawn := timeline{Axis: axis{window.Interval{Start: born, End: born.Add(10 * day)}}}
	if node := drawn.drawNode(forecast.Life{Fate: forecast.Stays, Expires: born.Add(day)}); len(node.Marks) > 0 {
		t.Errorf("nothing is known of the node, but it has the marks %+v", node.Marks)
	}
}

func TestTimeline(t *testing.T) {
	t.Parallel()
	timeline := timelineOf(inputOf(t, exampleCluster, "", nil))
	if timeline.expiring != 6 {
		t.Errorf("%d nodes expire, want the 6 that have no policy", timeline.expiring)
	}
	for _, pool := range timeline.Pools {
		for _, node := range pool.Nodes {
			last := node.Marks[len(node.Marks)-1]
			inWindow := slices.ContainsFunc(pool.Windows, func(w span) bool { return w.Left <= last.Left && last.Left < w.Left+w.Width })
			if pool.Name == "data" && last.Class != "expires" || pool.Name != "data" && (last.Class != "rotates" || !inWindow || last.Left >= node.Marks[0].Left) {
				t.Errorf("%s has the marks %+v", node.Name, node.Marks)
			}
		}
	}
}

func TestTimelineSaysWhyANodeExpires(t *testing.T) {
	t.Parallel()
	pools := timelineOf(inputOf(t, "-", madeUpCluster(6, ""), nil)).Pools
	if len(pools[0].Advice) > 0 || len(pools[1].Advice) == 0 || !strings.Contains(pools[1].Advice[0], "apps/web-1") {
		t.Errorf("only the second pool has a Pod that cannot move; got %q and %q", pools[0].Advice, pools[1].Advice)
	}
}

func TestTicksStayAtMidnightWhenTheClocksChange(t *testing.T) {
	t.Parallel()
	berlin, err := time.LoadLocation("Europe/Berlin")
	check(t, err)
	start := time.Date(2030, 3, 30, 0, 0, 0, 0, berlin)
	ticks := axis{window.Interval{Start: start, End: start.Add(100 * time.Hour)}}.Ticks()
	want := []tick{{0, "Sat 30 Mar"}, {24, "Sun 31 Mar"}, {47, "Mon 1 Apr"}, {71, "Tue 2 Apr"}}
	if diff := cmp.Diff(want, ticks, cmp.Transformer("css", percent.String)); diff != "" {
		t.Error(diff)
	}
}

func TestAnUnknownPriceIsNotZero(t *testing.T) {
	t.Parallel()
	page := html(t, inputOf(t, "-", madeUpCluster(12, ""), nil))
	if bytes.Contains(page, []byte("$")) || !bytes.Contains(page, []byte("not known</td>")) {
		t.Errorf("without a catalog, the page has to show deletes and no money:\n%s", page[bytes.Index(page, []byte("<body>")):])
	}
}

func TestAnEmptyClusterGivesAPage(t *testing.T) {
	t.Parallel()
	page := string(html(t, inputOf(t, "-", madeUpCluster(0, ""), nil)))
	if !strings.Contains(page, "No node stays.") || strings.Contains(page, "NaN") || strings.Contains(page, "ZgotmplZ") {
		t.Error(page)
	}
}
