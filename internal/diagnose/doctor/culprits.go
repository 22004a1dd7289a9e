package doctor

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/provenance"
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
	if s == nil || s.parts == "" {
		return nil
	}
	parts := regexp.MustCompile(s.parts)
	for _, l := range c.stockOf(pool).leads() {
		if parts.MatchString(l.subject) && len(c.ownersOnly([]string{l.origin})) > 0 && !slices.Contains(origins, l.origin) {
			f.addEvidence("%s supplies %s.", provenance.Describe(l.origin), l.subject)
			origins = append(origins, l.origin)
		}
	}
	return origins
}

var (
	longWord = regexp.MustCompile(`[a-z]{4,}`)
	// everydayWord is in the names of many parts, and in many messages.
	everydayWord = regexp.MustCompile(`^(conf|config|master|worker|service|system|systemd|local|generated|kernel|argument|file|that|node|kubernetes|openshift|custom|default)$`)
)

// closest narrows origins down to those whose name or parts share a word with an error, if any do.
func (c *Cluster) closest(origins []string, pool, said string) []string {
	said = strings.ToLower(said)
	shares := func(text string) bool {
		return slices.ContainsFunc(longWord.FindAllString(strings.ToLower(text), -1), func(word string) bool { return !everydayWord.MatchString(word) && strings.Contains(said, word) })
	}
	leads := c.stockOf(pool).leads()
	near := slices.DeleteFunc(slices.Clone(origins), func(origin string) bool {
		return !shares(origin) && !slices.ContainsFunc(leads, func(l lead) bool { return l.origin == origin && shares(l.subject) })
	})
	if len(near) == 0 {
		return origins
	}
	return near
}

// showBadSources names the files of a pool whose source is no URL, and gives their MachineConfigs.
func (c *Cluster) showBadSources(f *Finding, pool string) (origins []string) {
	for _, mc := range c.Inputs(pool) {
		var config struct {
			Storage struct {
				Files []struct {
					Path     string
					Contents struct{ Source *string }
				}
			}
		}
		if c.Form == snapshot.Insights || generated(mc) || json.Unmarshal(mc.Spec.Config.Raw, &config) != nil { // Insights blanks every source.
			continue
		}
		for _, file := range config.Storage.Files {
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
