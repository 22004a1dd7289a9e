package snapshot

import (
	"regexp"
	"strings"
)

const (
	passwordName = `(?:password|passwd|passphrase|client_?secret)`
	fieldName    = `(?:` + passwordName + `|token|(?:api|access|private|secret|account|activation)_?key)`
	// argumentName takes in words that prose also puts before a colon.
	argumentName = `(?:` + fieldName + `|secret|credentials?|psk|\bpass|\bpwd|signature|[?&]sig|[a-z][._-]key)`
	commandWord  = `(?:"[^"]+"|'[^']+'|[^\s-]\S*)`
)

// credentials are the forms in which programs' messages quote one. A pattern is tried only on a text that has its mark.
var credentials = []struct {
	mark        string
	pattern     *regexp.Regexp
	replacement string
}{
	// A password may hold an @ or a slash, and a token may stand for the user. An image's digest also follows an @.
	{"@", regexp.MustCompile(`(https?://)[^\s"/]+@`), "$1(hidden)@"},
	{"@", regexp.MustCompile(`(://)[^\s"/:@]+:\d*[^\s"/\d][^\s"]*@`), "$1(hidden)@"},
	{"@", regexp.MustCompile(`(https?://)[^\s"/:@]+:[^\s"]+@([\w.-]+:\d{1,5}\b|[\w-]+\.[\w.-]+)`), "$1(hidden)@$2"},
	{"@", regexp.MustCompile(`(^|[\s"'=])[\w.-]+:[^\s"'/]+@((?:[\w-]+(?:\.[\w-]+)*:\d{1,5}(?:[\s"'/,]|$))|[\w-]+(?:\.[\w-]+)+/)`), "$1(hidden)@$2"},
	{"://", regexp.MustCompile(`(://)[^/\s@:]+:[^/\s]+@`), "$1(hidden)@"},
	{"@tcp(", regexp.MustCompile(`[\w.-]+:\S+@tcp\(`), "(hidden)@tcp("},
	{"%3", regexp.MustCompile(`(?i)(https?%3A%2F%2F[^\s"']*?%3F)[^\s"'\\]+`), "$1(hidden)"},
	{"?", regexp.MustCompile(`(https?://[^\s"'?]+\?)[^\s"'\\]+`), "$1(hidden)"},
	{"hook", regexp.MustCompile(`(https?://(?:[^\s"'/]*hook[^\s"'/]*|[^\s"'?]*/(?:web)?hooks?)/)[^\s"'\\]+`), "$1(hidden)"},
	{" ", regexp.MustCompile(`((?:[Aa]uthorization\\*"?: *\[?\\*"?\w+|\bBearer) )[\w.+/=~-]{8,}`), "$1(hidden)"},
	{"ookie", regexp.MustCompile(`(\b[Cc]ookie\\*"?: *\[?\\*"?)[\w-]+=[^\s;"'\\\]]+(?:; [\w-]+=[^\s;"'\\\]]+)*`), "$1(hidden)"},
	// A value is known by its name: in arguments and options, in JSON and Python, as Go prints a struct or a map, in YAML, and in XML.
	{"=", regexp.MustCompile(`(?i)(` + argumentName + `=\\*")[^"\\]+|(` + argumentName + `=')[^']+`), "$1$2(hidden)"},
	{"=", regexp.MustCompile(`(?i)(` + argumentName + `=)[^\s&"'\\\]]+|(--key=)[^\s"'\\/][^\s"'\\]*`), "$1$2(hidden)"},
	{`":`, regexp.MustCompile(`(?i)(` + fieldName + `\\*": *\[?\\*")[^"\\]+`), "$1(hidden)"},
	{`':`, regexp.MustCompile(`(?i)(` + fieldName + `': *[bu]?')[^']+`), "$1(hidden)"},
	{":", regexp.MustCompile(`(?i)((?:^|[\s{\[,])[\w-]*` + fieldName + `:(?:\[|\\*")?)[^\s"'\\}\]]+`), "$1(hidden)"},
	{": ", regexp.MustCompile(`(?i)((?:^|[\s{,])(?:[\w-]*` + passwordName + `|x-[\w-]*(?:token|key)): )(?:"[^"]+"|'[^']+'|\S+)`), "$1(hidden)"},
	{"</", regexp.MustCompile(`(?i)(<[\w:]*` + fieldName + `>)[^<]+`), "$1(hidden)"},
	// Or by its place in a command.
	{"--", regexp.MustCompile(`(--(?:[\w-]*(?:password|passphrase|creds)|token|activationkey) )` + commandWord), "$1(hidden)"},
	{"curl", regexp.MustCompile(`(\bcurl\b[^\n]*? (?:-u|-U|--user|--proxy-user) ?)` + commandWord), "$1(hidden)"},
	{" -", regexp.MustCompile(`(\bipmitool\b[^\n]*? -P ?|\b(?:login|sshpass)(?: -\S+(?: [^\s-]\S*)?| \S+[.:]\S+)* -p ?|\.password(?:_in)? (?:-v|--value) )` + commandWord), "$1(hidden)"},
	{".p", regexp.MustCompile(`(\b(?:wifi-sec|802-[\w-]+)\.(?:psk|password) )` + commandWord), "$1(hidden)"},
	// Or by its shape: OpenShift's tokens, and a JSON Web Token.
	{"sha256~", regexp.MustCompile(`sha256~[\w-]{20,}`), "(hidden)"},
	{"eyJ", regexp.MustCompile(`\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`), "(hidden)"},
}

// HideCredentials takes passwords, tokens, the queries of URLs and the paths of webhooks out of a message.
func HideCredentials(text string) string {
	for _, c := range credentials {
		if strings.Contains(text, c.mark) {
			text = c.pattern.ReplaceAllString(text, c.replacement)
		}
	}
	return text
}

var (
	urlPath = regexp.MustCompile(`(https?://[^\s"'/]+/)([^\s"'\\]*[^\s"'\\:,.;)\]])`)
	// standardPath is one of the API server, a registry, the first-boot server or a probe.
	standardPath = regexp.MustCompile(`^(apis?/v1/|apis/|v2/|config/|(healthz|readyz|livez|version)\b)`)
)

// hidePaths is for a text that leaves its owner's hands: any other path may be all the credential that its server asks for.
func hidePaths(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return urlPath.ReplaceAllStringFunc(text, func(url string) string {
		if parts := urlPath.FindStringSubmatch(url); !standardPath.MatchString(parts[2]) && !strings.HasPrefix(parts[2], "(hidden") {
			return parts[1] + "(hidden)"
		}
		return url
	})
}
