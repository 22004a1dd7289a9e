package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics/printable"
)

var (
	bareWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

	clientFlags = regexp.MustCompile(`^(-[nolAcpf]|--(|all-containers|field-selector|force|from-file=.*|grace-period=0|ignore-daemonsets|list|overwrite|previous|replicas=1|show-labels|` +
		`sort-by=\.[\w.]+|tail=\d+|type=(json|merge)|unit=kubelet|wait=false))$`)
	// ownFlags has the flags that cures give to each program, and hostFlags those that they give to any other.
	ownFlags = map[string]*regexp.Regexp{
		"oc": clientFlags, "kubectl": clientFlags, "virtctl": regexp.MustCompile(`^-n$`),
		"nodetend": regexp.MustCompile(`^--(all|cluster|confirm|currentconfig|dry-run|from|in-window|node|pool|skip-follow|to|undo|unpin|watch|(context|kubeconfig)(=.*)?)$`),
	}
	hostFlags = regexp.MustCompile(`^(-([1Dabcfhiklmnoprsuv]|brief|laR|ldZ|ll|rl|tlnp|ts|xtype)?|` +
		`--(|allow-inactive|backup=numbered|failed|grep=cycle|lines=\d+|list|pending|rollback|(append-if-missing|delete|unit)=.*))$`)
)

// asName keeps a name from being taken for a flag. No real object has one that could be, so the command then fails.
func asName(word string) string {
	if strings.HasPrefix(word, "-") {
		return "(invalid name " + word + ")"
	}
	return word
}

// Command quotes words for a POSIX shell. A word stays a flag only if it is one that cures give to that program.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		flags, operand := ownFlags[words[0]], i > 0 && words[i-1] == "--"
		if flags == nil || slices.Contains(words[:i], "chroot") && slices.Contains(words[:i], "--") {
			flags = hostFlags
		}
		if word = printable.Line(word); !operand && !flags.MatchString(word) || words[0] == "virtctl" && i > 1 {
			word = asName(word)
		}
		if quoted[i] = word; !bareWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// nodetend is one of our own commands, aimed at the same live cluster.
func (c *Cluster) nodetend(words ...string) []string {
	command := slices.Concat([]string{"nodetend"}, words, c.ClusterFlags)
	if len(words) > 1 && slices.Contains([]string{"patch", "promote", "reboot", "resume", "status"}, words[0]) {
		command[2] = asName(command[2]) // A pool may be named as one of our own flags is.
	}
	return command
}

// nodetendWith is such a command with a flag in place of the name.
func (c *Cluster) nodetendWith(verb, flag string) []string {
	return slices.Insert(c.nodetend(verb), 2, flag)
}
