package savings

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/belay-sh/belay/api/v1alpha1"
	"github.com/belay-sh/belay/internal/catalog"
)

// PriceState says whether a policy may count on prices.
type PriceState string

// The states of the prices, as the reasons of the PricesCurrent condition.
const (
	PricesCurrent    PriceState = "Current"
	PricesMissing    PriceState = "NoCatalog"
	PricesUnreadable PriceState = "Unreadable"
	PricesStale      PriceState = "Stale"
)

// Prices are what the operator knows of prices.
type Prices struct {
	State PriceState
	// Catalog is nil unless State is PricesCurrent.
	Catalog *catalog.Catalog
	Message string
}

// Reading is the outcome of all attempts to read a catalog so far.
type Reading struct {
	// Source is empty if no catalog is configured.
	Source string
	// Catalog and At are from the last attempt that worked, and Err from the last of all.
	Catalog *catalog.Catalog
	At      time.Time
	Err     error
}

// Prices judges a reading: a catalog that could not be read again for maxAge is stale.
func (r Reading) Prices(now time.Time, maxAge time.Duration) Prices {
	const meaning = "so only deletes are planned"
	switch {
	case r.Source == "":
		return Prices{State: PricesMissing, Message: "the operator has no --catalog, " + meaning + "; set the chart's catalog values"}
	case r.Catalog == nil:
		return Prices{State: PricesUnreadable, Message: fmt.Sprintf("there are no prices, %s: %v", meaning, r.Err)}
	case now.Sub(r.At) > maxAge && r.Err != nil:
		return Prices{State: PricesStale, Message: fmt.Sprintf("the prices are from %s, %s: %v", stamp(r.At), meaning, r.Err)}
	}
	return Prices{State: PricesCurrent, Catalog: r.Catalog, Message: "prices come from " + r.Source}
}

// Amount formats a cost per hour for a field of the status.
func Amount(perHour float64) string {
	return strconv.FormatFloat(math.Round(perHour*1e6)/1e6, 'f', -1, 64)
}

// Hourly formats a cost per hour for people.
func Hourly(perHour float64) string { return fmt.Sprintf("$%.4f/h", perHour) }

// ParseAmount reads what Amount wrote, and reports whether the amount is known.
func ParseAmount(text string) (float64, bool) {
	amount, err := strconv.ParseFloat(text, 64)
	return amount, err == nil
}

// CostOf returns the hourly costs that a Move was planned with, and whether it has any.
func CostOf(spec v1alpha1.MoveSpec) (retired, launched float64, known bool) {
	if spec.Cost == nil {
		return 0, 0, false
	}
	retired, hasRetired := ParseAmount(spec.Cost.Retired)
	launched, hasLaunched := ParseAmount(spec.Cost.Launched)
	return retired, launched, hasRetired && hasLaunched
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
