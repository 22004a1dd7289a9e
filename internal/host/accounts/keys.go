package accounts

import (
	"regexp"
	"slices"
	"strings"
)

const (
	blockStart = "# BEGIN nodetend: edits between these lines are undone"
	blockEnd   = "# END nodetend"
)

// KeyLines is keys as the lines of a file, each once.
func KeyLines(keys []string) []byte {
	var rows []string
	seen := map[string]bool{"": true, blockStart: true, blockEnd: true}
	for _, key := range keys {
		for row := range strings.Lines(key) {
			if row = strings.TrimSpace(row); !seen[row] {
				rows, seen[row] = append(rows, row), true
			}
		}
	}
	return joinLines(rows)
}

// line is a line of an authorized_keys file, other than a marker.
type line struct {
	text    string
	inBlock bool
}

// split reads a file, and says where its block is. A marker that has lost its partner encloses nothing.
func split(file []byte) (rows []line, at int) {
	at = -1
	start := -1
	for _, row := range lines(file) {
		switch marker := strings.TrimSpace(row); {
		case marker == blockStart:
			start = len(rows)
		case marker != blockEnd:
			rows = append(rows, line{text: row})
		case start >= 0:
			for i := start; i < len(rows); i++ {
				rows[i].inBlock = true
			}
			at, start = start, -1
		}
	}
	if at < 0 {
		at = len(rows)
	}
	return rows, at
}

func pick(file []byte, inBlock bool) (texts []string) {
	rows, _ := split(file)
	for _, row := range rows {
		if row.inBlock == inBlock {
			texts = append(texts, row.text)
		}
	}
	return texts
}

// Block is the lines in an authorized_keys file's marked block.
func Block(file []byte) []byte { return joinLines(pick(file, true)) }

// Keys says whose the lines of an authorized_keys file were when nodetend last wrote it. The markers alone
// cannot, since a sort or an editor moves lines past them. It is part of the stored format.
type Keys struct {
	// Given are the config's lines, and Own the host's.
	Given []string `json:"given,omitempty"`
	Own   []string `json:"own,omitempty"`
}

// KeysOf goes by the markers, for a file as nodetend wrote it, or one of which it has no record.
func KeysOf(file []byte) Keys { return Keys{Given: pick(file, true), Own: pick(file, false)} }

// Strayed lists the given keys that a version of their file has only outside the block.
func Strayed(given, version []byte) []string {
	inside, outside := setOf(pick(version, true), keyOf), setOf(pick(version, false), keyOf)
	return slices.DeleteFunc(lines(given), func(row string) bool { return inside[keyOf(row)] || !outside[keyOf(row)] })
}

// KeysAfter is the record of a file to which some keys are given now, and in which others have strayed. Any other line
// outside the block counts as the host's own.
func KeysAfter(given, file []byte, strayed []string) Keys {
	ours, outside := setOf(strayed, keyOf), setOf(pick(file, false), keyOf)
	strayed = slices.DeleteFunc(slices.Clone(strayed), func(row string) bool { return !outside[keyOf(row)] })
	return Keys{
		Given: lines(KeyLines(append(lines(given), strayed...))),
		Own:   slices.DeleteFunc(pick(file, false), func(row string) bool { return ours[keyOf(row)] }),
	}
}

var (
	quoted    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	publicKey = regexp.MustCompile(`^(?:[^#\s]\S*\s+)??((?:ssh|ecdsa|sk)-\S+)\s+(\S+)`)
)

// keyOf is what a line authorizes, whatever its options and comment.
func keyOf(row string) string {
	row = strings.TrimSpace(row)
	if match := publicKey.FindStringSubmatch(quoted.ReplaceAllString(row, `""`)); match != nil {
		return match[1] + " " + match[2]
	}
	return row
}

func setOf(rows []string, key func(string) string) map[string]bool {
	set := make(map[string]bool, len(rows))
	for _, row := range rows {
		set[key(row)] = true
	}
	return set
}

// Claiming is the record in which no line that was given, and is no longer wanted, is the host's own.
func (k Keys) Claiming(wanted []byte) Keys {
	revoked := setOf(lines(Without(joinLines(k.Given), wanted)), strings.TrimSpace)
	k.Own = slices.DeleteFunc(slices.Clone(k.Own), func(row string) bool { return revoked[strings.TrimSpace(row)] })
	return k
}

// Without is a file without some lines.
func Without(file, unwanted []byte) []byte {
	drop := setOf(lines(unwanted), strings.TrimSpace)
	return joinLines(slices.DeleteFunc(lines(file), func(row string) bool { return drop[strings.TrimSpace(row)] }))
}

// Rewrite is an authorized_keys file with another block.
type Rewrite struct {
	Contents []byte
	Keys     Keys
	// Displaces says that lines have gone which nodetend did not write.
	Displaces bool
	// Staying counts the revoked keys that the host has of its own, and that so stay authorized.
	Staying int
}

// Replace takes the given keys out of a file, wherever they are, and makes wanted its block. With none there is no block.
func (k Keys) Replace(file, wanted []byte) Rewrite {
	rows, at := split(file)
	givenLines, ownLines := setOf(k.Given, strings.TrimSpace), setOf(k.Own, strings.TrimSpace)
	given, own, inside := setOf(k.Given, keyOf), setOf(k.Own, keyOf), setOf(pick(file, true), keyOf)
	// Where keys have moved out of the block, others may have moved in.
	shuffled := slices.ContainsFunc(rows, func(row line) bool { return given[keyOf(row.text)] && !inside[keyOf(row.text)] })
	outside := setOf(pick(file, false), strings.TrimSpace)

	result := Rewrite{Keys: Keys{Given: lines(wanted)}}
	blockAt := 0
	for i, row := range rows {
		text, key := strings.TrimSpace(row.text), keyOf(row.text)
		var stays bool
		switch {
		case ownLines[text]:
			stays = !row.inBlock || !outside[text] && (shuffled || !givenLines[text])
		case givenLines[text], given[key] && !own[key]:
		default:
			stays = !row.inBlock || shuffled
		}
		if stays {
			result.Keys.Own = append(result.Keys.Own, row.text)
		}
		if i < at {
			blockAt = len(result.Keys.Own)
		}
		result.Displaces = result.Displaces || !stays && !givenLines[text] && !ownLines[text] && text != ""
	}

	stillWanted := setOf(result.Keys.Given, keyOf)
	for key := range setOf(result.Keys.Own, keyOf) {
		if given[key] && !stillWanted[key] {
			result.Staying++
		}
	}
	var block []string
	if len(wanted) > 0 {
		block = slices.Concat([]string{blockStart}, result.Keys.Given, []string{blockEnd})
	}
	result.Contents = joinLines(slices.Concat(result.Keys.Own[:blockAt], block, result.Keys.Own[blockAt:]))
	return result
}
