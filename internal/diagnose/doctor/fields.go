package doctor

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// plainValue matches a switch, a small number or a quantity, none of which is a secret.
var plainValue = regexp.MustCompile(`^(true|false|-?\d{1,6}([KMGT]i?|[mhs%])?)$`)

// fieldsOf gives the values of an embedded object by their paths.
func fieldsOf(embedded *runtime.RawExtension) map[string]string {
	fields := map[string]string{}
	var walk func(at string, value json.RawMessage)
	walk = func(at string, value json.RawMessage) {
		var (
			object map[string]json.RawMessage
			list   []json.RawMessage
		)
		switch {
		case json.Unmarshal(value, &object) == nil:
			for name, part := range object {
				walk(strings.TrimPrefix(at+"."+name, "."), part)
			}
		case json.Unmarshal(value, &list) == nil:
			for i, part := range list {
				walk(fmt.Sprintf("%s[%d]", at, i), part)
			}
		case string(value) != `""`:
			fields[at] = strings.Trim(string(value), `"`)
		}
	}
	if embedded != nil {
		walk("", embedded.Raw)
	}
	return fields
}

// kubeletSettings lists what the KubeletConfig behind a MachineConfig sets, if there is one.
func (c *Cluster) kubeletSettings(origin string) (name string, settings []string) {
	mc := c.Source(origin)
	if mc == nil || len(mc.OwnerReferences) == 0 || mc.OwnerReferences[0].Kind != "KubeletConfig" {
		return "", nil
	}
	name = mc.OwnerReferences[0].Name
	for i := range c.KubeletConfigs {
		if c.KubeletConfigs[i].Name != name {
			continue
		}
		fields := fieldsOf(c.KubeletConfigs[i].Spec.KubeletConfig)
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			if plainValue.MatchString(fields[field]) {
				field += "=" + fields[field]
			}
			settings = append(settings, field)
		}
	}
	return name, settings
}
