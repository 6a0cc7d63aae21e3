package consolidations

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/savings"
)

func TestPricesOutlastAnOutageUpToTheirMaximumAge(t *testing.T) {
	var body atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body.Load()) }))
	defer server.Close()
	f := newFeed(Options{Catalog: server.URL, CatalogMaxAge: time.Hour}, logr.Discard())
	if f.hasTried() {
		t.Error("the feed has tried before its first attempt")
	}
	const list, follower = "instance_type,cpu,memory,on_demand_price\na,2,4Gi,", "# HELP go_goroutines\n"
	now := time.Now()
	for _, step := range []struct {
		after time.Duration
		body  string
		state savings.PriceState
		price float64
	}{
		{0, follower, savings.PricesUnreadable, 0},
		{time.Minute, list + "1", savings.PricesCurrent, 1},
		{time.Minute, list + "2", savings.PricesCurrent, 2},
		{time.Hour, follower, savings.PricesCurrent, 2},
		{time.Second, follower, savings.PricesStale, 0},
		{time.Minute, list + "3", savings.PricesCurrent, 3},
	} {
		now = now.Add(step.after)
		body.Store(step.body)
		err := f.refresh(t.Context(), now)
		prices := f.prices(now)
		if price, _ := prices.Catalog.Price("a", "", "on-demand"); prices.State != step.state || price != step.price || !f.hasTried() {
			t.Errorf("%+v gave %s and the price %v (%v)", step, prices.State, price, err)
		}
	}
}

func TestSlowPlansAreMadeLessOften(t *testing.T) {
	for _, test := range []struct {
		took, want time.Duration
		basis      uint64
	}{
		{took: time.Second, want: time.Minute},
		{took: time.Second, basis: 1, want: 2 * time.Second},
		{took: 30 * time.Second, want: 10 * time.Minute},
		{took: 30 * time.Second, basis: 1, want: time.Minute},
	} {
		round := planRound{took: test.took}
		if got := round.next(test.basis, time.Minute).Sub(round.ended); got != test.want {
			t.Errorf("%+v rests for %s", test, got)
		}
	}
}

func TestMetricsLeaveOutWhatIsNotKnown(t *testing.T) {
	m := newMetrics(newFeed(Options{}, logr.Discard()))
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(m)
	tie := savings.Decision{
		Status:  v1alpha1.ConsolidationPolicyStatus{Pools: []v1alpha1.ConsolidationPoolStatus{{Name: "web", SavingRealised: "0.25"}}},
		Stopped: map[string]v1alpha1.StopReason{"web": v1alpha1.StopConflict},
	}
	m.publish([]savings.Decision{tie, tie})
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			sums[family.GetName()] += series.GetGauge().GetValue()
		}
	}
	const want = "map[belay_consolidation_fallback_nodes:0 belay_consolidation_plan_duration_seconds:0 " +
		"belay_consolidation_saving_realised_per_hour:0.25 belay_consolidation_stopped:1]"
	if got := fmt.Sprint(sums); got != want {
		t.Errorf("the metrics are %s", got)
	}
}
