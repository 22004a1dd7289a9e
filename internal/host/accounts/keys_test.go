package accounts

import (
	"strings"
	"testing"
)

// rows is a file, in which [ and ] stand for the markers.
func rows(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(strings.NewReplacer("[", blockStart, "]", blockEnd, "|", "\n").Replace(text) + "\n")
}

func TestReplaceKnowsWhoseEachLineIs(t *testing.T) {
	const one, two = "ssh-rsa 1 a", "ssh-rsa 2 b"
	for name, c := range map[string]struct {
		written, now, wanted, want string
		displaces                  bool
	}{
		"the block stays where it is":     {"a|[|k|]", "a|[|k|]|b", "l", "a|[|l|]|b", false},
		"sorted":                          {"a|[|k|l|]", "[|]|a|k|l", "k", "[|k|]|a", false},
		"sorted into the block":           {"a|[|k|]", "[|a|later|]|k", "", "a|later", false},
		"the markers deleted":             {"a|[|k|]", "a|k", "", "a", false},
		"one marker deleted":              {"[|k|]|a", "[|k|a", "", "a", false},
		"slipped into the block":          {"[|k|]", "[|k|evil|]", "k", "[|k|]", true},
		"the host had it":                 {"k|[|k|]", "[|]|k", "", "k", false},
		"the host had it, restricted":     {"no-pty " + one + "|[|" + one + "|]", "[|]|no-pty " + one + "|" + one, "", "no-pty " + one, false},
		"the host gave its own copy up":   {"k|[|k|]", "[|k|]", "", "", false},
		"copied with another comment":     {"[|" + one + "|" + two + "|]", "[|" + one + "|" + two + "|]|ssh-rsa 2 mine", one, "[|" + one + "|]", true},
		"copied with options":             {"[|" + one + "|]", `[|` + one + `|]|command="x ssh-rsa 9" ` + one, "", "", true},
		"only named in another's options": {"[|" + one + "|]", `[|` + one + `|]|command="x ssh-rsa 1" ` + two, "", `command="x ssh-rsa 1" ` + two, false},
		"commented out, and so not a key": {"[|" + one + "|]", "[|" + one + "|]|# " + one, "", "# " + one, false},
		"saved with carriage returns":     {"a|[|k|]", "a\r|[\r|k\r|]\r", "", "a\r", false},
		"the whole file pasted twice":     {"[|k|]", "[|k|]|[|k|]", "k", "[|k|]", false},
	} {
		got := KeysOf(rows(c.written)).Replace(rows(c.now), rows(c.wanted))
		if string(got.Contents) != string(rows(c.want)) || got.Displaces != c.displaces {
			t.Errorf("%s: displaces is %t, and the file:\n%s", name, got.Displaces, got.Contents)
		}
	}
}

func TestAKeyThatIsOutsideTheBlockIsTheHostsUnlessItStrayed(t *testing.T) {
	file := rows("own|k|[|k|]")
	for version, want := range map[string]string{"own|k|[|k|edit|]": "own|k", "[|]|k|own": "own"} {
		if got := KeysAfter(rows("k"), file, Strayed(rows("k"), rows(version))).Replace(file, nil).Contents; string(got) != string(rows(want)) {
			t.Errorf("after %q the file is %q", version, got)
		}
	}
}
