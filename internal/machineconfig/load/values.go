package load

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
)

// expander turns one file's nodes into JSON values as kubectl would, and stops at the limits.
type expander struct {
	values, size int
	// exhausted is set once a limit is passed. Nothing more is read from the file.
	exhausted bool
	repeated  diagnostics.List
}

var errAliasLimit = fmt.Errorf("its aliases expand beyond the limit of %d values or %d MiB", MaxValues, MaxFileSize>>20)

// count adds one node to the totals, and fails past a limit.
func (e *expander) count(n *yaml.Node, depth int) error {
	e.values++
	e.size += len(n.Value)
	switch {
	case depth > MaxDepth:
		e.exhausted = true
		return errTooDeep
	case e.values > MaxValues || e.size > MaxFileSize:
		e.exhausted = true
		return errAliasLimit
	}
	return nil
}

func (e *expander) value(n *yaml.Node, depth int) (any, error) {
	if err := e.count(n, depth); err != nil {
		return nil, err
	}
	switch n.Kind {
	case yaml.AliasNode:
		return e.value(n.Alias, depth+1)
	case yaml.MappingNode:
		return e.mapping(n, depth)
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			var err error
			if items[i], err = e.value(item, depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return scalar(n)
}

func (e *expander) mapping(n *yaml.Node, depth int) (map[string]any, error) {
	members := make(map[string]any, len(n.Content)/2)
	var merged []any
	for i := 0; i+1 < len(n.Content); i += 2 {
		key := resolved(n.Content[i])
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d has a key that is not text; if this is a template, fill it in first", key.Line)
		}
		e.size += len(key.Value)
		value, err := e.value(n.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if list, isList := value.([]any); key.Tag == "!!merge" && isList {
			merged = append(merged, list...)
			continue
		} else if key.Tag == "!!merge" {
			merged = append(merged, value)
			continue
		}
		if _, repeated := members[key.Value]; repeated {
			cure := "is a `---` or a `- ` missing?"
			if n.Style&yaml.FlowStyle != 0 { // Between braces, as all JSON is, neither could stand.
				cure = "remove one, or join their values"
			}
			e.repeated.Slipf("", "the key %.100q is repeated, and only the last counts; %s", key.Value, cure)
			e.repeated[len(e.repeated)-1].Line = key.Line
		}
		members[key.Value] = value
	}
	for _, value := range merged {
		inherited, ok := value.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("the mapping at line %d merges (<<) something that is not a mapping", n.Line)
		}
		maps.Copy(inherited, members)
		members = inherited
	}
	return members, nil
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// scalar follows YAML 1.1, as Kubernetes does: 0644 is octal, and yes is true.
func scalar(n *yaml.Node) (any, error) {
	if n.Style == 0 {
		switch n.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	switch tag := n.ShortTag(); tag {
	case "!!str", "!!timestamp", "!!merge":
		return n.Value, nil
	case "!!null", "!!bool", "!!int", "!!float", "!!binary":
	default:
		return nil, fmt.Errorf("line %d has the tag %.40s, which another tool must resolve first", n.Line, tag)
	}
	var value any
	if err := n.Decode(&value); err != nil {
		return nil, fmt.Errorf("line %d has a value that does not fit its tag", n.Line)
	}
	switch number := value.(type) {
	case int, int64, uint64:
		return json.Number(fmt.Sprint(number)), nil
	case float64:
		if math.IsInf(number, 0) || math.IsNaN(number) {
			return n.Value, nil
		}
		return json.Number(strconv.FormatFloat(number, 'f', -1, 64)), nil
	}
	return value, nil
}

// member returns the value of a mapping's key, or nil. It looks through aliases and merges, to a fixed depth.
func member(n *yaml.Node, key string) *yaml.Node {
	budget := 100
	return search(n, key, &budget)
}

func search(n *yaml.Node, key string, budget *int) *yaml.Node {
	if *budget--; n == nil || *budget < 0 {
		return nil
	}
	if n = resolved(n); n.Kind != yaml.MappingNode {
		return nil
	}
	var merged []*yaml.Node
	for i := len(n.Content) - 2; i >= 0; i -= 2 {
		switch name, value := n.Content[i], resolved(n.Content[i+1]); {
		case name.Value == key:
			return value
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case name.Tag == "!!merge":
			merged = append(merged, value)
		}
	}
	for _, other := range merged {
		if value := search(other, key, budget); value != nil {
			return value
		}
	}
	return nil
}

func textOf(n *yaml.Node) string {
	if n == nil {
		return ""
	}
	return n.Value
}
