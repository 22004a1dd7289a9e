package doctor

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Names and errors are compared word by word.

// wordsOf splits a message at whatever cannot be part of an object's name, so that worker-1 is not found in worker-10.
func wordsOf(message string) []string {
	words := strings.FieldsFunc(message, func(r rune) bool { return r != '-' && r != '.' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for i := range words {
		words[i] = strings.TrimRight(words[i], ".")
	}
	return words
}

func mentions(message, name string) bool {
	return name != "" && strings.Contains(message, name) && slices.Contains(wordsOf(message), name)
}

func tokensOf(message string) []string {
	tokens := strings.FieldsFunc(message, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'\,;()[]{}=`+"`‘’", r) })
	for i := range tokens {
		tokens[i] = strings.TrimRight(tokens[i], ".:")
	}
	return tokens
}

// vocabulary is the words that have been said.
type vocabulary map[string]bool

func (v vocabulary) learn(text string) {
	for _, word := range wordsOf(strings.ToLower(text)) {
		v[word] = true
	}
}

// isNews reports whether a text says more than has been said, beyond the few words in which programs wrap an error.
func (v vocabulary) isNews(text string) bool {
	fresh, words := 0, slices.DeleteFunc(wordsOf(strings.ToLower(Plain(text))), func(word string) bool { return word == "" || word[0] <= '9' })
	for _, word := range words {
		if !v[word] {
			fresh++
		}
	}
	return fresh > 0 && (fresh >= 6 || 3*fresh >= len(words))
}

var (
	stem = regexp.MustCompile(`[A-Z]?[a-z][a-z0-9]{2,}|[A-Z]{4,}`)
	// everydayStem is in the names of many parts and settings, and in many messages.
	everydayStem = regexp.MustCompile(`^(conf|config\w*|master|worker|services?|systemd?|local|generated|kernel|argument|files?|that|nodes?|kubernetes|openshift|custom|default|` +
		`containers?|machine|daemon|(en|dis)abled?|available|fail\w*|error|core|home|root|open|test|spec|content|start\w*|with|from|image|status|state|time\w*|update|manager|policy|user|kubelet)$`)
)

// stemsOf gives the telling words of a text, those within paths and camel case too.
func stemsOf(text string) (stems []string) {
	for _, word := range stem.FindAllString(text, -1) {
		if word = strings.ToLower(word); len(word) >= 4 && !everydayStem.MatchString(word) {
			stems = append(stems, word)
		}
	}
	return stems
}

// sharedStem is a word of the second list that the first has too. Long ones may differ in their endings.
func sharedStem(a, b []string) string {
	const long = 7
	for _, x := range a {
		for _, y := range b {
			if x == y || min(len(x), len(y)) >= long && (strings.HasPrefix(x, y) || strings.HasPrefix(y, x)) {
				return y
			}
		}
	}
	return ""
}

var (
	// attempt is what an error repeats of the request: a command's arguments, or a list that a reason follows.
	attempt = regexp.MustCompile(`\b(rpm-ostree|systemctl|podman|skopeo|bootc|apt-get|dnf|yum|zypper|grubby|(?:error running|: running) [\w-]+) (?:[^:\n]|:\S)+|(units|files|packages|extensions|arguments) \[[^\]\n]*\] ?:`)
	// choices are the values that would have been taken.
	choices = regexp.MustCompile(`(?i)\b(supported|valid|allowed|available) (extensions|values|packages|arguments)( are:?|:) (\[[^\]\n]*\]|[^\n]*)`)
	// namesValue matches a reason that says which value it refuses.
	namesValue = regexp.MustCompile(`['"][\w/][^\s'"]*['"]|\s/\w+/\w|\w\.(service|socket|timer|mount|path|target)\b|(?i:packages? not found:|locate package|match for argument:|nothing provides|checkout) \w`)
)

// objection splits an error into its reason, and the whole that may count beside that. The two are the same if the reason names a value.
func objection(message string) (reason, whole string) {
	whole = choices.ReplaceAllString(message, "")
	if reason = attempt.ReplaceAllString(whole, "$1$2"); namesValue.MatchString(reason) {
		return reason, reason
	}
	return reason, whole
}
