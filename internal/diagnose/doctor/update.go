package doctor

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// update is a move between two rendered configs of a pool.
type update struct{ pool, from, to string }

// summary is what an update changes: for people, by its origins, and part by part.
type summary struct {
	lines, origins []string
	parts          []lead
}

// lastUpdate is the update that a node is in, or has just been through. It is zero if there is none.
func (c *Cluster) lastUpdate(n *Node) update {
	pool := c.Pool(n.Pool)
	switch failed := n.Report.Failure.Config; {
	case failed != "" && failed != n.Current:
		return update{n.Pool, n.Current, failed}
	case n.Current != "" && n.Desired != "" && n.Current != n.Desired:
		return update{n.Pool, n.Current, n.Desired}
	case pool == nil:
		return update{}
	}
	completed, has := pool.Status.Configuration.Name, n.Current
	if n.Object == nil {
		has = pool.Spec.Configuration.Name
	}
	if completed != "" && has != "" && has != completed {
		return update{n.Pool, completed, has}
	}
	return update{n.Pool, c.configJustBefore(has, n.ReadyChanged), has}
}

// configJustBefore names the render that came before a config, if that config was made shortly before a time.
func (c *Cluster) configJustBefore(name string, when time.Time) (before string) {
	const shortly = 3 * time.Hour
	config := c.Config(name)
	if config == nil || when.Before(config.CreationTimestamp.Time) || when.Sub(config.CreationTimestamp.Time) > shortly {
		return ""
	}
	pool, _ := render.PoolInName(name)
	var latest time.Time
	for i := range c.Configs {
		made := c.Configs[i].CreationTimestamp.Time
		if of, _ := render.PoolInName(c.Configs[i].Name); of == pool && made.After(latest) && made.Before(config.CreationTimestamp.Time) {
			before, latest = c.Configs[i].Name, made
		}
	}
	return before
}

// showUpdate adds what an update changes as evidence, and gives the origins of that.
func (c *Cluster) showUpdate(f *Finding, u update) []string {
	s := c.summaryOf(u)
	f.Evidence = append(f.Evidence, s.lines...)
	return s.origins
}

func (c *Cluster) summaryOf(u update) summary {
	if u.from == "" || u.to == "" || u.from == u.to {
		return summary{}
	}
	return c.summaries.get(u, func() summary { return c.summarise(u) })
}

func (c *Cluster) summarise(u update) (s summary) {
	const most = 6
	before, after := c.Config(u.from), c.Config(u.to)
	if before != nil && after != nil && before.Spec.OSImageURL != after.Spec.OSImageURL && len(before.Spec.Config.Raw) > 0 && len(after.Spec.Config.Raw) > 0 {
		line := fmt.Sprintf("The update changes the OS image (osImageURL) from %s to %s", cmp.Or(before.Spec.OSImageURL, "the default"), cmp.Or(after.Spec.OSImageURL, "the default"))
		if origin := c.imageOrigin(u.pool, after.Spec.OSImageURL); origin != "" {
			line, s.origins = line+", from "+provenance.Describe(origin), []string{origin}
		}
		s.lines = append(s.lines, line+".")
	}
	changes, err := c.Changes(before, after)
	if err != nil {
		c.summariseSources(u, &s)
		return s
	}
	changes = slices.DeleteFunc(changes, func(change disruption.Change) bool { return change.Name == "spec.osImageURL" })
	// An upgrade changes dozens of OpenShift's own files, which must not hide the one that a person changed.
	rank := func(change disruption.Change) int { return 1 - len(c.ownersOnly([]string{change.Origin})) }
	slices.SortStableFunc(changes, func(a, b disruption.Change) int { return rank(a) - rank(b) })
	for i, change := range changes {
		if i < most {
			s.lines = append(s.lines, "The update changes "+describe(change))
		}
		if subject := cmp.Or(change.Path, change.Name); change.Origin != "" {
			if change.Path != "" && change.Name != "" && path.Base(change.Path) == change.Name { // Errors know a unit by its name.
				subject = change.Name
			} else if strings.HasPrefix(subject, "spec.") || subject == "core" {
				subject += " (" + change.Detail + ")"
			}
			s.parts = append(s.parts, lead{subject, change.Origin})
		}
		if change.Origin != "" && !slices.Contains(s.origins, change.Origin) {
			s.origins = append(s.origins, change.Origin)
		}
	}
	if len(changes) > most {
		s.lines = append(s.lines, fmt.Sprintf("It changes %d more.", len(changes)-most))
	}
	for _, origin := range s.origins {
		if name, settings := c.kubeletSettings(origin); len(settings) > 0 {
			s.lines = append(s.lines, fmt.Sprintf("KubeletConfig %s sets %s.", name, joinFew(settings)))
			s.parts = append(s.parts, lead{joinFew(settings), origin})
		}
	}
	return s
}

// imageOrigin is the owner's MachineConfig that sets an OS image, or any image if none is given.
func (c *Cluster) imageOrigin(pool, image string) (origin string) {
	for _, mc := range c.Inputs(pool) {
		if mc.Spec.OSImageURL != "" && !generated(mc) && (image == "" || mc.Spec.OSImageURL == image) {
			origin = mc.Name
		}
	}
	return origin
}

// summariseSources stands in for a comparison of the two configs, where one is absent or invalid.
func (c *Cluster) summariseSources(u update, s *summary) {
	pool := c.Pool(u.pool)
	if pool == nil || pool.Spec.Configuration.Name != u.to || pool.Status.Configuration.Name != u.from {
		return
	}
	for _, origin := range c.addedInputs(pool) {
		s.lines, s.origins = append(s.lines, "The update adds "+provenance.Describe(origin)+"."), append(s.origins, origin)
	}
	s.parts = slices.DeleteFunc(c.stockOf(u.pool).leads(), func(l lead) bool { return !slices.Contains(s.origins, l.origin) })
	for _, source := range pool.Status.Configuration.Source {
		if now := pool.Spec.Configuration.Source; len(now) > 0 && !hasSource(now, source.Name) {
			s.lines = append(s.lines, "The update drops "+provenance.Describe(provenance.Of(source.Kind, source.Name))+".")
		}
	}
}

func hasSource(sources []corev1.ObjectReference, name string) bool {
	return slices.ContainsFunc(sources, func(source corev1.ObjectReference) bool { return source.Name == name })
}

// addedInputs lists the inputs that the pool's last completed config did not have: by its record, or else by their age.
func (c *Cluster) addedInputs(pool *mcfgv1.MachineConfigPool) (origins []string) {
	had, completed := pool.Status.Configuration.Source, c.Config(pool.Status.Configuration.Name)
	for _, source := range pool.Spec.Configuration.Source {
		if len(had) > 0 && !hasSource(had, source.Name) {
			origins = append(origins, provenance.Of(source.Kind, source.Name))
		}
	}
	for _, mc := range c.Inputs(pool.Name) {
		_, name := provenance.Object(mc.Name)
		added := !hasSource(had, name)
		if len(had) == 0 {
			added = completed != nil && !completed.CreationTimestamp.IsZero() && mc.CreationTimestamp.After(completed.CreationTimestamp.Time)
		}
		if added && !slices.Contains(origins, mc.Name) {
			origins = append(origins, mc.Name)
		}
	}
	return origins
}

// strandedOn reports whether an OpenShift node is bound for a config that its pool has given up.
func (c *Cluster) strandedOn(n *Node) bool {
	pool := c.Pool(n.Pool)
	if c.ManagedByNodetend || pool == nil || n.Current == "" || n.Desired == "" {
		return false
	}
	target := pool.Spec.Configuration.Name
	return target != "" && n.Desired != target && (n.Desired != n.Current || pool.Status.Configuration.Name != "" && n.Desired != pool.Status.Configuration.Name)
}

// adviseStranded frees such a node.
func (c *Cluster) adviseStranded(f *Finding, n *Node, state string) {
	pool, way := c.Pool(n.Pool), "moved on"
	target := pool.Spec.Configuration.Name
	if target == pool.Status.Configuration.Name || target == n.Current {
		way = "gone back"
	}
	f.addEvidence("Its pool has given up %s and %s to %s, but OpenShift gives no new target to a node that is %s.", n.Desired, way, target, state)
	f.advise("Point the node at its pool's config:")
	f.run("oc", "annotate", "--overwrite", "node/"+n.Name, protocol.DesiredConfigKey+"="+target)
}

// adviseNewTarget is the step after a MachineConfig has been corrected, for a node that OpenShift will pass over.
func (c *Cluster) adviseNewTarget(f *Finding, n *Node) {
	if c.ManagedByNodetend || n.Pool == "" || n.Object != nil && !n.Cordoned() && n.Unhealthy == "" {
		return
	}
	f.advise("A node that is cordoned or down gets no new target by itself. Once the pool has rendered the corrected config, point the node at it:")
	target := Command("oc", "get", "machineconfigpool/"+n.Pool, "-o", "jsonpath={.spec.configuration.name}")
	f.addLine(commandIndent + Command("oc", "annotate", "--overwrite", "node/"+n.Name) + ` "` + protocol.DesiredConfigKey + `=$(` + target + `)"`)
}
