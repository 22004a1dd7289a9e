package doctor

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// deletedInputs are the MachineConfigs that a pool's last finished config was made from, and that no longer exist.
func (c *Cluster) deletedInputs(name string) (names []string) {
	if pool := c.Pool(name); pool != nil && len(c.Inputs(name)) > 0 {
		for _, source := range pool.Status.Configuration.Source {
			if c.Config(source.Name) == nil && len(pool.Spec.Configuration.Source) > 0 && !slices.Contains(pool.Spec.Configuration.Source, source) {
				names = append(names, source.Name)
			}
		}
	}
	return names
}

var duplicateEntry = regexp.MustCompile(`\$\.(\w+)\.(\w+)\.\d+: duplicate entry`)

// showDuplicates names the entries that several MachineConfigs have in the list that an Ignition error points at, and gives those.
func (c *Cluster) showDuplicates(f *Finding, pool, message string) (origins []string) {
	m := duplicateEntry.FindStringSubmatch(message)
	if m == nil {
		return nil
	}
	suppliers := map[string][]string{}
	var keys []string
	for _, mc := range c.Inputs(pool) {
		var config map[string]map[string][]struct{ Name, Path string }
		_ = json.Unmarshal(mc.Spec.Config.Raw, &config) // The parts that are no lists are passed over.
		for _, entry := range config[m[1]][m[2]] {
			key := entry.Name + entry.Path
			if suppliers[key] = append(suppliers[key], mc.Name); len(suppliers[key]) == 2 {
				keys = append(keys, key)
			}
		}
	}
	for _, key := range keys[:min(len(keys), maxQuoted)] {
		f.addEvidence("%s.%s has %s more than once, from MachineConfig %s.", m[1], m[2], key, joinFew(suppliers[key]))
		origins = append(origins, suppliers[key]...)
	}
	return c.ownersOnly(slices.Compact(origins))
}

// followSymptom adds the owner's inputs that supply what is known to bring a symptom about, and gives their origins.
func (c *Cluster) followSymptom(f *Finding, s *symptom, pool string) (origins []string) {
	parts := s.suspectParts()
	if parts == nil {
		return nil
	}
	for _, l := range c.stockOf(pool).leads() {
		if parts.MatchString(l.subject) && len(c.ownersOnly([]string{l.origin})) > 0 && !slices.Contains(origins, l.origin) {
			f.addEvidence("%s supplies %s.", provenance.Describe(l.origin), l.subject)
			origins = append(origins, l.origin)
		}
	}
	return origins
}

// showBadSources names the files of a pool whose source is no URL, and gives their MachineConfigs.
func (c *Cluster) showBadSources(f *Finding, pool string) (origins []string) {
	for _, mc := range c.Inputs(pool) {
		if c.From(snapshot.Insights) || generated(mc) { // Insights blanks every source.
			continue
		}
		for _, file := range outlineOf(mc).Storage.Files {
			if source := file.Contents.Source; source != nil && !strings.Contains(*source, ":") {
				f.addEvidence("In MachineConfig %s, the source of %s is empty, or is no URL.", mc.Name, file.Path)
				origins = append(origins, mc.Name)
			}
		}
	}
	return slices.Compact(origins)
}

// invalidInputs are those that fail when checked alone.
func (c *Cluster) invalidInputs(pool string) []string {
	return c.invalids.get(pool, func() (names []string) {
		for _, config := range c.Inputs(pool) {
			if invalid(config) {
				names = append(names, config.Name)
			}
		}
		return names
	})
}

// failure is what is known of why a node fails after an update.
type failure struct {
	// said are its errors, and symptom is that of the one that says most. It may be nil.
	said    string
	symptom *symptom
	// explained means that an error gives a cause, so that having taken the update is no evidence by itself.
	explained bool
}

// subsystems pair what a config may change with the errors that it can then bring about, though they do not name it.
var subsystems = []struct {
	name          string
	parts, errors *regexp.Regexp
}{
	{"the network", regexp.MustCompile(`(?i)NetworkManager|nmstate|network|resolv|/hosts$|ovs|openvswitch|ipv[46]|^(ip|bond|vlan)=|firewall|nftables|iptables|/cni/`),
		regexp.MustCompile(`(?i)network|\bovn|\bsdn\b|\bcni\b|br-ex|gateway|no such host|lookup \S+ on|no route|dial tcp`)},
	{"images", regexp.MustCompile(`(?i)/containers/|/crio/|config\.json|/pki/|proxy`), regexp.MustCompile(`(?i)pull|manifest|registr|signature`)},
	{"the container runtime", regexp.MustCompile(`(?i)/containers/|crio|containerd`), regexp.MustCompile(`(?i)container runtime is down|cri-?o|containerd|PLEG`)},
	{"the kubelet", regexp.MustCompile(`kubelet`), regexp.MustCompile(`(?i)kubelet stopped posting|failed to run kubelet|kubelet (config|flag)|"command failed"`)},
	{"certificates", regexp.MustCompile(`(?i)/pki/|\.(crt|pem)$|crypto-polic`), regexp.MustCompile(`x509|tls: `)},
	{"the clock", regexp.MustCompile(`(?i)chrony|ntp|timesync`), regexp.MustCompile(`(?i)not yet valid|clock`)},
	{"mounts", regexp.MustCompile(`\.(mount|swap)$|fstab|crypttab|multipath`), regexp.MustCompile(`(?i)failed to mount|waiting for device|emergency mode`)},
	{"accounts", regexp.MustCompile(`SSH key|password`), regexp.MustCompile(`(?i)ssh ?key|passwd|password`)},
}

// culprits gives those inputs of a node's last update that evidence ties to its failure, and adds that evidence.
// That an input is new or changed is not enough: most updates are innocent of what happens at their reboot.
// A guess rests on no more than that this one node fell silent or failed after the update.
func (c *Cluster) culprits(f *Finding, n *Node, how failure) (origins []string, guess bool) {
	u := c.lastUpdate(n)
	changed := c.summaryOf(u)
	if len(changed.origins) > 0 && c.wellOnSameConfig(n) {
		f.addEvidence("Most nodes of its pool are Ready on the same config, so the update is unlikely to be the cause.")
		return nil, false
	}
	alone := !slices.ContainsFunc(c.Members, func(peer *Node) bool {
		return peer != n && (peer.Desired == u.to || peer.Current == u.to) && (peer.Unhealthy != "" && !c.ExpectedDown(peer) || peer.degraded())
	})
	if origins = c.tiedBy(f, u, how); len(origins) > 0 {
		how.said = strings.ReplaceAll(how.said, "Kubelet stopped posting node status", "")
		return origins, alone && len(c.tiedBy(&Finding{}, u, how)) == 0
	}
	origins = c.ownersOnly(changed.origins)
	releasesImage := c.newImage(n) != "" && c.imageOrigin(n.Pool, c.newImage(n)) == ""
	if len(origins) == 0 || how.explained || releasesImage || !c.onlyTakersFail(n, u) {
		return nil, false
	}
	if !alone {
		f.addEvidence("The nodes that took this update fail, others are well, and no error points elsewhere.")
		return origins, false
	}
	origins = slices.DeleteFunc(origins, func(origin string) bool {
		newImage := c.newImage(n) != "" && origin == c.imageOrigin(n.Pool, c.newImage(n))
		return !newImage && !slices.ContainsFunc(changed.parts, func(l lead) bool { return l.origin == origin && canStopNode(l.subject) })
	})
	if len(origins) > 0 {
		f.addEvidence("No other node shows what this update does. Such a change can stop a node, and no error points elsewhere.")
	}
	return origins, true
}

// vitalPath matches what a machine boots by or runs on, beside the files of the subsystems.
var vitalPath = regexp.MustCompile(`^/(boot|lib|lib64|usr/lib\w*)/|/s?bin/|/(systemd|udev|selinux|security|kubernetes|sysconfig|default|tuned|lvm|iscsi|nvme|audit|fapolicyd)/|` +
	`sysctl|modprobe|modules-load|tmpfiles|dracut|grub|ostree|/ld\.so|^/etc/(passwd|group|hostname|environment|nsswitch\.conf)$`)

// canStopNode reports whether a part of a config is of a kind that can. What is no path is a unit, an argument, a package or a setting, or else an account.
func canStopNode(part string) bool {
	for _, s := range subsystems {
		if s.parts.MatchString(part) {
			return s.name != "accounts"
		}
	}
	return !strings.HasPrefix(part, "/") && !strings.HasPrefix(part, "core (") || vitalPath.MatchString(part)
}

// tiedBy gives the inputs of an update whose changes an error speaks of. Only the closest sort of tie counts.
func (c *Cluster) tiedBy(f *Finding, u update, how failure) (origins []string) {
	_, how.said = objection(how.said)
	tokens, stems := tokensOf(how.said), stemsOf(how.said)
	prone := how.symptom.suspectParts()
	ties := []func(l lead) string{
		func(l lead) string {
			if slices.Contains(tokens, l.subject) || slices.ContainsFunc(tokens, func(token string) bool { return strings.HasPrefix(token, l.subject+"/") }) {
				return "The error names"
			}
			return ""
		},
		func(l lead) string {
			if word := sharedStem(stemsOf(l.subject), stems); word != "" {
				return fmt.Sprintf("The error has the word %q, and so does", word)
			}
			return ""
		},
		func(l lead) string {
			if prone != nil && prone.MatchString(l.subject) {
				return "Such an error is known to come from"
			}
			for _, s := range subsystems {
				if s.parts.MatchString(l.subject) && s.errors.MatchString(how.said) {
					return "The error is about " + s.name + ", and so is"
				}
			}
			return ""
		},
	}
	for rank, tie := range ties {
		for _, l := range c.summaryOf(u).parts {
			// An upgrade changes dozens of the release's own parts, which share words with any error.
			why, own := tie(l), len(c.ownersOnly([]string{l.origin})) > 0
			if why != "" && !slices.Contains(origins, l.origin) && (own || rank == 0 && how.symptom != nil && how.symptom.name == "ordering-cycle") {
				f.addEvidence("%s %s, which %s changes.", why, l.subject, provenance.Describe(l.origin))
				origins = append(origins, l.origin)
			}
		}
		if len(origins) > 0 {
			break
		}
	}
	return origins
}

// onlyTakersFail reports whether no other node is well on the config of a node's update, and those that have not had it are.
func (c *Cluster) onlyTakersFail(n *Node, u update) bool {
	spared := false
	for _, peer := range c.Members {
		well := peer.Unhealthy == "" && !peer.degraded()
		switch {
		case peer == n || peer.Object == nil:
		case peer.Current == u.to && well, peer.Pool == n.Pool && peer.Current != u.to && peer.Desired != u.to && !well:
			return false
		case well && peer.Desired != u.to:
			spared = true
		}
	}
	return spared
}

// namesPart matches a message that says which part of a config it objects to.
var namesPart = regexp.MustCompile(`(^|[\s"])/\w+/\w|\w\.(service|socket|timer|mount|path|target)\b|\w section|FIPS|(?i:kernel ?type|extension)`)

// refusedInputs are for a node that calls its new config itself faulty, where no input supplies what it names.
func (c *Cluster) refusedInputs(f *Finding, n *Node, s *symptom) []string {
	u := c.lastUpdate(n)
	if origins := c.tiedBy(f, u, failure{said: n.Reason, symptom: s}); len(origins) > 0 || namesPart.MatchString(n.Reason) {
		return origins
	}
	origins := slices.DeleteFunc(c.ownersOnly(c.summaryOf(u).origins), func(origin string) bool {
		mc := c.Source(origin)
		return f.Symptom == "unit" && mc != nil && len(outlineOf(mc).Systemd.Units) == 0
	})
	if len(origins) > 0 {
		f.addEvidence("The nodes that took this update refuse it, and no error points elsewhere.")
	}
	return origins
}

// hostsFault reports whether a symptom is the machine's or the network's, whichever path was being written when it showed.
func hostsFault(s *symptom) bool {
	return s != nil && slices.Contains([]string{
		"disk-full", "boot-full", "disk-failing", "out-of-memory", "files-exhausted", "inotify", "interrupted", "ostree-busy", "rate-limited", "server-failing", "clock", "booted-image",
	}, s.name)
}

// adviseBadUpdate is for a node that is down, or whose daemon or network plugin is.
func (c *Cluster) adviseBadUpdate(f *Finding, n *Node, how failure) {
	if n.Unhealthy == protocol.NotReady && c.newImage(n) != "" {
		f.advise("If the new OS image does not boot, or its kubelet does not start, choose the previous entry of the boot menu on the machine's console.")
	}
	if c.strandedOn(n) && (n.Unhealthy != "" || n.Cordoned()) {
		c.adviseStranded(f, n, "down")
		f.advise("Its daemon must run to act on that. If the change keeps the node off the network, first undo it from the machine's console.")
		return
	}
	switch culprits, guess := c.culprits(f, n, how); {
	case len(c.ownersOnly(culprits)) > 0:
		f.cured, f.basis = f.cured || how.explained, utterance{}
		verdict := "The evidence points at the update. Undo"
		if guess {
			verdict = "The update may be the cause, though one node can fail by chance. If its console or journal bears that out, undo"
		}
		f.advise("%s that change on the machine, from its console if need be, and correct its source before another node gets it:", verdict)
		c.adviseEdits(f, c.ownersOnly(culprits))
		c.adviseNewTarget(f, n)
	case len(culprits) > 0:
		f.advise("%s is the release's own, so that is most likely a bug of the release: mend the unit on the machine, and take a release that has the fix.", provenance.Describe(culprits[0]))
	case len(c.ownersOnly(c.summaryOf(c.lastUpdate(n)).origins)) > 0:
		f.advise("Nothing that was collected ties this to a config that the update changes. Revert none until the node's own errors do.")
	}
}

// wellOnSameConfig reports whether a node has finished its update, and most of its pool have done so too and are well.
func (c *Cluster) wellOnSameConfig(n *Node) bool {
	well, peers := 0, c.MembersOf(n.Pool)
	for _, peer := range peers {
		if peer != n && peer.Object != nil && peer.Current == n.Current && peer.Unhealthy == "" && !peer.updating() && !peer.degraded() {
			well++
		}
	}
	// A Ready node may have pods that fail, and so may its Ready peers.
	return n.Unhealthy != "" && n.Current == n.Desired && 2*well > len(peers)
}
