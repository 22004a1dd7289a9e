package snapshot

import (
	"reflect"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_5/types"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
)

// configShape is all that spec.config may have.
var configShape = reflect.TypeFor[struct {
	types.Config
	Layers []hostconfig.Layer `json:"hostConfigs"`
}]()

// keepKnown withholds whatever a type has no place for: a user may have put anything there, under any key.
func (s *scrubber) keepKnown(t *jsonTree, shape reflect.Type) {
	for shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	if shape == reflect.TypeFor[runtime.RawExtension]() {
		shape = configShape
	}
	switch kind := shape.Kind(); {
	case t == nil, t.text != nil && kind == reflect.String, t.literal != nil && (kind == reflect.Int || kind == reflect.Int32 || kind == reflect.Int64):
	case t.fields != nil && (kind == reflect.Struct || kind == reflect.Map):
		for name, value := range t.fields {
			if field, known := fieldShape(shape, name); known {
				s.keepKnown(value, field)
			} else if name != "filesystem" || value == nil || value.text == nil || *value.text != "root" {
				s.withholdWhole(value)
			} else { // Every file of Ignition 2 has this.
				value.withholdAs("root")
			}
		}
	case t.items != nil && kind == reflect.Slice:
		for _, item := range t.items {
			s.keepKnown(item, shape.Elem())
		}
	default:
		s.withholdWhole(t)
	}
}

func fieldShape(shape reflect.Type, name string) (field reflect.Type, known bool) {
	if shape.Kind() == reflect.Map {
		return shape.Elem(), true
	}
	for _, f := range reflect.VisibleFields(shape) {
		if tag, _, _ := strings.Cut(f.Tag.Get("json"), ","); tag == name && name != "" && name != "-" {
			return f.Type, true
		}
	}
	return nil, false
}

// withholdWhole leaves a value of the same JSON type, so that a config stays as valid or invalid as it was.
func (s *scrubber) withholdWhole(t *jsonTree) {
	switch {
	case t == nil, string(t.literal) == "true", string(t.literal) == "false", t.text != nil && *t.text == "":
	case t.text != nil:
		t.withholdAs(s.standIn(*t.text))
	case t.fields != nil:
		clear(t.fields)
	case t.items != nil:
		t.items = t.items[:0]
	default:
		t.literal = []byte("0")
	}
}
