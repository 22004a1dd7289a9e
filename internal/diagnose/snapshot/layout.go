package snapshot

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/kube/refcheck"
)

// role is what a file is to the reader. It follows from the path alone, so that most of a dump is never opened.
type role int

const (
	ignored role = iota
	// objects is a file that should hold objects, and is damaged if it does not.
	objects
	// maybeObjects is a file outside any known layout, which is read if it looks like objects.
	maybeObjects
	podLog
	// previousLog is that of a container's last run, which is read only for its last error.
	previousLog
	// proxyLog is that of a sidecar, which matters only if its pod fails.
	proxyLog
	// bystanders are objects of a kind that no rule reads.
	bystanders
	// journal is that of a unit, on one node or several.
	journal
	// maybeJournal is a log that its path does not place, which is read if it looks like a journal, or like a program's log.
	maybeJournal
	timestamp
	onDisk
	// configMapKey is an Insights file that stands for one key of a ConfigMap.
	configMapKey
)

// entry is what the path of a file says about it.
type entry struct {
	name string
	role role
	form Form
	// root is the folder at the top of a must-gather's layout.
	root string
	// kind is for objects that do not state their own.
	kind      *kind
	namespace string
	// owner is the pod of a log, the node of an on-disk file, or the ConfigMap of a key.
	owner string
	// container is that of a log, where the path gives it.
	container string
	// collection is set for a file that lists every object of its kind in its namespace.
	collection bool
}

var (
	compressedSuffixes = []string{".gz", ".xz", ".zst", ".bz2"}
	archiveSuffixes    = []string{".tar", ".tgz", ".txz", ".tbz2", ".zip"}
	objectSuffixes     = []string{".yaml", ".yml", ".json"}
	// undottedGroups are the folders of a must-gather, at the level of API groups, that are not named as domains.
	undottedGroups = []string{"core", "apps", "autoscaling", "batch", "extensions", "policy", "pods"}
	// toolFolders hold another program's records of the files beside them.
	toolFolders = []string{"__MACOSX", ".git"}
)

// classifyGiven is for a file that the user named, which is read whatever it is called.
func classifyGiven(name string) entry {
	e := classify(name)
	if e.role == ignored || e.role == maybeObjects || e.role == maybeJournal {
		e = entry{role: objects}
	}
	e.name = path.Base(name)
	return e
}

func classify(name string) entry {
	parts := strings.Split(name, "/")
	last := len(parts) - 1
	compressed := slices.Contains(compressedSuffixes, path.Ext(parts[last]))
	if compressed {
		parts[last] = strings.TrimSuffix(parts[last], path.Ext(parts[last]))
	}
	file, suffix := parts[last], strings.ToLower(path.Ext(parts[last]))
	aside := slices.ContainsFunc(parts[min(1, last):last], func(folder string) bool { return slices.Contains(toolFolders, folder) })

	e := entry{name: name}
	switch {
	case aside || strings.HasPrefix(file, "._"):
	case file == "timestamp":
		e.role = timestamp
	case last >= 2 && parts[last-2] == "machine_config_ondisk":
		e.role, e.owner = onDisk, parts[last-1]
	case last >= 2 && (parts[last-2] == "host_service_logs" && suffix == ".log" || parts[last-2] == "nodes" && file == parts[last-1]+"_logs_kubelet"):
		e.role = journal
	case (suffix == ".log" || suffix == ".txt") && (strings.HasPrefix(file, "journal") || last >= 1 && parts[last-1] == "journals"):
		e.role = journal
	case suffix == ".log":
		if e.placeLog(parts); e.role == ignored && !slices.Contains(parts[max(0, last-5):], "pods") {
			e.role = maybeJournal
		}
	case slices.Contains(objectSuffixes, suffix) && e.placeInMustGather(parts):
	case e.placeInInsights(parts):
	case slices.Contains(archiveSuffixes, suffix):
		e.role = objects
	case slices.Contains(objectSuffixes, suffix), !compressed && (suffix == "" || suffix == ".txt" || suffix == ".out"):
		e.role = maybeObjects
	case compressed && strings.Contains(file, "must-gather"):
		e.role = maybeObjects
	}
	return e
}

// placeInMustGather matches from the end, so that the folders above may have any names.
func (e *entry) placeInMustGather(parts []string) bool {
	for _, length := range []int{2, 3} { // group/plural.yaml, then group/plural/name.yaml
		at := len(parts) - length
		switch {
		case at >= 1 && parts[at-1] == "cluster-scoped-resources":
			e.root = strings.Join(parts[:at-1], "/")
		case at >= 2 && parts[at-2] == "namespaces":
			e.root, e.namespace = strings.Join(parts[:at-2], "/"), parts[at-1]
		default:
			continue
		}
		group, plural := parts[at], parts[at+1]
		if !strings.Contains(group, ".") && !slices.Contains(undottedGroups, group) {
			e.namespace = ""
			continue // It is a folder of the user's own, under one that merely has such a name.
		}
		if e.collection = length == 2; e.collection {
			plural = strings.TrimSuffix(plural, path.Ext(plural))
		}
		if group == "pods" {
			group, plural, e.collection = "core", "pods", false
		}
		e.form = MustGather
		e.kind = kindWhere(func(k *kind) bool {
			return k.plural == plural && (k.Group == group || k.Group == "" && group == "core")
		})
		if e.kind != nil || Neighbour(group) {
			e.role = objects
		} else if e.kind == nil && standsBy(group) {
			e.role = bystanders
		}
		return true
	}
	return false
}

// insightsFolders are the folders under config/, with the number of path elements that follow each.
var insightsFolders = map[string]struct {
	kind  *kind
	depth int
}{
	"node": {nodeKind, 1}, "clusteroperator": {operatorKind, 1}, "machineconfigpools": {poolKind, 1}, "machineconfigs": {configKind, 1},
	"certificatesigningrequests": {requestKind, 1}, "machines": {machineKind, 2}, "pdbs": {budgetKind, 2}, "pod": {podKind, 2},
}

func (e *entry) placeInInsights(parts []string) bool {
	last := len(parts) - 1
	stem, isJSON := strings.CutSuffix(parts[last], ".json")
	under := func(depth int) string { // The folder under config/, if the file lies that deep in it.
		if last > depth && parts[last-depth-1] == "config" {
			return parts[last-depth]
		}
		return ""
	}
	switch {
	case under(3) == "configmaps":
		e.role, e.namespace, e.owner = configMapKey, parts[last-2], parts[last-1]
	case under(2) == "configmaps": // Before 4.7 the path had no namespace.
		e.role, e.namespace, e.owner = configMapKey, refcheck.ConfigNamespace, parts[last-1]
	case slices.Contains([]string{".yaml", ".yml"}, path.Ext(stem)) || slices.Contains(archiveSuffixes, path.Ext(stem)):
	case insightsFolders[under(1)].depth == 1:
		e.kind = insightsFolders[under(1)].kind
	case insightsFolders[under(2)].depth == 2:
		e.kind, e.namespace = insightsFolders[under(2)].kind, parts[last-1]
	case under(0) != "" && stem == "version":
		e.kind = versionKind
	case under(0) != "":
		e.kind = kindWhere(func(k *kind) bool { return k.Group == refcheck.ConfigGroup && strings.ToLower(k.Kind) == stem })
	case isJSON && last >= 1 && parts[last-1] == "events" && strings.HasPrefix(stem, "openshift-"):
		e.kind, e.namespace = eventKind, stem
	}
	if e.kind != nil {
		e.role = objects
	}
	if e.role != ignored {
		e.form = Insights
	}
	return e.role != ignored
}

// addOn matches the pods that act on the cluster, in whatever namespace they were installed.
var addOn = regexp.MustCompile(`(^|-)(operator|controller|csi|webhook|provisioner|autoscaler|cni)-`)

// placeLog finds the pod in the path: the one under a namespace of the platform, or else the first element that is named after a known program.
func (e *entry) placeLog(parts []string) {
	file := parts[len(parts)-1]
	if strings.Contains(file, "insecure") {
		return
	}
	proxy := slices.ContainsFunc(parts[max(0, len(parts)-3):], func(part string) bool { return strings.Contains(part, "-proxy") })
	for i := max(0, len(parts)-7); i+3 < len(parts); i++ {
		if (parts[i+1] == "pods" || parts[i+1] == "logs") && Platform(parts[i]) || parts[i+1] == "pods" && addOn.MatchString(parts[i+2]) { // Insights has "logs".
			if i+4 < len(parts) {
				e.container = parts[i+3]
			}
			if e.role, e.namespace, e.owner = podLog, parts[i], parts[i+2]; proxy {
				e.role = proxyLog
			} else if strings.Contains(file, "previous") {
				e.role = previousLog
			}
			return
		}
	}
	for _, part := range parts[max(0, len(parts)-5):] {
		if programOf(part) != nil && !proxy {
			e.role, e.owner = podLog, strings.TrimSuffix(part, ".log")
			if strings.Contains(file, "previous") {
				e.role, e.owner = previousLog, strings.TrimRight(strings.TrimSuffix(e.owner, "previous"), "._-")
			}
			return
		}
	}
}
