package consolidations

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/belay-sh/belay/internal/catalog"
	"github.com/belay-sh/belay/internal/savings"
)

// retryAfter is short, because behind a Service only one of Karpenter's replicas answers with prices.
const retryAfter = 15 * time.Second

// feed keeps the catalog fresh. It reads files again too, because a ConfigMap changes under a running Pod.
type feed struct {
	options Options
	log     logr.Logger
	reading atomic.Pointer[savings.Reading]
}

func newFeed(options Options, log logr.Logger) *feed {
	f := &feed{options: options, log: log}
	f.reading.Store(&savings.Reading{Source: catalog.Describe(options.Catalog)})
	return f
}

func (f *feed) run(ctx context.Context) error {
	for f.options.Catalog != "" && ctx.Err() == nil {
		pause := f.options.CatalogRefresh
		if err := f.refresh(ctx, time.Now()); err != nil {
			pause = min(pause, retryAfter)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return nil
}

func (f *feed) refresh(ctx context.Context, now time.Time) error {
	reading := *f.reading.Load()
	prices, err := catalog.Load(ctx, f.options.Catalog)
	switch {
	case err == nil:
		if reading.Catalog == nil || reading.Err != nil {
			f.log.Info("Read the catalog", "source", reading.Source, "instanceTypes", len(prices.Types))
		}
		reading.Catalog, reading.At, reading.Err = prices, now, nil
	case reading.Err == nil || !catalog.IsURL(f.options.Catalog) && reading.Err.Error() != err.Error():
		// Network errors name a new port each time. Keeping the first spares the log, and the policies' status.
		f.log.Error(err, "Could not read the catalog; trying again")
		reading.Err = err
	}
	f.reading.Store(&reading)
	return err
}

func (f *feed) prices(now time.Time) savings.Prices {
	return f.reading.Load().Prices(now, f.options.CatalogMaxAge)
}

// hasTried is false until the first attempt has ended. A new leader waits for it, so as not to report missing prices
// for a moment.
func (f *feed) hasTried() bool {
	reading := f.reading.Load()
	return reading.Source == "" || reading.Catalog != nil || reading.Err != nil
}
