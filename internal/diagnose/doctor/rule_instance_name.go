package doctor

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/machine/providerid"
	_ "github.com/nodetend/nodetend/internal/machine/providerid/schemes" // Registers the provider IDs of every cloud.
)

var instanceNameRule = Rule{
	ID: "instance-name-mismatch", Title: "Disks do not attach because a Node is not named as its instance", check: checkInstanceName,
	Page: `Host name, Node name and the cloud's instance name may all differ. Code that takes the Node's name for the
instance's then asks the cloud for a machine that does not exist. On Google Cloud a name with dots gives "Invalid
value"; on OpenStack the server is not found.

doctor reports this only when attaches fail in that way: names that differ are otherwise harmless.

CSI drivers go by the instance's own ID, so moving the volumes to the CSI driver ends the fault. A Node without a
providerID needs one, or the cloud controller looks it up by name too. 'nodetend disk attach' goes by the provider ID.`,
}

var failedLookup = regexp.MustCompile(`(?i)invalid value|invalidParameter|(instance|server)\S* .*(not ?found|does not exist|could not be found)|failed to find object|unable to find`)

var aboutInstance = regexp.MustCompile(`(?i)\b(instance|server|vm)\b`)

// instanceNameMismatch gives the name of a node's instance, if attaches fail because the Node is named differently. The name is empty if it is not known.
func (c *Cluster) instanceNameMismatch(n *Node, failures []string) (instance string, is bool) {
	if n == nil || n.Object == nil || !slices.ContainsFunc(failures, func(text string) bool { return failedLookup.MatchString(text) && !kubeletStep.MatchString(text) }) {
		return "", false
	}
	id := n.Object.Spec.ProviderID
	scheme := providerid.Lookup(providerid.CloudOf(id))
	switch machine := c.machines[n.Name]; {
	case id != "" && (scheme == nil || !scheme.AttachesByNodeName):
		return "", false
	case id != "" && scheme.NamesInstance:
		instance = path.Base(id)
	case machine != nil:
		instance = machine.Name
	default:
		// Many CSI drivers need no provider ID, and what they cannot find is more often a volume.
		return "", slices.ContainsFunc(failures, func(text string) bool {
			if strings.Contains(text, "rpc error") && !aboutInstance.MatchString(text) {
				return false
			}
			return failedLookup.MatchString(text) && (id == "" || mentions(text, n.Name))
		})
	}
	return instance, instance != n.Name
}

func checkInstanceName(c *Cluster) (findings []*Finding) {
	failures := c.attachFailures()
	for _, n := range c.Members {
		instance, is := c.instanceNameMismatch(n, failures[n.object()].lines)
		if !is {
			continue
		}
		f := &Finding{Severity: Error, Object: n.object(), similar: "name", Evidence: slices.Clone(failures[n.object()].lines)}
		f.Summary = fmt.Sprintf("Disks do not attach to node %s: the cloud has no instance of that name", n.Name)
		if instance != "" {
			f.Summary = fmt.Sprintf("Disks do not attach to node %s: its instance is named %s, and is looked up by the Node's name", n.Name, instance)
		}
		if id := n.Object.Spec.ProviderID; id == "" {
			f.addEvidence("The Node has no spec.providerID.")
			f.advise("Set the kubelet's providerID on that machine, and let the Node register again. A wrong one cannot be changed later.")
		} else {
			f.addEvidence("Its provider ID is %s.", id)
		}
		f.advise("Use the cloud's CSI driver, which goes by the instance's ID, and see that it has registered this node:")
		f.run(c.kubectl(), "get", "csinode/"+n.Name, "-o", "yaml")
		f.advise("Failing that, register the node under the instance's name (the kubelet's --hostname-override).")
		findings = append(findings, f)
	}
	return findings
}
