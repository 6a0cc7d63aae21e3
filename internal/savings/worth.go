package savings

import (
	"fmt"
	"slices"

	"github.com/belay-sh/belay/api/v1alpha1"
)

// tooDear returns why a Move that launches nodes is not worth it at the current prices, or "".
func (j *judge) tooDear(move *v1alpha1.Move) string {
	if len(move.Spec.Launch) == 0 {
		return ""
	}
	if j.Prices.Catalog == nil {
		return "there are no current prices"
	}
	var retired, launched float64
	for _, name := range move.Spec.Retire {
		if node := j.Snap.Node(name); node != nil {
			// A node without a price adds nothing, which can only understate the saving.
			price, _ := j.Prices.Catalog.NodePrice(node)
			retired += price
		}
	}
	for _, launch := range move.Spec.Launch {
		price, known := j.launchPrice(move, launch)
		if !known {
			return fmt.Sprintf("the price of the new node %s is not known", launch.Name)
		}
		launched += price
	}
	costs := fmt.Sprintf("the new nodes cost %s and the old ones %s", Hourly(launched), Hourly(retired))
	switch {
	case move.Spec.Reason == v1alpha1.ReasonReturn && !j.settings.affords(retired, launched):
		return fmt.Sprintf("%s, and returnToPreferred.maxExtraCost is %v%%", costs, j.settings.MaxExtraCost)
	case move.Spec.Reason == v1alpha1.ReasonConsolidation && launched > retired-rounding:
		return costs + ", which saves nothing"
	}
	return ""
}

// launchPrice goes by the node that answered, once there is one.
func (j *judge) launchPrice(move *v1alpha1.Move, launch v1alpha1.Launch) (float64, bool) {
	if i := slices.IndexFunc(move.Status.Launches, func(l v1alpha1.LaunchStatus) bool { return l.Name == launch.Name }); i >= 0 {
		if node := j.Snap.Node(move.Status.Launches[i].Node); node != nil {
			return j.Prices.Catalog.NodePrice(node)
		}
	}
	return j.Prices.Catalog.Price(launch.InstanceType, launch.Zone, launch.CapacityType)
}
