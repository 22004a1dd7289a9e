// Package ignition reads the Ignition config inside a MachineConfig. Every accepted version comes out as 3.5.
package ignition

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	jsonv2 "github.com/go-json-experiment/json"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/schema"
)

// Version is the version that every config is converted to.
const Version = "3.5.0"

// Field is the path of the Ignition config within a MachineConfig.
const Field = "spec.config"

const accepted = "2.0.0 to 2.2.0, or 3.0.0 to 3.5.0"

// Places says where the keys of a MachineConfig and of its Ignition config belong.
var Places = sync.OnceValue(func() schema.Places {
	return schema.Places{}.
		Add(reflect.TypeFor[mcfgv1.MachineConfig](), "").
		Add(reflect.TypeFor[types.Config](), Field).
		Add(reflect.TypeFor[struct {
			Inline string `json:"inline"`
		}](), Field+".storage.files[].contents")
})

// Present reports whether a MachineConfig's raw config holds anything.
func Present(raw []byte) bool {
	raw = bytes.TrimSpace(raw)
	return len(raw) > 0 && string(raw) != "null"
}

// Read converts a config without judging its values. It is for configs that have been rendered already.
func Read(raw []byte) (types.Config, error) {
	config, legacy, problems := parse(raw)
	if legacy {
		dropRepeats(&config)
	}
	return config, problems.Err()
}

// Check converts and validates a config, and reports all that is wrong with it. Decoded contents are charged to budget.
func Check(raw []byte, budget *Budget) (types.Config, diagnostics.List) {
	config, legacy, problems := parse(raw)
	if config.Ignition.Version == "" {
		return config, problems
	}
	problems = append(problems, withoutFollowOnProblems(validate(&config, legacy, budget), problems)...)
	if legacy {
		dropRepeats(&config)
	}
	return config, problems
}

// withoutFollowOnProblems drops findings about values that were already refused for their type, and so read as empty.
func withoutFollowOnProblems(found, earlier diagnostics.List) diagnostics.List {
	refused := map[string]bool{}
	for _, p := range earlier.Only(diagnostics.Error) {
		refused[p.Field] = true
		if file, _, inContents := strings.Cut(p.Field, ".contents"); inContents {
			refused[file+".overwrite"] = true
		}
	}
	var kept diagnostics.List
	for _, p := range found {
		if !refused[p.Field] && !refused[p.Field[:max(0, strings.LastIndexByte(p.Field, '.'))]] {
			kept = append(kept, p)
		}
	}
	return kept
}

// parse leaves lists in the order written, so that positions in problems are the user's.
// The result has no version if the config could not be read at all.
func parse(raw []byte) (config types.Config, legacy bool, problems diagnostics.List) {
	// Most configs are clean 3.x, and need only this one pass.
	if jsonv2.Unmarshal(raw, &config, jsonv2.RejectUnknownMembers(true)) == nil {
		if major, minor, ok := splitVersion(config.Ignition.Version); ok && major == 3 {
			problems = dropNewer(&config, minor)
			config.Ignition.Version = Version
			return config, false, problems
		}
	}
	var document map[string]any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&document); err != nil {
		problems.Errorf(Field, "must be a mapping that holds an Ignition config")
		return types.Config{}, false, problems
	}
	major, minor, problems := versionOf(document)
	if len(problems) > 0 {
		return types.Config{}, false, problems
	}
	problems = encodeInline(document)
	if major == 2 {
		old, found := decode[legacyConfig](document)
		config, refused := old.convert(minor)
		return config, true, append(append(problems, found...), refused...)
	}
	if _, isList := document["kernelArguments"].([]any); isList {
		delete(document, "kernelArguments")
		problems.Slipf(Field+".kernelArguments", "a list has no effect here; it belongs at spec.kernelArguments")
	}
	config, found := decode[types.Config](document)
	problems = append(append(problems, found...), dropNewer(&config, minor)...)
	config.Ignition.Version = Version
	return config, false, problems
}

func decode[T any](document map[string]any) (config T, problems diagnostics.List) {
	problems = schema.Checker{Places: Places(), FoldCase: true}.Prune(document, reflect.TypeFor[T](), Field)
	text, err := json.Marshal(document)
	if err == nil {
		err = json.Unmarshal(text, &config)
	}
	if err != nil {
		problems.Errorf(Field, "%v", err)
	}
	return config, problems
}

func versionOf(document map[string]any) (major, minor int, problems diagnostics.List) {
	const field = Field + ".ignition.version"
	header, _ := document["ignition"].(map[string]any)
	version, isString := header["version"].(string)
	major, minor, ok := splitVersion(version)
	switch {
	case ok:
	case document["variant"] != nil:
		problems.Errorf(Field, "this is Butane, not Ignition; run `butane` on it and use the result")
	case header["version"] == nil:
		problems.Errorf(field, "the Ignition version is missing; add `ignition: {version: %s}` under spec.config", Version)
	case !isString:
		problems.Errorf(field, "the version must have three parts, such as %s", Version)
	default:
		problems.Errorf(field, "Ignition version %.40q is not supported; use %s", version, accepted)
	}
	return major, minor, problems
}

func splitVersion(version string) (major, minor int, ok bool) {
	switch version {
	case "2.0.0", "2.1.0", "2.2.0", "3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0":
		return int(version[0] - '0'), int(version[2] - '0'), true
	}
	return 0, 0, false
}

// encodeInline turns the plain text of `inline` keys into sources.
func encodeInline(document map[string]any) (problems diagnostics.List) {
	storage, _ := document["storage"].(map[string]any)
	files, _ := storage["files"].([]any)
	for i, entry := range files {
		file, _ := entry.(map[string]any)
		field := item(Field+".storage.files", i)
		encodeResource(file["contents"], field+".contents", &problems)
		fragments, _ := file["append"].([]any)
		for j, fragment := range fragments {
			encodeResource(fragment, item(field+".append", j), &problems)
		}
	}
	return problems
}

func encodeResource(value any, field string, problems *diagnostics.List) {
	resource, _ := value.(map[string]any)
	if resource["local"] != nil {
		problems.Errorf(field+".local", "only Butane reads local files; run `butane`, or make the config with `nodetend new`")
	}
	inline := resource["inline"]
	delete(resource, "local")
	delete(resource, "inline")
	switch text, isText := inline.(string); {
	case inline == nil:
	case !isText:
		problems.Errorf(field+".inline", "must be a string; put it in quotes, or start it with |")
	case resource["source"] != nil:
		problems.Errorf(field+".inline", "give either inline or source, not both")
	case resource["compression"] != nil && resource["compression"] != "":
		problems.Errorf(field+".compression", "inline text is not compressed; remove this key")
	default:
		resource["source"] = DataURL([]byte(text))
	}
}

func item(list string, index int) string { return list + "[" + strconv.Itoa(index) + "]" }
