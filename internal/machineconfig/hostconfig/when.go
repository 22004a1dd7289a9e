package hostconfig

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodetend/nodetend/api/v1alpha1"
	"github.com/nodetend/nodetend/internal/machineconfig/schema"
)

// distributions gives the ID_LIKE of well-known IDs. It serves only to find slips and conflicts before a host does:
// a host goes by its own os-release.
var distributions = map[string][]string{
	"debian": nil, "ubuntu": {"debian"}, "raspbian": {"debian"}, "gardenlinux": {"debian"},
	"fedora": nil, "rhel": {"fedora"}, "centos": {"rhel", "fedora"}, "rhcos": {"rhel", "fedora"}, "scos": {"rhel", "fedora"},
	"rocky": {"rhel", "centos", "fedora"}, "almalinux": {"rhel", "centos", "fedora"}, "ol": {"fedora"}, "amzn": {"fedora"},
	"sles": {"suse"}, "opensuse-leap": {"suse", "opensuse"}, "opensuse-tumbleweed": {"opensuse", "suse"},
	"flatcar": {"coreos"}, "cos": nil, "azurelinux": nil, "arch": nil, "photon": nil,
}

// otherIDs are real, as an ID or in an ID_LIKE, and so are no slips for a well-known one.
var otherIDs = []string{"sled", "sles_sap", "suse", "opensuse", "coreos", "alinux", "eurolinux", "cloudlinux", "uos", "devuan", "talos", "nixos"}

// Distribution gives a well-known ID with its ID_LIKE, and any other ID alone.
func Distribution(id string) []string { return append([]string{id}, distributions[id]...) }

var (
	osID          = regexp.MustCompile(`^[a-z0-9._-]+$`)
	osVersion     = regexp.MustCompile(`^[A-Za-z0-9._~^-]+$`)
	architectures = []string{"amd64", "arm64", "arm", "ppc64le", "riscv64", "s390x"}
	// commonSlips are the names that uname and Ansible use.
	commonSlips = map[string]string{"x86_64": "amd64", "x64": "amd64", "aarch64": "arm64", "armv7l": "arm", "ppc64el": "ppc64le", "redhat": "rhel", "alma": "almalinux"}
)

func (v *validator) when(when *v1alpha1.HostConditions) {
	const field = "spec.when"
	known := slices.Sorted(maps.Keys(distributions))
	for i, id := range when.OS {
		meant := commonSlips[strings.ToLower(id)]
		if meant == "" {
			meant = schema.Nearest(id, known)
		}
		switch {
		case !osID.MatchString(id):
			v.Errorf(item(field+".os", i), "%.70q is not an ID of os-release, which is in lower case, such as debian or rhel%s", id, didYouMean(meant))
		case meant != "" && meant != id && !slices.Contains(otherIDs, id):
			v.NearMissf(item(field+".os", i), "no well-known distribution has the ID %q%s", id, didYouMean(meant))
		}
	}
	for i, version := range when.OSVersion {
		if !osVersion.MatchString(version) {
			v.Errorf(item(field+".osVersion", i), "%.70q is not a VERSION_ID of os-release, such as \"12\" or \"24.04\"", version)
		}
	}
	for i, arch := range when.Arch {
		if !slices.Contains(architectures, arch) {
			v.Errorf(item(field+".arch", i), "%.70q is not one of %s%s", arch, strings.Join(architectures, ", "), didYouMean(commonSlips[arch]))
		}
	}
	if _, err := metav1.LabelSelectorAsSelector(when.NodeSelector); err != nil {
		v.Errorf(field+".nodeSelector", "%v", err)
	} else if !satisfiable(Requirements(when)) {
		v.Errorf(field+".nodeSelector", "its terms contradict each other, so no node can match; for one of several values use a single `operator: In`")
	}
}

func didYouMean(meant string) string {
	if meant == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", meant)
}

// Requirements lists the terms of a valid nodeSelector.
func Requirements(when *v1alpha1.HostConditions) labels.Requirements {
	if when == nil || when.NodeSelector == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(when.NodeSelector)
	if err != nil {
		return nil
	}
	terms, _ := selector.Requirements()
	return terms
}

// AnyOf reports whether a list of os or arch allows a host with the given values. An empty list allows all.
func AnyOf(allowed []string, values ...string) bool {
	return len(allowed) == 0 || slices.ContainsFunc(values, func(value string) bool { return slices.Contains(allowed, value) })
}

// IsOS reports whether a host's ID, its ID_LIKE and its VERSION_ID meet some conditions. A version is one of the ID alone.
func IsOS(when *v1alpha1.HostConditions, ids []string, version string) bool {
	if len(when.OSVersion) > 0 {
		ids = ids[:1]
	}
	return AnyOf(when.OS, ids...) && anyVersion(when.OSVersion, version)
}

// anyVersion reports whether a list of osVersion allows a VERSION_ID. An empty list allows all.
func anyVersion(allowed []string, id string) bool {
	return len(allowed) == 0 || slices.ContainsFunc(allowed, func(version string) bool { return strings.HasPrefix(id+".", version+".") })
}

// canHoldTogether reports whether some host could meet both conditions. Nil is no condition.
func canHoldTogether(a, b *v1alpha1.HostConditions) bool {
	if a == nil || b == nil {
		return true
	}
	sameOS := len(a.OS) == 0 || AnyOf(b.OS, a.OS...)
	for id := range distributions {
		is := func(when *v1alpha1.HostConditions) bool {
			return AnyOf(when.OS, id) || len(when.OSVersion) == 0 && AnyOf(when.OS, Distribution(id)...)
		}
		sameOS = sameOS || is(a) && is(b)
	}
	sameVersion := len(a.OSVersion) == 0 || slices.ContainsFunc(slices.Concat(a.OSVersion, b.OSVersion), func(id string) bool {
		return anyVersion(a.OSVersion, id) && anyVersion(b.OSVersion, id)
	})
	return sameOS && sameVersion && (len(a.Arch) == 0 || AnyOf(b.Arch, a.Arch...)) && satisfiable(slices.Concat(Requirements(a), Requirements(b)))
}

func satisfiable(terms labels.Requirements) bool {
	_, ok := satisfying(terms)
	return ok
}

// satisfying finds labels that meet all terms. For each key it tries no label, each value that a term names, and one that none does.
func satisfying(terms labels.Requirements) (labels.Set, bool) {
	byKey := map[string]labels.Requirements{}
	for _, term := range terms {
		byKey[term.Key()] = append(byKey[term.Key()], term)
	}
	found := labels.Set{}
	for key, terms := range byKey {
		candidates := []labels.Set{{}, {key: unnamed}}
		for _, term := range terms {
			for _, value := range term.Values().List() {
				candidates = append(candidates, labels.Set{key: value})
			}
		}
		selector := labels.NewSelector().Add(terms...)
		i := slices.IndexFunc(candidates, func(set labels.Set) bool { return selector.Matches(set) })
		if i < 0 {
			return nil, false
		}
		maps.Copy(found, candidates[i])
	}
	return found, true
}

// DescribeConditions words conditions, such as "os debian or rhel, arch amd64, labels zone=a". It is empty for none.
func DescribeConditions(when *v1alpha1.HostConditions) string {
	if when == nil {
		return ""
	}
	var parts []string
	if len(when.OS) > 0 {
		parts = append(parts, "os "+strings.Join(when.OS, " or "))
	}
	if len(when.OSVersion) > 0 {
		parts = append(parts, "version "+strings.Join(when.OSVersion, " or "))
	}
	if len(when.Arch) > 0 {
		parts = append(parts, "arch "+strings.Join(when.Arch, " or "))
	}
	if terms := Requirements(when); len(terms) > 0 {
		parts = append(parts, "labels "+labels.NewSelector().Add(terms...).String())
	}
	return strings.Join(parts, ", ")
}
