// Package schema compares a decoded document with the Go type that is to hold it, so that every
// unknown key and every value of the wrong type is reported, where a decoder would stop at the first.
package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
)

// Checker checks documents as encoding/json decodes them with UseNumber.
type Checker struct {
	// Places is where keys belong, for the hint about a misplaced one.
	Places Places
	// FoldCase accepts, with a warning, a key that differs from a field only in case. Ignition does so.
	FoldCase bool
}

// Prune removes from document what the type cannot hold, and says what it removed. The rest decodes cleanly.
// Field is the document's own path.
func (c Checker) Prune(document map[string]any, t reflect.Type, field string) diagnostics.List {
	w := walk{Checker: c}
	if w.object(document, t, field); w.unknown > maxUnknownKeys {
		w.problems.BadKeyf(field, "%d more keys are unknown", w.unknown-maxUnknownKeys)
	}
	return w.problems
}

type walk struct {
	Checker
	problems diagnostics.List
	unknown  int
}

// maxUnknownKeys is how many unknown keys of a document are named. The search for a hint costs far more than reading one.
const maxUnknownKeys = 100

var unmarshaler = reflect.TypeFor[json.Unmarshaler]()

// fits reports whether value can stay.
func (w *walk) fits(value any, t reflect.Type, field string) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if value == nil || t.Kind() == reflect.Interface {
		return true
	}
	if reflect.PointerTo(t).Implements(unmarshaler) {
		return w.decodes(value, t, field)
	}
	if want := wanted(t); want != found(value) {
		w.problems.Errorf(field, "must be %s, not %s%s", want, found(value), typeHint(value, t))
		return false
	}
	switch value := value.(type) {
	case map[string]any:
		w.object(value, t, field)
	case []any:
		for i := range value {
			if !w.fits(value[i], t.Elem(), fmt.Sprintf("%s[%d]", field, i)) {
				value[i] = nil
			}
		}
	case json.Number:
		if _, err := strconv.ParseInt(value.String(), 10, t.Bits()); err != nil && !reflect.Zero(t).CanFloat() {
			w.problems.Errorf(field, "must be a whole number of at most %d bits", t.Bits())
			return false
		}
	}
	return true
}

// decodes leaves the verdict to a type that reads itself, such as a quantity or a duration.
func (w *walk) decodes(value any, t reflect.Type, field string) bool {
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, reflect.New(t).Interface())
	}
	if err != nil {
		w.problems.Errorf(field, "%v", err)
	}
	return err == nil
}

func (w *walk) object(object map[string]any, t reflect.Type, field string) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		var member reflect.Type
		if t.Kind() == reflect.Map {
			member = t.Elem()
		} else {
			member = w.member(t, field, key)
		}
		if member == nil || !w.fits(object[key], member, Join(field, key)) {
			delete(object, key)
		}
	}
}

func (w *walk) member(t reflect.Type, field, key string) reflect.Type {
	members := membersOf(t)
	if member, ok := members[key]; ok {
		return member
	}
	for known, member := range members {
		if w.FoldCase && strings.EqualFold(known, key) {
			w.problems.BadKeyf(Join(field, key), "this key is spelled %q", known)
			return member
		}
	}
	if w.unknown++; w.unknown > maxUnknownKeys {
		return nil
	}
	near := Nearest(key, slices.Sorted(maps.Keys(members)))
	switch place := w.Places.closest(key, field); {
	case place != "":
		w.problems.Slipf(Join(field, key), "unknown key here, so it has no effect; it probably belongs at %s", place)
	case near != "":
		w.problems.Slipf(Join(field, key), "unknown key, so it has no effect; did you mean %q?", near)
	default:
		w.problems.BadKeyf(Join(field, key), "unknown key, so it has no effect")
	}
	return nil
}

// Join extends a field path by a key. A long key is cut, since it may be a mis-indented file's text.
func Join(field, key string) string {
	const longest = 100
	key = strings.ToValidUTF8(key[:min(len(key), longest)], "")
	if field == "" {
		return key
	}
	return field + "." + key
}

var memberCache sync.Map

// membersOf gives a struct's JSON keys, those of embedded structs included.
func membersOf(t reflect.Type) map[string]reflect.Type {
	if cached, ok := memberCache.Load(t); ok {
		return cached.(map[string]reflect.Type)
	}
	members := map[string]reflect.Type{}
	for i := range t.NumField() {
		f := t.Field(i)
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			maps.Copy(members, membersOf(f.Type))
		case name != "" && name != "-":
			members[name] = f.Type
		}
	}
	memberCache.Store(t, members)
	return members
}

const (
	aMapping = "a mapping"
	aList    = "a list"
	aString  = "a string"
	aBoolean = "true or false"
	aNumber  = "a number"
)

func wanted(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return aMapping
	case reflect.Slice:
		return aList
	case reflect.String:
		return aString
	case reflect.Bool:
		return aBoolean
	default:
		return aNumber
	}
}

func found(value any) string {
	switch value.(type) {
	case map[string]any:
		return aMapping
	case []any:
		return aList
	case string:
		return aString
	case bool:
		return aBoolean
	default:
		return aNumber
	}
}

func typeHint(value any, t reflect.Type) string {
	switch want, got := wanted(t), found(value); {
	case want == aString && (got == aNumber || got == aBoolean):
		return "; put it in quotes"
	case got == aString && (want == aNumber || want == aBoolean):
		return "; write it without quotes"
	case want == aList:
		return `; start each entry with "- "`
	default:
		return ""
	}
}
