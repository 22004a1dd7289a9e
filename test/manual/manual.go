// Package manual lets a test hold a sample in README.md or docs/ to what the program prints.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// root is found before any test changes its folder.
var root = func() string {
	dir, _ := os.Getwd() // Without it, no page can be read.
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// Blocks returns a page's fenced blocks of one language.
func Blocks(t testing.TB, page, language string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, page))
	if err != nil {
		t.Fatal(err)
	}
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// Outputs returns what a page's console blocks show after each command that starts with some words. There must be one.
func Outputs(t testing.TB, page, command string) (shown []string) {
	t.Helper()
	for _, block := range Blocks(t, page, "console") {
		for step := range strings.SplitSeq("\n"+block, "\n$ ") {
			if typed, output, _ := strings.Cut(step, "\n"); strings.HasPrefix(typed, command) {
				shown = append(shown, output)
			}
		}
	}
	if shown == nil {
		t.Fatalf("%s has no sample of %s", page, command)
	}
	return shown
}

// varying matches what differs from run to run: dates, times, durations and hashes, which a page may cut short.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|\b(\d+(\.\d+)?(ms|[hms]))+\b|\b[0-9a-f]{8,}\b|\b[0-9a-f]{4,}…`)

// LooksLike returns an error unless a command printed what a page shows, but for spacing and what is varying.
// A line that is only "…" stands for any lines, or none, and a " …" that ends a line for the rest of it.
func LooksLike(printed, shown string) error {
	plain := func(text string) (lines []string) {
		for line := range strings.Lines(varying.ReplaceAllString(text, "#")) {
			if words := strings.Fields(line); len(words) > 0 {
				lines = append(lines, strings.Join(words, " ")+"\n")
			}
		}
		return lines
	}
	pattern := ""
	for _, line := range plain(shown) {
		if line == "…\n" {
			pattern += `(.*\n)*`
		} else if start, cut := strings.CutSuffix(line, " …\n"); cut {
			pattern += regexp.QuoteMeta(start) + ` .*\n`
		} else {
			pattern += regexp.QuoteMeta(line)
		}
	}
	if !regexp.MustCompile("^" + pattern + "$").MatchString(strings.Join(plain(printed), "")) {
		return fmt.Errorf("it prints:\n%s\nand the page shows:\n%s", printed, shown)
	}
	return nil
}
