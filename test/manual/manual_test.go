package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASampleMayDifferOnlyInWhatVaries(t *testing.T) {
	const printed = "10:02:11 web: 0/3 nodes\n\nDone:   rendered-web-5c1f00aa11 after 1m3s\n"
	for shown, same := range map[string]bool{
		"09:00:00 web: 0/3 nodes\nDone: rendered-web-77ab… after 14s\n": true,
		"…\nDone: rendered-web-77ab… after 14s\n":                       true,
		"Done: rendered-web-77ab… after 14s\n":                          false,
		"10:02:11 web: 1/3 nodes\n…\n":                                  false,
		"10:02:11 web: …\n…\n":                                          true,
		"10:02:11 db: …\n…\n":                                           false,
		"":                                                              false,
	} {
		if err := LooksLike(printed, shown); (err == nil) != same {
			t.Errorf("%q gives %v", shown, err)
		}
	}
}

func TestEachPageWithASampleIsReadByATest(t *testing.T) {
	var tests strings.Builder
	if err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		tests.Write(text)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	pages, _ := fs.Glob(os.DirFS(root), "docs/*.md") // The glob is well formed.
	if len(pages) == 0 {
		t.Fatal("found no pages")
	}
	for _, page := range pages {
		if len(Blocks(t, page, "(?:console|text)")) > 0 && !strings.Contains(tests.String(), page+`"`) {
			t.Errorf("no test reads the samples of %s", page)
		}
	}
}
