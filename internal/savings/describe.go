package savings

import (
	"fmt"
	"strings"

	"github.com/belay-sh/belay/api/v1alpha1"
)

// Describe says what a planned Move does, as a clause that follows its name.
func Describe(spec v1alpha1.MoveSpec) string {
	clauses := []string{"retires " + count(len(spec.Retire), "node")}
	if len(spec.Launch) > 0 {
		launches := make([]string, len(spec.Launch))
		for i, launch := range spec.Launch {
			launches[i] = strings.TrimSpace(launch.InstanceType + " in " + launch.NodePool)
		}
		clauses = append(clauses, "launches "+strings.Join(launches, " and "))
	}
	clauses = append(clauses, "hands over "+count(len(spec.Pods), "Pod"))
	switch retired, launched, known := CostOf(spec); {
	case known && launched > retired:
		clauses = append(clauses, "costs "+Hourly(launched-retired)+" more")
	case known && retired > 0:
		clauses = append(clauses, "saves "+Hourly(retired-launched))
	}
	return strings.Join(clauses, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
