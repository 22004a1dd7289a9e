// Package exactjson is JSON that keeps every byte of a string. Names on a disk need not be UTF-8, and
// encoding/json replaces such bytes. Here each is stored as a NUL, which no name holds, and two hex digits.
package exactjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Marshal encodes structs, slices and pointers. Text that is UTF-8 and has no NUL comes out as encoding/json writes it.
func Marshal[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil || !bytes.Contains(text, []byte(`\ufffd`)) && !bytes.Contains(text, []byte(`\u0000`)) {
		return text, err
	}
	rewrite(reflect.ValueOf(&value).Elem(), escape)
	return json.Marshal(value)
}

// likeMarshal has the faster decoder follow encoding/json's rules, but for a pass that only checks the syntax.
var likeMarshal = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// Unmarshal reads what Marshal wrote.
func Unmarshal[T any](text []byte, value *T) error {
	err := jsonv2.Unmarshal(text, value, likeMarshal)
	if err == nil && bytes.Contains(text, []byte(`\u0000`)) {
		rewrite(reflect.ValueOf(value).Elem(), unescape)
	}
	return err
}

func escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&out, "\x00%02x", text[0])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

var escaped = regexp.MustCompile(`\x00[0-9a-f]{2}`)

func unescape(text string) string {
	return escaped.ReplaceAllStringFunc(text, func(match string) string {
		b, _ := strconv.ParseUint(match[1:], 16, 8) // The pattern admits only hex digits.
		return string([]byte{byte(b)})
	})
}

// rewrite changes every exported string. It copies what slices and pointers refer to, which the caller still uses.
func rewrite(v reflect.Value, change func(string) string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(change(v.String()))
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				rewrite(v.Field(i), change)
			}
		}
	case reflect.Pointer:
		if !v.IsNil() {
			own := reflect.New(v.Type().Elem())
			own.Elem().Set(v.Elem())
			v.Set(own)
			rewrite(own.Elem(), change)
		}
	case reflect.Slice:
		if v.Len() > 0 {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
			for i := range v.Len() {
				rewrite(v.Index(i), change)
			}
		}
	}
}
