package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/belay-sh/belay/internal/snapshot"
)

// What Karpenter's KWOK provider gives every instance type.
const (
	kwokPods           = 110
	kwokReservedCPU    = 100
	kwokReservedMemory = 10 << 20
)

type kwokType struct {
	Name             string                                  `json:"name"`
	Architecture     string                                  `json:"architecture"`
	OperatingSystems []string                                `json:"operatingSystems"`
	Resources        map[corev1.ResourceName]json.RawMessage `json:"resources"`
	Offerings        []kwokOffering                          `json:"offerings"`
}

// kwokOffering has no field for Available, because the provider launches an offering whatever that says.
type kwokOffering struct {
	Price        float64                          `json:"price"`
	Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
}

func parseKWOK(text []byte) (*Catalog, error) {
	var entries []kwokType
	if err := json.Unmarshal(text, &entries); err != nil {
		return nil, kwokError(text, err)
	}
	types := map[string]*InstanceType{}
	for i, entry := range entries {
		t, err := entry.instanceType()
		if err == nil && types[t.Name] != nil {
			err = errors.New("it is listed twice; keep one")
		}
		if err != nil {
			return nil, fmt.Errorf("instance type %d (%.63q): %w", i+1, entry.Name, err)
		}
		types[t.Name] = t
	}
	return catalogOf(types), nil
}

func kwokError(text []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(int(offset), len(text))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: it is not valid JSON: %w", line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("line %d: %s cannot be a JSON %s", line(wrong.Offset), wrong.Field, wrong.Value)
	}
	return errors.New("a JSON catalog is a list of KWOK instance types, each with name, resources and offerings")
}

func (k kwokType) instanceType() (*InstanceType, error) {
	if _, err := parseName(k.Name); err != nil {
		return nil, fmt.Errorf("name: %w", err)
	}
	size, err := k.size()
	if err != nil {
		return nil, err
	}
	t := &InstanceType{Name: k.Name, Architecture: k.Architecture, OperatingSystems: k.OperatingSystems, Capacity: snapshot.ResourcesOf(size)}
	if len(t.OperatingSystems) == 0 {
		t.OperatingSystems = []string{linux}
	}
	t.Capacity.Pods = cmp.Or(t.Capacity.Pods, kwokPods)
	t.Allocatable = t.Capacity.Minus(snapshot.Resources{MilliCPU: kwokReservedCPU, Memory: kwokReservedMemory})
	t.complete(traits{})
	t.Labels[kwokDomain+"instance-cpu"], t.Labels[kwokDomain+"instance-memory"] = size.Cpu().String(), size.Memory().String()
	for i, offering := range k.Offerings {
		if err := offering.addTo(t); err != nil {
			return nil, fmt.Errorf("offerings[%d]: %w", i, err)
		}
	}
	return t, nil
}

func (k kwokType) size() (corev1.ResourceList, error) {
	size := corev1.ResourceList{}
	for name, raw := range k.Resources {
		text := strings.Trim(string(raw), `"`)
		amount, ok := parseQuantity(text)
		quantity, err := resource.Quantity{}, error(nil)
		if ok {
			quantity, err = resource.ParseQuantity(text)
		}
		if !ok || err != nil || amount > maxMemory || name == corev1.ResourceCPU && amount > maxCount {
			return nil, fmt.Errorf("resources.%s is %.40q: write a quantity, such as 4 or 8Gi", name, text)
		}
		size[name] = quantity
	}
	if size.Cpu().MilliValue() <= kwokReservedCPU || size.Memory().Value() <= kwokReservedMemory {
		return nil, errors.New("resources needs a cpu above 100m and a memory above 10Mi")
	}
	return size, nil
}

func (o kwokOffering) addTo(t *InstanceType) error {
	if !validPrice(o.Price) {
		return fmt.Errorf("the price is %v: %w", o.Price, errPrice)
	}
	for _, zone := range o.values(corev1.LabelTopologyZone, "") {
		for _, capacityType := range o.values(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand) {
			if err := t.offer(Offering{Zone: zone, CapacityType: capacityType, Price: o.Price}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o kwokOffering) values(key, fallback string) []string {
	for _, requirement := range o.Requirements {
		if requirement.Key == key && requirement.Operator == corev1.NodeSelectorOpIn {
			return requirement.Values
		}
	}
	return []string{fallback}
}
