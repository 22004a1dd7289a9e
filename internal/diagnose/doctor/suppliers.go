package doctor

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
)

// lead is something that a message names, and the MachineConfig or HostConfig that supplies it.
type lead struct{ subject, origin string }

// outline is what a MachineConfig names, read without validation: the one that is sought is often invalid.
type outline struct {
	Ignition struct{ Version string }
	Storage  struct {
		Files, Directories, Links []struct {
			Path        string
			User, Group struct{ Name string }
			Append      json.RawMessage
			Contents    struct {
				Source      *string
				Compression string
			}
		}
		Disks, Raid, Filesystems, Luks []json.RawMessage
	}
	Systemd struct {
		Units []struct {
			Name    string
			Dropins []struct{ Name string }
		}
	}
	Passwd          struct{ Users, Groups []struct{ Name string } }
	KernelArguments struct{ ShouldExist, ShouldNotExist []string }
	HostConfigs     []struct{ Packages []struct{ Name string } }
}

func outlineOf(mc *mcfgv1.MachineConfig) (o outline) {
	_ = json.Unmarshal(mc.Spec.Config.Raw, &o) // A field of the wrong type leaves the others readable.
	return o
}

// stock is what a pool's inputs supply, by the names that messages use.
type stock struct {
	// parts are paths and units. The last input wins, as in the merge.
	parts map[string]string
	// words count only in a message that is about their sort of thing.
	words []word
}

type word struct {
	about *regexp.Regexp
	// text is empty where being about the thing is enough.
	text string
	lead
}

// is also knows a package with its version, as in usbguard-1.0.0-15.el9.
func (w word) is(token string) bool {
	rest, has := strings.CutPrefix(token, w.text)
	return has && (rest == "" || len(rest) > 1 && rest[0] == '-' && unicode.IsDigit(rune(rest[1])))
}

var (
	aboutAccounts   = regexp.MustCompile(`(?i)user|group`)
	aboutPackages   = regexp.MustCompile(`(?i)extension|package|install|depsolve`)
	aboutArguments  = regexp.MustCompile(`(?i)karg|kernel arg`)
	aboutKernelType = regexp.MustCompile(`(?i)kernel ?type|kernel-rt|kernel-64k|64k-pages`)
	aboutFIPS       = regexp.MustCompile(`FIPS`)
	aboutOtherUsers = regexp.MustCompile(`non-core user|user must be core|Only core user`)
	aboutAppend     = regexp.MustCompile(`append section`)
	aboutSections   = map[string]*regexp.Regexp{
		"storage.disks": regexp.MustCompile(`disks section`), "storage.raid": regexp.MustCompile(`raid section`),
		"storage.filesystems": regexp.MustCompile(`filesystems section`), "storage.luks": regexp.MustCompile(`luks section`),
		"storage.directories": regexp.MustCompile(`directories section`), "storage.links": regexp.MustCompile(`links section`),
		"passwd.groups": regexp.MustCompile(`Groups section`), "Ignition's kernelArguments": regexp.MustCompile(`kargs section`),
	}
)

func (c *Cluster) stockOf(pool string) *stock {
	return c.stocks.get(pool, func() *stock {
		s, inputs := &stock{parts: map[string]string{}}, c.Inputs(pool)
		slices.SortStableFunc(inputs, func(a, b *mcfgv1.MachineConfig) int { return strings.Compare(a.Name, b.Name) })
		for _, mc := range inputs {
			o := outlineOf(mc)
			s.addParts(mc.Name, &o)
			s.addWords(mc, &o)
		}
		return s
	})
}

func (s *stock) addParts(origin string, o *outline) {
	for _, entry := range slices.Concat(o.Storage.Files, o.Storage.Directories, o.Storage.Links) {
		s.parts[entry.Path] = origin
	}
	for _, unit := range o.Systemd.Units {
		// One that only adds a drop-in does not supply the unit.
		if len(unit.Dropins) == 0 || s.parts[unit.Name] == "" {
			s.parts[unit.Name], s.parts[unitFolder+unit.Name] = origin, origin
		}
		for _, dropin := range unit.Dropins {
			s.parts[unitFolder+unit.Name+".d/"+dropin.Name] = origin
		}
	}
}

func (s *stock) addWords(mc *mcfgv1.MachineConfig, o *outline) {
	add := func(about *regexp.Regexp, text, subject string) {
		s.words = append(s.words, word{about, text, lead{subject, mc.Name}})
	}
	for _, file := range o.Storage.Files {
		for _, owner := range []string{file.User.Name, file.Group.Name} {
			if owner != "" && owner != "root" {
				add(aboutAccounts, owner, "a file that belongs to "+owner)
			}
		}
		if !slices.Contains([]string{"", "false", "null", "[]"}, string(file.Append)) {
			add(aboutAppend, "", "an append to "+file.Path)
		}
	}
	for _, user := range o.Passwd.Users {
		if user.Name != "core" {
			add(aboutOtherUsers, "", "user "+user.Name)
		}
	}
	sizes := map[string]int{
		"storage.disks": len(o.Storage.Disks), "storage.raid": len(o.Storage.Raid), "storage.filesystems": len(o.Storage.Filesystems), "storage.luks": len(o.Storage.Luks),
		"storage.directories": len(o.Storage.Directories), "storage.links": len(o.Storage.Links), "passwd.groups": len(o.Passwd.Groups),
		"Ignition's kernelArguments": len(o.KernelArguments.ShouldExist) + len(o.KernelArguments.ShouldNotExist),
	}
	for _, section := range slices.Sorted(maps.Keys(sizes)) {
		if sizes[section] > 0 {
			add(aboutSections[section], "", section)
		}
	}
	for _, layer := range o.HostConfigs {
		for _, p := range layer.Packages {
			add(aboutPackages, p.Name, "package "+p.Name)
		}
	}
	for _, extension := range mc.Spec.Extensions {
		add(aboutPackages, extension, "extension "+extension)
	}
	for argument := range strings.FieldsSeq(strings.Join(mc.Spec.KernelArguments, " ")) {
		name, _, _ := strings.Cut(argument, "=")
		add(aboutArguments, name, "kernel argument "+name)
	}
	if kernel := mc.Spec.KernelType; kernel != "" && kernel != "default" {
		add(aboutKernelType, "", "kernelType "+kernel)
	}
	if mc.Spec.FIPS {
		add(aboutFIPS, "", "fips: true")
	}
	if image := mc.Spec.OSImageURL; image != "" && !generated(mc) {
		add(regexp.MustCompile(regexp.QuoteMeta(strings.ToValidUTF8(image, ""))), "", "the OS image "+image)
	}
}

// disguise matches the names under which a daemon meets a managed path: from its container, as a backup, or as a temporary file.
var disguise = regexp.MustCompile(`^(?:/rootfs|/host|/etc/machine-config-daemon/(?:no)?orig)?(/.*?)(?:\.mcd(?:no)?orig)?$`)

// leadsIn follows what a message refuses to the inputs of a pool. What is only in its command counts if the update changes that.
func (c *Cluster) leadsIn(message, pool, config string) []lead {
	reason, whole := objection(redact(message))
	leads := c.suppliersOf(reason, message, pool, config)
	if len(leads) > 0 || whole == reason {
		return leads
	}
	var changed summary
	if p := c.Pool(pool); p != nil {
		changed = c.summaryOf(update{pool, p.Status.Configuration.Name, config})
	}
	return slices.DeleteFunc(c.suppliersOf(whole, message, pool, config), func(l lead) bool {
		return len(changed.lines) > 0 && !slices.Contains(changed.origins, l.origin)
	})
}

// suppliersOf follows whatever a part of a message names. The rendered config's own record comes first, where it has one.
func (c *Cluster) suppliersOf(part, message, pool, config string) (leads []lead) {
	add := func(l lead) {
		if l.origin != "" && !slices.ContainsFunc(leads, func(known lead) bool {
			return known.origin == l.origin && path.Base(known.subject) == path.Base(l.subject)
		}) {
			leads = append(leads, l)
		}
	}
	recorded := c.records.get(config, func() provenance.Map {
		if rendered := c.Config(config); rendered != nil {
			return provenance.Read(rendered.Annotations)
		}
		return nil
	})
	s, tokens := c.stockOf(pool), tokensOf(part)
	var folders []string
	for _, token := range tokens {
		names := []string{token}
		if m := disguise.FindStringSubmatch(token); m != nil {
			folder, file := path.Split(m[1])
			names = append(names, m[1], folder+strings.TrimRight(strings.TrimPrefix(file, "."), "0123456789"))
			folders = append(folders, m[1])
		}
		for _, name := range names {
			add(lead{name, cmp.Or(recorded[name], recorded[provenance.Unit(name)], s.parts[name])})
		}
	}
	// rpm-ostree's kargs is the first step to meet a fault in the packages, and the arguments are not to blame for that.
	packages := c.symptomOf(ofNode, message)
	for _, w := range s.words {
		if w.about == aboutArguments && packages != nil && packages.name == "packages" {
			continue
		}
		if w.text == "" && w.about.MatchString(part) || w.text != "" && slices.ContainsFunc(tokens, w.is) && w.about.MatchString(message) {
			add(w.lead)
		}
	}
	if len(leads) == 0 {
		for _, folder := range folders {
			add(c.onlyUnder(s, folder))
		}
	}
	return leads
}

// onlyUnder gives a path within a folder, if one input of the owner's supplies all that is there.
func (c *Cluster) onlyUnder(s *stock, folder string) (only lead) {
	for part, origin := range s.parts {
		if !strings.HasPrefix(part, strings.TrimSuffix(folder, "/")+"/") || strings.Count(folder, "/") < 2 {
			continue
		}
		if only.origin != "" && only.origin != origin {
			return lead{}
		}
		if only.origin == "" || part < only.subject {
			only = lead{part, origin}
		}
	}
	if mc := c.Source(only.origin); mc == nil || generated(mc) {
		return lead{}
	}
	return only
}

// followLeads adds them as evidence, and gives their origins.
func (c *Cluster) followLeads(f *Finding, message, pool, config string) (origins []string) {
	for _, l := range c.leadsIn(message, pool, config) {
		f.addEvidence("%s supplies %s.", provenance.Describe(l.origin), l.subject)
		if !slices.Contains(origins, l.origin) {
			origins = append(origins, l.origin)
		}
	}
	return origins
}

func (s *stock) leads() (all []lead) {
	for _, part := range slices.Sorted(maps.Keys(s.parts)) {
		all = append(all, lead{part, s.parts[part]})
	}
	for _, w := range s.words {
		all = append(all, w.lead)
	}
	return all
}
