package catalog

import "strings"

// NameFacts is what the name of an EC2 instance type or family says about it.
type NameFacts struct {
	Category, Family, Generation string
	// Size is empty for a family, and Architecture is empty where the name does not tell.
	Size, Architecture string
}

// FactsOf reads a name such as m7g.large or m7g, and returns false for one that is not EC2's.
func FactsOf(name string) (NameFacts, bool) {
	family, size, _ := strings.Cut(name, ".")
	t := traitsOf(family + ".any")
	return NameFacts{Category: t.category, Family: t.family, Generation: t.generation, Size: size, Architecture: t.architecture()}, t.ec2
}
