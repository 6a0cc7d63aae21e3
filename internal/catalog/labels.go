package catalog

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

const (
	labelOS                       = corev1.LabelOSStable
	linux                         = string(corev1.Linux)
	nvidiaGPU corev1.ResourceName = "nvidia.com/gpu"

	awsDomain      = "karpenter.k8s.aws/"
	autoModeDomain = "eks.amazonaws.com/"
	kwokDomain     = "karpenter.kwok.sh/"
	azureDomain    = "karpenter.azure.com/"
)

// traits are what an instance type's name says about it.
type traits struct {
	category, family, generation, size string
	// options are the letters after the generation in an EC2 name: the gd of m7gd.
	options string
	ec2     bool
}

var ec2Name = regexp.MustCompile(`^(([a-z]+)(?:-[0-9]+tb)?([0-9]+)([a-z]*)[a-z0-9-]*)\.([a-z0-9-]+)$`)

func traitsOf(name string) traits {
	parts := ec2Name.FindStringSubmatch(name)
	if parts == nil {
		return traits{}
	}
	return traits{family: parts[1], category: parts[2], generation: parts[3], options: parts[4], size: parts[5], ec2: true}
}

func (t traits) or(other traits) traits {
	other.category, other.family = cmp.Or(t.category, other.category), cmp.Or(t.family, other.family)
	other.generation, other.size = cmp.Or(t.generation, other.generation), cmp.Or(t.size, other.size)
	return other
}

func (t traits) architecture() string {
	switch {
	case !t.ec2 || t.category == "mac":
		return ""
	case t.family == "a1" || strings.HasPrefix(t.options, "g"):
		return karpv1.ArchitectureArm64
	}
	return karpv1.ArchitectureAmd64
}

// plain reports whether the type is of an EC2 category that has no accelerators, and disks only if its name says so.
func (t traits) plain() bool {
	return t.ec2 && slices.Contains([]string{"a", "c", "m", "r", "t"}, t.category)
}

// providerLabels leaves out a label that cannot be derived, and maps one that the type surely lacks to "".
func providerLabels(t *InstanceType, known traits) map[string]string {
	cores := strconv.FormatInt(t.Capacity.MilliCPU/1000, 10)
	facts := ec2Facts(t, known)
	for name, value := range map[string]string{
		"category": known.category, "family": known.family, "generation": known.generation, "size": known.size,
		"cpu": cores, "memory": strconv.FormatInt(t.Capacity.Memory/mebi, 10),
	} {
		if value != "" {
			facts[name] = value
		}
	}
	labels := make(map[string]string, 2*len(facts)+8)
	for name, value := range facts {
		labels[awsDomain+"instance-"+name], labels[autoModeDomain+"instance-"+name] = value, value
	}
	family := t.Name[:1]
	if end := strings.IndexAny(t.Name, ".-"); end >= 0 {
		family = t.Name[:end]
	}
	labels[kwokDomain+"instance-family"], labels[kwokDomain+"instance-size"] = family, cmp.Or(known.size, cores)
	labels[kwokDomain+"instance-cpu"] = cores
	if series, ok := strings.CutPrefix(t.Name, "Standard_"); ok && series != "" {
		labels[azureDomain+"sku-name"], labels[azureDomain+"sku-family"] = t.Name, series[:1]
		labels[azureDomain+"sku-cpu"], labels[azureDomain+"sku-memory"] = cores, facts["memory"]
	}
	return labels
}

func ec2Facts(t *InstanceType, known traits) map[string]string {
	facts := map[string]string{}
	if gpus := t.Capacity.Extended[nvidiaGPU]; gpus > 0 {
		facts["gpu-count"], facts["gpu-manufacturer"] = strconv.FormatInt(gpus, 10), "nvidia"
	}
	if !known.plain() {
		return facts
	}
	for _, name := range []string{"gpu-count", "gpu-manufacturer", "gpu-name", "gpu-memory", "accelerator-count", "accelerator-manufacturer", "accelerator-name"} {
		facts[name] = cmp.Or(facts[name], "")
	}
	if !strings.Contains(known.options, "d") {
		facts["local-nvme"] = ""
	}
	switch {
	case t.Architecture == karpv1.ArchitectureArm64:
		facts["cpu-manufacturer"] = "aws"
	case strings.HasPrefix(known.options, "a"):
		facts["cpu-manufacturer"] = "amd"
	default:
		facts["cpu-manufacturer"] = "intel"
	}
	switch generation, _ := strconv.Atoi(known.generation); {
	case strings.HasPrefix(known.size, "metal"):
		facts["hypervisor"] = ""
	case generation >= 5 || known.category == "a" || known.category == "t" && generation >= 3:
		facts["hypervisor"] = "nitro"
	default:
		facts["hypervisor"] = "xen"
	}
	return facts
}

// describesType reports whether a label's value follows from the instance type. The domain matters, because people
// have labels such as example.com/instance-group.
func describesType(key string) bool {
	domain, name, _ := strings.Cut(key, "/")
	return key == corev1.LabelArchStable || key == corev1.LabelInstanceTypeStable || key == corev1.LabelInstanceType ||
		ofProvider(domain) && (strings.HasPrefix(name, "instance-") || strings.HasPrefix(name, "sku-"))
}

func ofProvider(domain string) bool {
	return strings.HasPrefix(domain, "karpenter") || domain+"/" == autoModeDomain
}

// describesZone reports whether a label's value follows from the zone, as those of CSI drivers do.
func describesZone(key string) bool {
	domain, name, _ := strings.Cut(key, "/")
	return (name == "zone" || name == "zone-id" || name == "region") &&
		(ofProvider(domain) || strings.HasPrefix(domain, "topology.") || strings.Contains(domain, "csi.") || strings.HasSuffix(domain, ".kubernetes.io"))
}

// CanonicalKey turns a CSI driver's own zone label into the standard one, as Karpenter's providers do.
func CanonicalKey(key string) string {
	if strings.HasSuffix(key, "/zone") && describesZone(key) {
		return corev1.LabelTopologyZone
	}
	return key
}
