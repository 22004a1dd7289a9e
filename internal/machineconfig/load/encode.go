package load

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// encodeJSON gives what json.Marshal would for an expanded value, in one buffer of about the right size.
// Marshal would grow a second buffer to hold all of a config's file contents, and then keep it in a pool.
func encodeJSON(value any) []byte {
	return appendJSON(make([]byte, 0, encodedSize(value)), value)
}

// encodedSize is an estimate, which allows for some escapes.
func encodedSize(value any) (size int) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			size += len(key) + 4 + encodedSize(member)
		}
	case []any:
		for _, item := range value {
			size += 1 + encodedSize(item)
		}
	case string:
		size = len(value) + strings.Count(value, "\n")
	}
	return size + 8
}

func appendJSON(out []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		out = append(out, '{')
		for i, key := range slices.Sorted(maps.Keys(value)) {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(append(appendJSON(out, key), ':'), value[key])
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for i, item := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, item)
		}
		return append(out, ']')
	case string:
		if isPlain(value) { // As a data URL is.
			return append(append(append(out, '"'), value...), '"')
		}
	}
	text, _ := json.Marshal(value) // The expander's strings, numbers, booleans and nulls always encode.
	return append(out, text...)
}

var needsEscape = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c > '~' || strings.ContainsRune(`"\<>&`, rune(c))
	}
	return table
}()

func isPlain(text string) bool {
	for i := range len(text) {
		if needsEscape[text[i]] {
			return false
		}
	}
	return true
}
