package catalog

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Bounds that no machine comes near. They keep sums of many nodes far from overflowing.
const (
	maxPrice  = 1e6
	maxCount  = 1e6
	maxMemory = 1 << 50
	minMemory = 1 << 20
)

var errPrice = errors.New("write a price per hour, such as 0.096, or leave it out if it is unknown")

func validPrice(price float64) bool { return price >= 0 && price <= maxPrice }

// notation is the decimal marks that a file's prices show beyond doubt. It settles whether 1,125 is a little over one
// or, as it would be in yen, over a thousand.
type notation struct{ comma, point bool }

var thousandsOrDecimals = regexp.MustCompile(`^[1-9][0-9]{0,2}[.,][0-9]{3}$`)

func withoutCurrency(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return unicode.Is(unicode.Sc, r) || unicode.IsSpace(r) || strings.ContainsRune("usdUSD", r)
	})
}

func (n *notation) learn(price string) {
	if price = withoutCurrency(price); !thousandsOrDecimals.MatchString(price) {
		comma, point := strings.LastIndex(price, ","), strings.LastIndex(price, ".")
		n.comma, n.point = n.comma || comma > point, n.point || point > comma
	}
}

// parsePrice returns zero for a price that is marked as unknown.
func (n notation) parsePrice(text string) (float64, error) {
	if slices.Contains([]string{"n/a", "#n/a", "na", "-", "–", "null", "none", "unknown", "unavailable"}, strings.ToLower(text)) {
		return 0, nil
	}
	text = withoutCurrency(text)
	hasComma := strings.Contains(text, ",")
	if thousandsOrDecimals.MatchString(text) && (hasComma && !n.comma || !hasComma && n.comma && !n.point) {
		return 0, errors.New("the mark could separate thousands or decimals; write prices without thousands separators, and with one decimal mark")
	}
	price, err := strconv.ParseFloat(plainNumber(text), 64)
	if err != nil || !validPrice(price) {
		return 0, errPrice
	}
	return price, nil
}

// plainNumber drops spaces and thousands separators. Of a comma and a point, the last is the decimal mark.
func plainNumber(text string) string {
	text = strings.Join(strings.Fields(text), "")
	if strings.LastIndex(text, ",") > strings.LastIndex(text, ".") {
		return strings.ReplaceAll(strings.ReplaceAll(text, ".", ""), ",", ".")
	}
	return strings.ReplaceAll(text, ",", "")
}

// quantityPattern leaves out long exponents, which take Kubernetes' parser minutes.
var quantityPattern = regexp.MustCompile(`^[0-9.]{1,20}([eE][+-]?[0-9]{1,2}|m|k|[MGT]|[KMGT]i)?$`)

func parseQuantity(text string) (float64, bool) {
	text = strings.TrimSuffix(plainNumber(text), "B")
	if !quantityPattern.MatchString(text) {
		return 0, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity.AsApproximateFloat64(), err == nil
}

var (
	// Nobody gives thousandths of a small unit, so the mark in 3,920m or 16.384Mi separates thousands.
	groupedSmallUnits = regexp.MustCompile(`^([1-9][0-9]{0,2})[.,]([0-9]{3}\s*(m|Mi?B?))$`)
	// 1,952Gi is the size of one machine in English, and of another in German.
	groupedLargeUnits = regexp.MustCompile(`^[1-9][0-9]{0,2},[0-9]{3}\s*G`)
)

func ungrouped(text string) string { return groupedSmallUnits.ReplaceAllString(text, "$1$2") }

func parseCPU(text string) (int64, error) {
	cores, ok := parseQuantity(ungrouped(text))
	if !ok || cores < 0.001 || cores > maxCount {
		return 0, errors.New("write a number of cores, such as 4 or 3920m")
	}
	return int64(math.Round(cores * 1000)), nil
}

func parseMemory(text string) (int64, error) {
	if groupedLargeUnits.MatchString(text) {
		return 0, errors.New("the comma could separate thousands or decimals; leave it out, or write a decimal point")
	}
	size, ok := parseQuantity(ungrouped(text))
	if !ok || size < minMemory || size > maxMemory {
		return 0, errors.New("write a size with its unit, such as 8192Mi or 8Gi")
	}
	return int64(size), nil
}

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseFloat(plainNumber(text), 64)
	if err != nil || count < 0 || count > maxCount || count != math.Trunc(count) {
		return 0, errors.New("write a whole number")
	}
	return int64(count), nil
}

// wholeNumber undoes a spreadsheet's 7.0, which no label has.
func wholeNumber(text string) string {
	if count, err := parseCount(text); err == nil {
		return strconv.FormatInt(count, 10)
	}
	return text
}

func parseName(text string) (string, error) {
	if text == "" || len(validation.IsValidLabelValue(text)) > 0 {
		return "", errors.New("write the name as it stands in the label node.kubernetes.io/instance-type")
	}
	return text, nil
}

func parseArchitecture(text string) (string, error) {
	switch strings.ToLower(text) {
	case karpv1.ArchitectureAmd64, "x86_64", "x86-64", "x64":
		return karpv1.ArchitectureAmd64, nil
	case karpv1.ArchitectureArm64, "aarch64":
		return karpv1.ArchitectureArm64, nil
	case "ppc64le", "s390x", "riscv64":
		return strings.ToLower(text), nil
	}
	return "", errors.New("write amd64 or arm64")
}
