package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
)

// These are the cures of the kinds that are read for their conditions alone.

// pinUnfetched is a finding about a PinnedImageSet, if nodes fail on one of its images. Only they say so.
func (c *Cluster) pinUnfetched(set *snapshot.Conditioned) *Finding {
	f := &Finding{Severity: Error, Object: Object{Kind: set.Kind, Name: set.Name}}
	for i := range c.ConfigNodes {
		node := &c.ConfigNodes[i]
		for _, condition := range node.Status.Conditions {
			at := slices.IndexFunc(set.Spec.PinnedImages, func(image snapshot.Named) bool {
				return image.Name != "" && strings.Contains(condition.Message, image.Name)
			})
			if at >= 0 && snapshot.Fails(condition.Type, string(condition.Status)) {
				f.Summary = fmt.Sprintf("PinnedImageSet %s has an image that nodes cannot fetch: %s", set.Name, set.Spec.PinnedImages[at].Name)
				f.addEvidence("Node %s reports: %s", node.Name, condition.Message)
				f.explains = append(f.explains, topic{pinUnfetched, node.Name})
			}
		}
	}
	if f.Summary == "" {
		return nil
	}
	c.adviseSymptom(f, ofOperator, f.Evidence[0], "")
	f.advise("If the image is wrong, correct it or take it out. The nodes try again by themselves:")
	f.run(c.kubectl(), "edit", f.Object.String())
	return f
}

func (c *Cluster) adviseBuild(f *Finding, build *snapshot.Conditioned) {
	name := build.Spec.OSConfig.Name
	if name == "" {
		return
	}
	f.Remedy = strings.TrimPrefix(f.Remedy, noCure+"\n")
	for i := range c.Others {
		if config := &c.Others[i]; config.Kind == "MachineOSConfig" && config.Name == name && config.Spec.PushSecret.Name != "" && strings.Contains(f.text(), "pushing") {
			if f.Symptom == "pull-denied" { // That cure is for the pull secret.
				f.Remedy = ""
			}
			f.advise("The image was built, and could not be pushed. See that Secret %s in %s may write to that repository.", config.Spec.PushSecret.Name, mcoNamespace)
		}
	}
	f.advise("Correct the Containerfile, the image or the Secrets that MachineOSConfig %s names. If the cure lay outside it, build again:", name)
	f.run(c.kubectl(), "edit", "machineosconfig/"+name)
	f.run(c.kubectl(), "annotate", "machineosconfig/"+name, "machineconfiguration.openshift.io/rebuild=")
}

var hostFaults = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`(?i)adopt.*(image information|image_source)`), "The host runs already, and cannot be adopted without an image. Set spec.image, or link the host to its Machine. Do not provision it again or delete it: that may wipe its disks."},
	{regexp.MustCompile(`(?i)root device|no suitable device`), "No disk of the host fits its rootDeviceHints. Correct them from the disks that its inspection lists."},
	{regexp.MustCompile(`(?i)writing image to device|ImageWriteError|no medium found`), "The image cannot be written to the disk that was chosen. Name the right one in spec.rootDeviceHints, from the disks that its inspection lists."},
	{regexp.MustCompile(`(?i)checksum|download(ing)? (of )?image|image (href|download)`), "The host's image cannot be fetched, or does not match its checksum. Correct spec.image, in the MachineSet's template too, and see that the host reaches that server."},
	{regexp.MustCompile(`(?i)certificate.verify.failed`), "Its BMC's certificate is not trusted. Give the BMC one that is, or set spec.bmc.disableCertificateVerification."},
	{regexp.MustCompile(`(?i)MAC.*(conflict|already)`), "Another host has that boot MAC address. Correct spec.bootMACAddress, or delete the other host only if no Machine or node uses it: deleting a provisioned host wipes its disks."},
	{regexp.MustCompile(`(?i)power state|ipmi|redfish|bmc|credentials|virtual ?media`), "Its BMC does not answer or refuses. Correct spec.bmc: the address and its driver, the Secret, and disableCertificateVerification."},
	{regexp.MustCompile(`(?i)inspect|introspect|timeout|timed out|that step takes`), "Watch the host's console: it must boot the provisioning image, and reach the metal3 pod. Check its BMC, its boot MAC address and the provisioning network."},
}

// bmcSilent matches a BMC that gives no answer at all.
var bmcSilent = regexp.MustCompile(`(?i)(power state|ipmi|redfish).*(timed out|timeout|no route|unreachable|unable to establish)`)

func (c *Cluster) adviseHost(f *Finding) {
	silent := 0
	for i := range c.Others {
		if c.Others[i].Kind == "BareMetalHost" && bmcSilent.MatchString(c.Others[i].Status.ErrorMessage) {
			silent++
		}
	}
	if silent >= 3 && bmcSilent.MatchString(f.text()) {
		f.cured, f.similar = true, "silent"
		f.advise("The BMCs of %d hosts do not answer, which is seldom the fault of each. See that the metal3 pod reaches their network, and restart that pod.", silent)
		return
	}
	for _, fault := range hostFaults {
		if fault.pattern.MatchString(f.text()) {
			f.cured, f.similar = true, fault.advice
			f.advise("%s", fault.advice)
			return
		}
	}
}
