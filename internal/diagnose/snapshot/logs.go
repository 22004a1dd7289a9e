package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

// Program is one whose log is read.
type Program string

// The programs. Each is the start of its pods' names, after the cloud's name for CloudController.
const (
	ConfigController  Program = "machine-config-controller"
	ConfigServer      Program = "machine-config-server"
	ConfigDaemon      Program = "machine-config-daemon"
	MachineController Program = "machine-api-controllers"
	ConfigOperator    Program = "machine-config-operator"
	Approver          Program = "machine-approver"
	CloudController   Program = "cloud-controller-manager"
	FirstBootServer   Program = "nodetend-first-boot"
)

// LogLine is a line that may explain a fault. It never proves one: the fault may have cleared since.
// Its text may hold the contents of a file, so only parts of it may be shown.
type LogLine struct {
	Program Program
	Pod     string
	// Time is zero for a line without a timestamp.
	Time time.Time
	Text string
}

// logSource says which lines of a program's log are kept: the last few that have one of the marks.
type logSource struct {
	program              Program
	namespace, container string
	keep                 int
	marks                []string
	// errors keeps every error too, for a program that tends many objects and names each.
	errors bool
}

const (
	configNamespace   = "openshift-machine-config-operator"
	machineNamespace  = "openshift-machine-api"
	approverNamespace = "openshift-cluster-machine-approver"
	// CloudNamespace has OpenShift's cloud controller manager.
	CloudNamespace = "openshift-cloud-controller-manager"
	maxLogLine     = 8 << 10
	maxLogBytes    = 24 << 20
)

var logSources = []logSource{
	{ConfigController, configNamespace, "machine-config-controller", 2000, []string{"Drain failed", "initiating drain", "error when evicting"}, false},
	{ConfigServer, configNamespace, "machine-config-server", 200, []string{"requested by", "not found", "remote error: tls: ", "couldn't get config"}, false},
	{ConfigDaemon, configNamespace, "machine-config-daemon", 30, []string{"mismatch for file", "expected target osImageURL", "could not stat file", "error when "}, false},
	{MachineController, machineNamespace, "machine-controller", 500, []string{"error when ", "failed to create machine", "Drain not permitted"}, true},
	{Approver, approverNamespace, "machine-approver-controller", 200, []string{"not authorized: ", "too many recent pending", "Could not use Machine"}, true},
	{CloudController, CloudNamespace, "cloud-controller-manager", 200, nil, true},
	{ConfigOperator, configNamespace, "machine-config-operator", 1, nil, false},
	{FirstBootServer, protocol.Namespace, "server", 200, []string{"there is no pool"}, false},
}

func programOf(pod string) *logSource {
	if _, rest, _ := strings.Cut(pod, "-"); strings.HasPrefix(rest, string(CloudController)+"-") && !strings.Contains(rest, "-operator") {
		pod = rest
	}
	for i, source := range logSources {
		if strings.HasPrefix(pod, string(source.program)) {
			return &logSources[i]
		}
	}
	return nil
}

// Unfinalized is how rpm-ostree's status, which the daemon logs once after a boot, tells of an OS update that did not take.
const Unfinalized = "failed to finalize previous deployment"

var (
	// chatter are the errors of any client of the API server, which pass by themselves.
	chatter = regexp.MustCompile(`(reflector|leaderelection|event)\.go:|the object has been modified|requeue in: `)
	// marking is the daemon's copy of the node's reason.
	marking = regexp.MustCompile(`\] Marking (Degraded|Unreconcilable) due to`)
)

// stepMarks begin the lines in which OpenShift's daemon says what it does next. The last of them is kept.
var stepMarks = bytes.Split([]byte("] Running: |] Running captured: |] Executing rebase|] Updating OS|] initiating reboot|] Rebooting node"), []byte("|"))

// IsStep reports whether it is such a line.
func (l LogLine) IsStep() bool {
	return slices.ContainsFunc(stepMarks, func(mark []byte) bool { return strings.Contains(l.Text, string(mark)) })
}

// lastError is the last error of a log, or the one that led up to it if it is only the marking.
type lastError struct {
	last, detail []byte
	// panicked is true from a panic until the program's own first frame.
	panicked bool
}

var (
	stackFrame   = regexp.MustCompile(`^(?:\d\S+Z )?(?:\S+/)?([\w-]+\.\S+)\([^()]*\)\s*$`)
	libraryFrame = regexp.MustCompile(`(^| |vendor/)(runtime[./]|k8s\.io/(apimachinery|client-go)/|sigs\.k8s\.io/controller-runtime/)`)
)

// follow takes a line that is no error, and adds to a panic the function in which it happened.
func (e *lastError) follow(line []byte) {
	if !e.panicked {
		return
	}
	if m := stackFrame.FindSubmatch(line); m != nil && !libraryFrame.Match(line) {
		e.last, e.panicked = slices.Concat(bytes.TrimSpace(e.last), []byte(", in "), m[1]), false
	}
}

func (e *lastError) see(line []byte) {
	e.last, e.panicked = append(e.last[:0], line...), bytes.Contains(line, []byte("panic: "))
	if !marking.Match(line) && !chatter.Match(line) {
		e.detail = append(e.detail[:0], line...)
	}
}

func (e *lastError) line(source *logSource, pod string) LogLine {
	const sameAttempt = 5 * time.Minute
	last, detail := logLine(source, pod, e.last), logLine(source, pod, e.detail)
	if marking.Match(e.last) && !detail.Time.IsZero() && last.Time.Sub(detail.Time) < sameAttempt {
		return detail
	}
	return last
}

// errorLine matches the start of a line in which a program reports an error or dies: klog's, Go's, slog's and a shell tool's.
var errorLine = regexp.MustCompile(`^(\d\S+Z )?([EF]\d{4} |panic: |fatal|[Ee]rror\b|FATAL|(time=\S+ )?level=(ERROR|error|fatal))`)

// isError reports whether a line of a log tells of an error.
func isError(line []byte) bool {
	if len(line) > 0 && line[0] == '2' { // Nearly every line is klog's information, after a timestamp.
		if _, rest, _ := bytes.Cut(line, []byte(" ")); len(rest) > 0 && rest[0] == 'I' {
			return false
		}
	}
	return errorLine.Match(line[:min(len(line), 100)])
}

// LastWords picks one line of a termination message, which is often the tail of a log, and may then quote a file.
func LastWords(message string) string {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	for _, line := range slices.Backward(lines) {
		if isError([]byte(line)) {
			return line
		}
	}
	if end, beforeUsage := lastLine([]byte(message)); beforeUsage {
		lines = strings.Split(strings.TrimSpace(message[:end]), "\n")
	}
	if last := lines[len(lines)-1]; last != "" && !strings.ContainsAny(last[:1], "+- \t") {
		return last
	}
	return ""
}

// FirstError is the first error of a termination message. The last is often only its effect.
func FirstError(message string) string {
	for line := range strings.Lines(message) {
		if isError([]byte(line)) {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

func logLine(source *logSource, pod string, line []byte) LogLine {
	text := strings.TrimSpace(string(line))
	stamp, _, _ := strings.Cut(text, " ")
	at, _ := time.Parse(time.RFC3339Nano, stamp) // Without one, the time stays zero.
	return LogLine{source.program, pod, at, text}
}

// readLog takes an empty namespace for the program's usual one, and an empty node for one that is not known.
func (s *Snapshot) readLog(namespace, pod, node string, r *bufio.Reader, previous bool) error {
	source := programOf(pod)
	if source == nil {
		return s.readTail(namespace, pod, node, r)
	}
	marks := make([][]byte, len(source.marks))
	for i, mark := range source.marks {
		marks[i] = []byte(mark)
	}
	var (
		ring              = make([][]byte, source.keep)
		count             int
		line, unfinalized []byte
		step              []byte
		failure           lastError
		end               tail
		reasonFollows     bool
		err               error
	)
	for err == nil || errors.Is(err, bufio.ErrBufferFull) {
		continued := err != nil
		line, err = r.ReadSlice('\n')
		if _, _ = end.Write(line); continued {
			continue
		}
		short, failed := line[:min(len(line), maxLogLine)], isError(line)
		if failed {
			failure.see(short)
		} else {
			failure.follow(short)
		}
		if previous {
			continue
		}
		if _, reason, has := bytes.Cut(short, []byte(" error: ")); has && reasonFollows {
			unfinalized = slices.Concat([]byte(Unfinalized+": "), reason)
		}
		if source.program == ConfigDaemon && !failed && slices.ContainsFunc(stepMarks, func(mark []byte) bool { return bytes.Contains(short, mark) }) {
			step = append(step[:0], short...)
		}
		reasonFollows = source.program == ConfigDaemon && bytes.Contains(short, []byte(Unfinalized))
		if failed && source.errors && !chatter.Match(short) || slices.ContainsFunc(marks, func(mark []byte) bool { return bytes.Contains(line, mark) }) {
			slot := &ring[count%len(ring)]
			*slot = append((*slot)[:0], short...)
			count++
		}
	}
	keep := func(text []byte) {
		if kept := logLine(source, pod, text); kept.Text != "" && s.logBytes < maxLogBytes {
			s.logBytes += len(kept.Text) + bufferedOverhead
			s.Logs = append(s.Logs, kept)
		}
	}
	s.keepComplaints(cmp.Or(namespace, source.namespace), pod, node, &end)
	keep(unfinalized)
	keep(step)
	for i := max(0, count-len(ring)); i < count; i++ {
		keep(ring[i%len(ring)])
	}
	if last := failure.line(source, pod); last.Text != "" && !last.Time.Before(s.LastErrors[pod].Time) && s.logBytes < maxLogBytes {
		s.logBytes += len(last.Text) + bufferedOverhead
		s.LastErrors[pod] = last
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
