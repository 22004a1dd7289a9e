package doctor

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nodetend/nodetend/internal/drain"
	"github.com/nodetend/nodetend/internal/rollout"
)

// Nodes names the nodes that a finding is about, whatever its object: a held move is about a pool, and keeps its nodes stuck.
func (f *Finding) Nodes() (names []string) {
	if f.Object.Kind == "Node" {
		names = append(names, f.Object.Name)
	}
	for _, t := range f.explains {
		if slices.Contains([]state{nodeDown, nodeStuck, nodeUndrained, nodeUnapproved}, t.state) {
			names = append(names, t.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Likeness is the same for findings that differ only in their object.
func (f *Finding) Likeness() string {
	if f.similar == "" {
		return f.ID + " " + f.Object.String() + " " + f.Summary
	}
	return f.ID + " " + string(f.Severity) + " " + f.similar
}

// addresses names each finding by its rule and its object, so that the name lasts as long as the fault.
func (r *Report) addresses() map[*Finding]string {
	addresses, seen := map[*Finding]string{}, map[string]int{}
	for _, f := range r.Findings {
		parts := []string{f.ID, strings.ToLower(f.Object.Kind), f.Object.Namespace, f.Object.Name}
		address := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/")
		if seen[address]++; seen[address] > 1 {
			address += "/" + strconv.Itoa(seen[address])
		}
		addresses[f] = address
	}
	return addresses
}

// AwaitsUncordon reports whether the node has its update, and is cordoned only until its controller sees that.
func (n *Node) AwaitsUncordon() bool {
	if !n.Cordoned() || n.Phase != rollout.Updated {
		return false
	}
	return n.Object.Annotations[drain.CordonKey] != "" || n.uncordoning()
}
