package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodetend/nodetend/internal/diagnose/snapshot"
	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

const (
	maxTextLength    = 2000
	maxMessageLength = 64 << 10
	maxEvidence      = 20
	// commandIndent marks a line of a remedy as a command.
	commandIndent = "  "
)

// contents matches the ways in which files get into the cluster's own messages.
var contents = []struct {
	mark        string
	pattern     *regexp.Regexp
	replacement string
}{
	{"mismatch for file", regexp.MustCompile(`(?s)(content mismatch for file:? (?:\\*"[^"]*"|[^\s:]+)(?: \(expected \d+ bytes, got \d+ bytes\))?).*?(, Node \S+ is reporting: |$)`), "$1$2"},
	{"Data: ", regexp.MustCompile(`(?s)(kubeconfig into struct|configmap data)\. Data: .*`), "$1"},
	{"with data", regexp.MustCompile(`(?s)(patch \S+) with data .*`), "$1"},
	{"$", regexp.MustCompile(`\$(1|2[aby]|5|6|y|gy|7)\$[^\s"']+`), "(hash hidden)"},
	{"data:", regexp.MustCompile(`\bdata:[\w/+.;=-]*,[^"\n]*`), "data:(hidden)"},
	{"-----BEGIN", regexp.MustCompile(`(?s)-----BEGIN .*?(-----END [A-Z ]+-----|$)`), "(PEM hidden)"},
	{"{", regexp.MustCompile(`(?s)\{\s*\\*"(auths|ignition)\\*"\s*:.*`), "(hidden)"},
	// Ignition 2 quotes the line of the config that it objects to.
	{"column", regexp.MustCompile(`(?s)(line \d+, column \d+)\s*(\n|\\n)\s*\d+:.*?\^`), "$1:"},
}

// redact takes file contents and credentials out of a message.
func redact(text string) string { return Redact(protocol.Clip(text, maxMessageLength)) }

// Redact is redact for text that must keep its length.
func Redact(text string) string {
	for _, c := range contents {
		if strings.Contains(text, c.mark) {
			text = c.pattern.ReplaceAllString(text, c.replacement)
		}
	}
	return snapshot.HideCredentials(text)
}

// Plain makes the cluster's text safe to show: one bounded line, with no file contents and no control characters.
func Plain(text string) string {
	text = printable.Line(strings.Join(strings.Fields(redact(text)), " "))
	if len(text) <= maxTextLength {
		return text
	}
	// An error has its root cause at the end, so it is the middle that goes.
	return protocol.Clip(text, maxTextLength/2) + " " + strings.ToValidUTF8(text[len(text)-maxTextLength/2+1:], "")
}

// sanitize is the one place where a finding's text is made safe, so that no rule has to remember to.
func (f *Finding) sanitize() {
	f.Summary = Plain(f.Summary)
	f.Object.Name, f.Object.Namespace = printable.Line(f.Object.Name), printable.Line(f.Object.Namespace)
	evidence := []string{}
	for i, line := range f.Evidence {
		if len(evidence) == maxEvidence {
			evidence = append(evidence, fmt.Sprintf("and %d more", len(f.Evidence)-i))
			break
		}
		if line = Plain(line); line != "" && !slices.Contains(evidence, line) {
			evidence = append(evidence, line)
		}
	}
	f.Evidence = evidence
}

func (f *Finding) addEvidence(format string, args ...any) {
	f.Evidence = append(f.Evidence, fmt.Sprintf(format, args...))
}

// advise adds a sentence to the remedy.
func (f *Finding) advise(format string, args ...any) {
	f.addLine(Plain(fmt.Sprintf(format, args...)))
}

// run adds a command to the remedy.
func (f *Finding) run(words ...string) { f.addLine(commandIndent + Command(words...)) }

// runOnce adds a command under a sentence, unless the remedy has that command already.
func (f *Finding) runOnce(sentence string, words ...string) {
	if !f.runs(words...) {
		f.advise("%s", sentence)
		f.run(words...)
	}
}

func (f *Finding) runs(words ...string) bool {
	return strings.Contains(f.Remedy+"\n", commandIndent+Command(words...)+"\n")
}

const noCure = "Cure what it reports."

// lookFurther leads to the commands that only show more. Where no cure has come before, it says so.
func (f *Finding) lookFurther(sentence string) {
	if f.Remedy == "" {
		f.advise(noCure)
	}
	f.advise("%s", sentence)
}

// adviseFirst puts a cure that was found later before the rest of the remedy.
func (f *Finding) adviseFirst(advise func()) {
	rest := f.Remedy
	f.Remedy = ""
	if advise(); f.Remedy != "" {
		rest = strings.TrimPrefix(rest, noCure+"\n")
	}
	if rest != "" {
		f.addLine(rest)
	}
}

// dropRepeats shortens the lines of evidence that end in a long error which an earlier line has.
func (f *Finding) dropRepeats() {
	const long = 80
	said := f.Summary + "\n"
	for i, line := range f.Evidence {
		for at := range max(0, min(len(line)-long, maxTextLength)) {
			if strings.HasPrefix(line[at:], ": ") && strings.Contains(said, line[at:]+"\n") {
				f.Evidence[i] = line[:at] + ": the same"
				break
			}
		}
		if i < maxEvidence {
			said += line + "\n"
		}
	}
}

func (f *Finding) addLine(line string) {
	if f.Remedy != "" {
		f.Remedy += "\n"
	}
	f.Remedy += line
}

// age is how long before the snapshot something happened. It is zero when that is not known.
func (c *Cluster) age(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return max(0, c.Time.Sub(t))
}

// durationSuffix gives " for 3h", or nothing when the start is not known or was only just now.
func (c *Cluster) durationSuffix(since time.Time) string {
	switch age := c.age(since); {
	case age < time.Minute:
		return ""
	case c.TimeInferred:
		return " for at least " + duration.HumanDuration(age)
	default:
		return " for " + duration.HumanDuration(age)
	}
}

// newerThan reports whether something is known to have begun less than limit ago.
func (c *Cluster) newerThan(since time.Time, limit time.Duration) bool {
	return !since.IsZero() && c.age(since) < limit
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func joinFew(names []string) string {
	const limit = 8
	if len(names) > limit {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
	}
	return strings.Join(names, ", ")
}
