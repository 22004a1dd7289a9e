package fragment

import "testing"

func TestAddingAndRemoving(t *testing.T) {
	const block = "b {\n  one\n  two\n}\n"
	for name, c := range map[string]struct {
		own, fragment, added string
		// now is the file after others have had it, if they have.
		now, left     string
		in, displaces bool
	}{
		"lines":                       {"a\n", "b\n", "a\nb\n", "x\na\nb\ny\n", "x\na\ny\n", true, false},
		"a last line that is unended": {"a", "b\n", "a\nb\n", "", "a\n", true, false},
		"words for the last line":     {"ro", " quiet", "ro quiet", "", "ro", true, false},
		"no line at all":              {"a", "b", "ab", "", "a", true, false},
		"the host has it":             {"b\nc\n", "b\n", "b\nc\n", "", "b\nc\n", true, false},
		"the host has it as comment":  {"#b\n", "b\n", "#b\nb\n", "", "#b\n", true, false},
		"the host has a longer value": {"x=10\n", "x=1", "x=10\nx=1", "", "x=10\n", true, false},
		"a person adds it too":        {"a\n", "b\n", "a\nb\n", "a\nb\nb\n", "a\nb\n", true, false},
		"commented out":               {"a\n", "b\n", "a\nb\n", "a\n# b\n", "a\n", false, true},
		"given a remark":              {"a\n", "b\n", "a\nb\n", "a\nb # ticket 7\n", "a\n", false, true},
		"deleted beside its comment":  {"#b\n", "b\n", "#b\nb\n", "#b\n", "#b\n", false, false},
		"given another value":         {"a\n", "x=1\n", "a\nx=1\n", "a\nx=2\n", "a\nx=2\n", false, false},
		"sorted":                      {"b\n", "c\na\n", "b\nc\na\n", "a\nb\nc\n", "b\n", false, false},
		"edited within":               {"a {\n}\n", block, "a {\n}\n" + block, "a {\n}\nb {\n  uno\n  two\n}\n", "a {\n}\n", false, true},
		"edited before its end":       {"a {\n}\n", block, "a {\n}\n" + block, "a {\n}\nb {\n  one\n  dos\n}\nz\n", "a {\n}\nz\n", false, true},
		"its end deleted":             {"a {\n}\n", block, "a {\n}\n" + block, "a {\n}\nb {\n  one\n", "a {\n}\n", false, false},
		"the file replaced":           {"a {\n}\n", block, "a {\n}\n" + block, "c {\n}\nd {\n}\n", "c {\n}\nd {\n}\n", false, false},
		"saved with carriage returns": {"a\n", "b\n", "a\nb\n", "a\r\nb\r\n", "a\r\n", false, false},
	} {
		added, record := Add([]byte(c.own), []byte(c.fragment), len(c.own))
		now := added
		if c.now != "" {
			now = []byte(c.now)
		}
		removal, in := record.Remove(now, []byte(c.fragment)), record.In(now, []byte(c.fragment))
		if string(added) != c.added || string(removal.Own) != c.left || in != c.in || removal.Displaces != c.displaces {
			t.Errorf("%s: added %q, left %q, in %t, displaces %t", name, added, removal.Own, in, removal.Displaces)
		}
	}
}

func TestANewFragmentTakesThePlaceOfTheOld(t *testing.T) {
	removal := Record{Added: true}.Remove([]byte("a\nold\nz\n"), []byte("old\n"))
	if got, _ := Add(removal.Own, []byte("new\n"), removal.At); string(got) != "a\nnew\nz\n" {
		t.Errorf("the file is %q", got)
	}
}
