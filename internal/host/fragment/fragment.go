// Package fragment adds a config's fragment to a file that is the host's, finds it there again, and takes it out.
// No marker surrounds it, since the file's format is not known.
package fragment

import (
	"bytes"
	"slices"
	"strings"
)

// Record is how a fragment came to be in its file. It is part of the stored format.
type Record struct {
	// Added is false where the host had the very text, which is then not nodetend's to take out.
	Added bool `json:"added,omitempty"`
	// Glued says that it continues a line of the host's.
	Glued bool `json:"glued,omitempty"`
	// Shared holds the numbers of its lines that the host has too, such as a closing brace.
	Shared []int `json:"shared,omitempty"`
}

func isSpace(b byte) bool { return strings.IndexByte(" \t\r\n", b) >= 0 }

// find gives the last place where a file has the fragment, or -1. It has not where that is only part of a
// line, as when it is commented out.
func (r Record) find(file, fragment []byte) int {
	if len(fragment) == 0 {
		return len(file)
	}
	for limit := len(file); ; {
		at := bytes.LastIndex(file[:limit], fragment)
		if at < 0 {
			return -1
		}
		end := at + len(fragment)
		starts := at == 0 || file[at-1] == '\n' || r.Glued || isSpace(fragment[0])
		if starts && (end == len(file) || isSpace(file[end]) || file[end-1] == '\n') {
			return at
		}
		limit = end - 1
	}
}

// In reports whether a file has the whole fragment.
func (r Record) In(file, fragment []byte) bool { return r.find(file, fragment) >= 0 }

// Add puts a fragment at an offset of the host's own contents, unless they have it.
func Add(own, fragment []byte, at int) ([]byte, Record) {
	if (Record{}).In(own, fragment) {
		return own, Record{}
	}
	record := Record{Added: true}
	has := map[string]bool{"": true}
	for line := range bytes.Lines(own) {
		for _, text := range readings(line) {
			has[text] = true
		}
	}
	for i, line := range slices.Collect(bytes.Lines(fragment)) {
		if has[plain(line)] {
			record.Shared = append(record.Shared, i)
		}
	}
	wholeLines := fragment[len(fragment)-1] == '\n'
	if !wholeLines {
		at = len(own) // Anywhere else it would run into the next line.
	}
	var separator []byte
	if at > 0 && own[at-1] != '\n' && !isSpace(fragment[0]) {
		if record.Glued = !wholeLines; wholeLines {
			separator = []byte("\n")
		}
	}
	return slices.Concat(own[:at], separator, fragment, own[at:]), record
}

func plain(line []byte) string { return string(bytes.TrimSpace(line)) }

// readings are the lines that a row may have been before someone commented it out, or wrote a remark after it.
func readings(row []byte) []string {
	text := plain(row)
	active := strings.TrimSpace(strings.TrimLeft(text, "#;"))
	bare, _, _ := strings.Cut(active, "#")
	return []string{text, active, strings.TrimSpace(bare)}
}

// Removal is a file without a fragment.
type Removal struct {
	// Own is the host's own contents, and At the offset in them where the fragment was, or their end.
	Own []byte
	At  int
	// Displaces says that someone's edits of the fragment went with it.
	Displaces bool
}

// Remove takes a fragment out of a file, or as much of it as is left.
func (r Record) Remove(file, fragment []byte) Removal {
	if !r.Added {
		return Removal{Own: file, At: len(file)}
	}
	if at := r.find(file, fragment); at >= 0 {
		return Removal{Own: slices.Concat(file[:at], file[at+len(fragment):]), At: at}
	}
	rows := slices.Collect(bytes.Lines(file))
	ours, edited := r.remains(rows, slices.Collect(bytes.Lines(fragment)))
	removal := Removal{At: -1, Displaces: edited}
	for i, row := range rows {
		if ours[i] {
			removal.At = len(removal.Own)
		} else {
			removal.Own = append(removal.Own, row...)
		}
	}
	if removal.At < 0 {
		removal.At = len(removal.Own)
	}
	return removal
}

// remains finds the rows that are left of a fragment which was edited, split or sorted.
func (r Record) remains(rows, lines [][]byte) (ours map[int]bool, edited bool) {
	places, annotated, shared := map[string][]int{}, map[string]int{}, map[int]bool{}
	for i, row := range rows {
		places[plain(row)] = append(places[plain(row)], i)
		for _, text := range readings(row) {
			annotated[text] = i
		}
	}
	for _, n := range r.Shared {
		shared[n] = true
	}
	ours = map[int]bool{}
	rowOf := map[int]int{}
	for n, line := range slices.Backward(lines) {
		if left := places[plain(line)]; len(left) > 0 && !shared[n] {
			rowOf[n], places[plain(line)] = left[len(left)-1], left[:len(left)-1]
			ours[rowOf[n]] = true
		} else if row, found := annotated[plain(line)]; found && !shared[n] && !ours[row] {
			rowOf[n], ours[row], edited = row, true, true
		}
	}
	// Any other line is known only by its distance from one of those.
	for _, step := range []int{1, -1} {
		anchor, between := -1, 0
		for i := range lines {
			n := i
			if step < 0 {
				n = len(lines) - 1 - i
			}
			row, found := rowOf[n]
			expected := rowOf[anchor] + n - anchor
			if !found && anchor >= 0 && expected >= 0 && expected < len(rows) && !ours[expected] && plain(rows[expected]) == plain(lines[n]) {
				row, found, rowOf[n], ours[expected] = expected, true, expected, true
			}
			if !found {
				between++
				continue
			}
			// Rows that stand exactly where lines of the fragment did are edits of those.
			for ; anchor >= 0 && row == expected && between > 0; between-- {
				edited, ours[row-step*between] = edited || !ours[row-step*between], true
			}
			anchor, between = n, 0
		}
	}
	return ours, edited
}
