package snapshot

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Complaint is a line near the end of a log that tells of trouble, whatever its program and its wording.
// Like a LogLine's, its text may quote a file.
type Complaint struct {
	// Pod is empty for a node's journal, and Node where it is not known. A journal may give a node's name without its domain.
	Namespace, Pod, Node string
	// Container is empty where it is not known.
	Container string `json:",omitempty"`
	// Kind and Name are in place of Pod for a failing condition of an object that no rule reads. It has no Last.
	Kind, Name string `json:",omitempty"`
	// Text is the last of Count lines that differ only in their numbers, without its time and place in the source.
	Text        string
	Count       int
	First, Last time.Time
	// Unit is the one that failed just after it, in a journal.
	Unit string `json:",omitempty"`
	// File is the name of a journal whose lines have no host, or only localhost.
	File string `json:",omitempty"`
	// Grave is set where the program itself calls it an error.
	Grave bool
	// Faint is set for a line that only warns or waits, or is only the last.
	Faint bool `json:",omitempty"`
	// Routine is set for a faint line with no word of trouble, which is kept because it is repeated.
	Routine bool `json:",omitempty"`
	// ifAiling is set for a line that is kept only if its pod fails.
	ifAiling bool
}

const (
	// tailBytes is how much of the end of a log is looked at, and complaintsPerLog how many of its last complaints are kept.
	tailBytes         = 128 << 10
	complaintsPerLog  = 24
	faintPerLog       = 12
	maxComplaintBytes = 16 << 20
)

var (
	troubleMarks = bytes.Split([]byte("rror|ERR|CRITICAL|ailed|ailure|nable to|annot |ould not|ouldn't|denied|refused|timed out|orbidden|nvalid|gnoring |efusing|ejected|oo many|xceed|not permitted|not allowed|not supported|panic|atal|FATAL|FAIL|Timed out|ut of memory|oom-kill|segfault|dumped core|lockup|BUG:|table full|ordering cycle|o space left|nauthorized|x509:|orrupt|ink is Down|ead-only file| E0| E1| F0| F1"), []byte("|"))
	faintMarks   = bytes.Split([]byte(`aiting|Found dependency on|an't |ot found|o such |issing|too long|ot ready|nhealthy|kipping|xpired|imeout|in use|ismatch|nknown |nsupported|onflict|locked|stuck|etrying|nsufficient|xhausted|ot exist|uplicate|llegal|navailable|nreachable|ropping|hrottl|verflow|atchdog|Killed|WARN| W0| W1|"warn|=warn| W `), []byte("|"))
	// lineHeader starts a program's own line, as opposed to one of a file that it prints: klog's, Go's, logfmt, JSON or zap's.
	lineHeader = regexp.MustCompile(`^(?:([IWEF])\d{4} [^\]]*\] |\d{4}/\d\d/\d\d [\d:.]+ |(?:[\d-]{10} [\d:.]+ )?[IWEC] \| |time=\S+ |\d{4}-\d\d-\d\dT\S+\t|[\d-]{10}[ T][\d:.,]{8,}Z?[ |]|(?:level=|ts=|\[(?:ERROR|WARN|WARNING|INFO)\]|\{"(?:level|log\.level|ts|time|@?timestamp|severity|msg|logger|caller)"))`)
	graveLevel = regexp.MustCompile(`(?i)^ERROR\t|(?-i:^\[?(ERROR|CRITICAL|FATAL)\b|\|(ERR|EMER)\|)|^\S+: (?-i:ERROR|FATAL): |level"?[=:] ?"?(error|fatal|panic)`)
	// cutOff is chatter that counts in a journal: it is all that a kubelet says when it cannot use the API server.
	cutOff = regexp.MustCompile(`dial tcp|x509|Unauthorized|system:anonymous`)
	// lasting is chatter that does not pass by itself: a client that cannot decode or may not read what it watches.
	lasting = regexp.MustCompile(`[Ff]ailed to list.*(error found in #|unmarshal|decod|is forbidden|conversion webhook)`)
	// apiRemark is the API server's remark on a request that it has carried out.
	apiRemark = regexp.MustCompile(`unknown field \\*"[\w.\[\]]*creationTimestamp|warnings\.go:.* deprecated`)
	// harmless are a success that has the word "error" in it, and a load balancer's probe.
	harmless = regexp.MustCompile(`(?i)err(or)?"?[=:] ?("?<nil>|null\b|nil\b|"")|\b(no|0|without) (errors?|fail)|TLS handshake error.*(EOF|reset by peer)`)
)

var (
	denialMarks = bytes.Split([]byte(" no | No | not | 0 |n't |none|nothing|without|until|equeu|ending|ostpon"), []byte("|"))
	// raced is what every kubelet says when it asks after a container that it has just removed.
	raced = regexp.MustCompile(`(ContainerStatus from runtime|DeleteContainer returned).*(NotFound|not exist)`)
)

// Denies reports whether a line says that something is not so, or not yet.
func Denies(line string) bool { return hasAny([]byte(" "+line), denialMarks) }

// sequel matches the lines in which a tool's output follows an error.
var sequel = regexp.MustCompile(`^(Output|[Ss]tderr): `)

func hasAny(line []byte, marks [][]byte) bool {
	return slices.ContainsFunc(marks, func(mark []byte) bool { return bytes.Contains(line, mark) })
}

// unstamped splits a line of a pod's log into the time that the kubelet put before it, if any, and the rest.
func unstamped(line string) (time.Time, string) {
	if stamp, rest, _ := strings.Cut(line, " "); strings.HasSuffix(stamp, "Z") || strings.Contains(stamp, "+") {
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
			return at, rest
		}
	}
	return time.Time{}, line
}

// complaintIn reads one line of a pod's log, or of a journal, whose times have no year. The last line counts whatever it says,
// and so does any of a controller.
func complaintIn(line []byte, journal, last, controller bool) (c Complaint, is bool) {
	line = line[:min(len(line), maxLogLine)]
	if c.Faint = !hasAny(line, troubleMarks) && !isError(line); c.Faint && !hasAny(line, faintMarks) {
		c.Routine = controller || hasAny(line, denialMarks)
		if c.ifAiling = !c.Routine; c.ifAiling && !last {
			return c, false
		}
	}
	text := strings.TrimRight(string(line), "\r\n")
	if journal {
		m := journalLine.FindStringSubmatch(text)
		if m == nil {
			return c, false
		}
		for _, layout := range []string{time.Stamp, time.RFC3339, "2006-01-02T15:04:05-0700"} {
			if at, err := time.Parse(layout, m[1]); err == nil {
				c.Last = at
				break
			}
		}
		c.Node, text = m[2], text[len(m[0]):]
	} else {
		c.Last, text = unstamped(text)
	}
	start := text[:min(len(text), 120)]
	c.Grave = errorLine.MatchString(start)
	header := lineHeader.FindString(start)
	if header == "" && !c.Grave && !journal { // It may be a script's, or a part of a file.
		if c.ifAiling = true; text == "" || c.Routine && !last || strings.ContainsAny(text[:1], notAStart) {
			return c, false
		}
	}
	if strings.HasSuffix(header, " ") || strings.HasSuffix(header, "\t") {
		c.Text = text[len(header):]
	} else {
		c.Text = text
	}
	c.Grave = c.Grave || graveLevel.MatchString(c.Text[:min(len(c.Text), 80)])
	c.First, c.Count = c.Last, 1
	return c, c.Text != ""
}

// notAStart begins the lines of a file, a stack trace or a list of flags.
const notAStart = "+-#{}\"' \t"

// lastLine gives the offset at which a log's last line of its own ends. A program that prints its usage has said why just before.
func lastLine(text []byte) (end int, beforeUsage bool) {
	const within = 200
	lines, at := bytes.SplitAfter(text, []byte("\n")), len(text)
	for _, line := range slices.Backward(lines[max(0, len(lines)-within):]) {
		switch _, said := unstamped(strings.TrimRight(string(line[:min(len(line), 160)]), "\r\n")); {
		case strings.HasPrefix(said, "Usage of ") || strings.HasPrefix(said, "Usage:"):
			end, beforeUsage = 0, true
		case lineHeader.MatchString(said): // A usage before this is not why it ended.
			return cmp.Or(end, at), beforeUsage
		case end == 0 && said != "" && said[0] != ' ' && said[0] != '\t':
			end = at
		}
		at -= len(line)
	}
	return end, beforeUsage
}

// shapeOf is the same for texts that differ only in numbers, times and the IDs of requests. Names and addresses count.
func shapeOf(text string) string {
	words := strings.FieldsFunc(text[:min(len(text), 400)], func(r rune) bool {
		return r != '-' && r != '.' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	})
	return strings.Join(slices.DeleteFunc(words, func(word string) bool {
		return strings.Count(word, ".") != 3 && (word[0] <= '9' || len(word) >= 8 && strings.Trim(word, "0123456789abcdef-") == "")
	}), " ")
}

// keepComplaints keeps the last few of a log. The pod is empty for a journal.
func (s *Snapshot) keepComplaints(namespace, pod, node string, end *tail) {
	type seen struct {
		Complaint
		at    int
		noise bool
	}
	source, text := programOf(pod), end.wholeLines()
	// The programs that handle configs print files, so only lines that are plainly their own are kept.
	printsFiles := source != nil && (source.namespace == configNamespace || source.program == FirstBootServer)
	controller := source != nil && source.program != ConfigDaemon && source.program != ConfigServer || namespace == machineNamespace
	lastEnd, beforeUsage := lastLine(text)
	byShape, at := map[string]*seen{}, 0
	var units map[int]string
	if pod == "" {
		units = unitsFailed(text)
	}
	var (
		open         *seen
		openAt, read int
	)
	for line := range bytes.Lines(text) {
		at, read = at+1, read+len(line)
		if open != nil && at-openAt <= 4 && open.takes(line) {
			continue
		}
		last := pod != "" && read == lastEnd
		c, is := complaintIn(line, pod == "", last || units[at] != "", controller)
		if c.Unit = units[at]; c.Unit != "" {
			c.Routine, c.ifAiling = false, false
		}
		if last && beforeUsage && !printsFiles {
			c.Grave, c.Faint, c.Routine, c.ifAiling = true, false, false, true
		} else if c.ifAiling && printsFiles {
			continue
		}
		if !is {
			continue
		}
		shape := c.Node + " " + shapeOf(c.Text)
		if earlier := byShape[shape]; earlier != nil {
			earlier.Text, earlier.Last, earlier.at, earlier.Unit = c.Text, c.Last, at, cmp.Or(c.Unit, earlier.Unit)
			earlier.Count++
		} else {
			passing := chatter.Match(line) && !lasting.Match(line) && (pod != "" || !cutOff.Match(line)) || !c.Grave && apiRemark.Match(line)
			byShape[shape] = &seen{c, at, passing || marking.Match(line) || pod == "" && raced.Match(line) || !c.Grave && harmless.MatchString(c.Text)}
		}
		if kept := byShape[shape]; last && kept.Routine && kept.Count == 1 {
			kept.Routine, kept.ifAiling = false, true
		}
		if open = nil; c.Grave && pod != "" && source == nil && !beforeUsage {
			open, openAt = byShape[shape], at
		}
	}
	all := slices.DeleteFunc(slices.Collect(maps.Values(byShape)), func(c *seen) bool { return c.noise || c.Routine && c.Count == 1 })
	slices.SortFunc(all, func(a, b *seen) int { return cmp.Compare(b.at, a.at) })
	// Each host of a journal has room of its own, for each sort of line.
	type shelf struct {
		host                          string
		faint, routine, denies, spare bool
	}
	kept := map[shelf]int{}
	for _, c := range all {
		its, room := shelf{c.Node, c.Faint, c.Routine, c.Routine && Denies(c.Text), false}, complaintsPerLog
		if c.Faint {
			room = faintPerLog
		}
		// Later chatter does not crowd out what was repeated, or ended a unit.
		its.spare = kept[its] >= room && (c.Unit != "" || c.Count >= 3 && !c.Faint)
		if kept[its]++; kept[its] <= room {
			c.Namespace, c.Pod, c.Node = namespace, pod, cmp.Or(c.Node, node)
			if pod == "" && (c.Node == node || strings.HasPrefix(c.Node, "localhost")) {
				c.File = node
			}
			s.keepComplaint(c.Complaint)
		}
	}
}

// takes adds a line that goes on with an error: one within a bracket that it left open, or a tool's output.
func (c *Complaint) takes(line []byte) bool {
	_, text := unstamped(strings.TrimSpace(string(line[:min(len(line), maxLogLine)])))
	if lineHeader.MatchString(text) || errorLine.MatchString(text) || strings.Count(c.Text, "(") <= strings.Count(c.Text, ")") && !sequel.MatchString(text) {
		return false
	}
	c.Text += " " + text
	return true
}

// keepComplaint leaves the faint ones half of the room, and the routine ones a quarter.
func (s *Snapshot) keepComplaint(c Complaint) {
	if size := s.complaintBytes + len(c.Text) + bufferedOverhead; size < maxComplaintBytes && (!c.Faint || size < maxComplaintBytes/2) && (!c.Routine || size < maxComplaintBytes/4) {
		s.Complaints, s.complaintBytes = append(s.Complaints, c), size
	}
}

// readTail reads a log that no rule knows.
func (s *Snapshot) readTail(namespace, pod, node string, r io.Reader) error {
	var end tail
	_, err := io.Copy(&end, r)
	s.keepComplaints(namespace, pod, node, &end)
	return err
}

// placeComplaints gives each its pod's node, and a journal's times their year. It drops those that only a failing pod makes worth keeping.
func (d *dump) placeComplaints() {
	dated := func(t time.Time) time.Time {
		if t.Year() != 0 {
			return t
		}
		if t = t.AddDate(d.Time.Year(), 0, 0); t.Sub(d.Time) > 24*time.Hour {
			return t.AddDate(-1, 0, 0)
		}
		return t
	}
	ailing := map[objectKey]bool{}
	for i := range d.Pods {
		ailing[objectKey{d.Pods[i].Namespace, d.Pods[i].Name}] = Ailing(&d.Pods[i]) || Unready(&d.Pods[i])
	}
	d.Complaints = slices.DeleteFunc(d.Complaints, func(c Complaint) bool { return c.ifAiling && !ailing[objectKey{c.Namespace, c.Pod}] })
	namespaces := map[string]string{}
	for key := range d.buffered[podKind] {
		namespaces[key.name] = max(namespaces[key.name], key.namespace)
	}
	for i := range d.Complaints {
		c := &d.Complaints[i]
		if c.Namespace == "" && c.Pod != "" { // A log that was saved by hand has only its name.
			c.Namespace = namespaces[c.Pod]
		}
		if pod := d.buffered[podKind][objectKey{c.Namespace, c.Pod}]; pod != nil {
			c.Node = pod.Spec.NodeName
		}
		c.First, c.Last = dated(c.First), dated(c.Last)
	}
}
