package report

import (
	"slices"
	"strconv"

	"github.com/belay-sh/belay/internal/budget"
	"github.com/belay-sh/belay/internal/karpenter"
)

type week struct {
	Axis  axis
	Pools []poolWeek
}

type poolWeek struct {
	Name, Note string
	Nodes      int
	Lanes      []lane
}

// lane is the week of the reasons that are capped alike.
type lane struct {
	Reasons string
	Spans   []span
}

func weekOf(in Input) week {
	w := week{Axis: axis{budget.WeekOf(in.Now)}}
	for _, pool := range in.Snapshot.Pools {
		view := budget.Look(in.Snapshot, pool, in.Now)
		drawn := poolWeek{Name: pool.Name, Nodes: view.Reasons[0].Nodes}
		if broken := view.Budgets.Unreadable(); broken != nil {
			drawn.Note = "Karpenter cannot read " + broken.Name() + ", and so allows nothing"
		}
		for _, reason := range view.Reasons {
			if reason.Applies {
				drawn.add(string(reason.Reason), w.spans(reason.Week))
			}
		}
		w.Pools = append(w.Pools, drawn)
	}
	return w
}

func (p *poolWeek) add(reason string, spans []span) {
	if i := slices.IndexFunc(p.Lanes, func(l lane) bool { return slices.Equal(l.Spans, spans) }); i >= 0 {
		p.Lanes[i].Reasons += ", " + reason
	} else {
		p.Lanes = append(p.Lanes, lane{reason, spans})
	}
}

func (w week) spans(stretches []budget.Stretch) []span {
	const narrowestLabel percent = 2
	spans := make([]span, len(stretches))
	for i, stretch := range stretches {
		s := w.Axis.span(stretch.Interval)
		s.Class, s.Label = "allows", strconv.Itoa(stretch.Allowed)
		switch stretch.Allowed {
		case 0:
			s.Class = "zero"
		case karpenter.Uncapped:
			s.Class, s.Label = "uncapped", "∞"
		}
		s.Hint += ": " + s.Label
		if stretch.Binding != nil {
			s.Hint += ", by " + stretch.Binding.String()
		}
		if s.Width < narrowestLabel {
			s.Class, s.Label = s.Class+" narrow", ""
		}
		spans[i] = s
	}
	return spans
}
