package proc

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Services is the host's running services, and the files that their processes run. Pods are not among them.
type Services struct {
	// Own is the service that this process runs in, if it does.
	Own   string
	units map[string]bool
	// users has, by path, the services that have it mapped or were started with it.
	users map[string]map[string]bool
}

// ofProcess reads one of a process's files. A process may end at any time, and then reads as empty.
func (f *FS) ofProcess(process, name string) string {
	text, _ := os.ReadFile(f.path(process + "/" + name))
	return string(text)
}

// inServices yields each process that belongs to a service, and that service.
func (f *FS) inServices(yield func(process, unit string) bool) {
	entries, _ := os.ReadDir(f.path(""))
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		if unit := serviceOf(systemdCgroup(f.ofProcess(entry.Name(), "cgroup"))); unit != "" && !yield(entry.Name(), unit) {
			return
		}
	}
}

// mapped takes the file from a line of a process's maps, and says whether it is code that has since been replaced on disk.
func mapped(line string) (file string, outdated bool) {
	at := strings.IndexByte(line, '/')
	if at < 0 {
		return "", false
	}
	file, deleted := strings.CutSuffix(withoutUsr(line[at:]), " (deleted)")
	return file, deleted && strings.Contains(line[:at], " r-xp ") && programFolder.MatchString(file)
}

// Services reads them.
func (f *FS) Services() Services {
	s := Services{Own: serviceOf(systemdCgroup(f.ofProcess("self", "cgroup"))), units: map[string]bool{}, users: map[string]map[string]bool{}}
	for process, unit := range f.inServices {
		s.units[unit] = true
		// An interpreter has its script as one of its first arguments.
		args := strings.SplitN(f.ofProcess(process, "cmdline"), "\x00", 4)
		for _, line := range append(strings.Split(f.ofProcess(process, "maps"), "\n"), args[:min(len(args), 3)]...) {
			if file, _ := mapped(line); file != "" {
				if s.users[file] == nil {
					s.users[file] = map[string]bool{}
				}
				s.users[file][unit] = true
			}
		}
	}
	return s
}

// lasting leaves out logins, since they end by themselves.
var lasting = regexp.MustCompile(`^(dbus|systemd-logind\.|auditd\.|network(ing)?\.|ifup@)`)

// LastsTheBoot reports whether only a reboot restarts a service safely.
func LastsTheBoot(unit string) bool { return lasting.MatchString(unit) }

// OutdatedUntilBoot names the services that last the boot, and run code which an upgrade has replaced. It reads the maps of no others.
func (f *FS) OutdatedUntilBoot() (units []string) {
	for process, unit := range f.inServices {
		if LastsTheBoot(unit) && slices.ContainsFunc(strings.Split(f.ofProcess(process, "maps"), "\n"), func(line string) bool {
			_, outdated := mapped(line)
			return outdated
		}) {
			units = append(units, unit)
		}
	}
	slices.Sort(units)
	return slices.Compact(units)
}

// programFolder leaves out code that a process has made for itself, as in a memfd.
var programFolder = regexp.MustCompile(`^/(s?bin|lib(64|exec)?)/`)

// withoutUsr gives one name to a file that a merged /usr gives two.
func withoutUsr(file string) string { return strings.TrimPrefix(file, "/usr") }

// Has reports whether a service has a process.
func (s Services) Has(unit string) bool { return s.units[unit] }

// None reports whether nothing is known, as where the host is only a folder.
func (s Services) None() bool { return len(s.units) == 0 }

// Using lists the services that run any of some files, in no order and perhaps several times. Folders and /etc do not count.
func (s Services) Using(files []string) (units []string) {
	folders := map[string]bool{}
	for _, file := range files {
		folders[file[:strings.LastIndexByte(file, '/')+1]] = true
	}
	for _, file := range files {
		if folders[file+"/"] || strings.HasPrefix(file, "/etc/") {
			continue
		}
		for unit := range s.users[withoutUsr(file)] {
			units = append(units, unit)
		}
	}
	return units
}
