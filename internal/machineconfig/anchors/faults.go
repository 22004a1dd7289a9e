package anchors

import (
	"crypto/x509"
	"path"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

// Fault is a file whose authority would not be trusted, as far as its config alone tells. A host refuses it, unless its bundle has it already.
type Fault struct {
	Path, Origin, Why string
	// Certain is unset where that depends on contents that are not known, or on the kind of host.
	Certain bool
}

// Misnamed lists the files that no distribution reads from their folder. indirect has the paths whose contents may be stand-ins.
func Misnamed(config *desired.Config, indirect map[string]string) (faults []Fault) {
	onRedHat := redHat.PassesOver(config, indirect) // It reads all of its own folder.
	for _, fault := range debian.PassesOver(config, indirect) {
		if hostpath.Within(fault.Path, debian.folder) {
			fault.Certain = fault.Certain && slices.ContainsFunc(onRedHat, func(f Fault) bool { return f.Path == fault.Path && f.Certain })
			faults = append(faults, fault)
		}
	}
	return faults
}

// PassesOver lists the files, in any store's folder, with an authority that is in none of the files which this store reads.
func (s Store) PassesOver(config *desired.Config, indirect map[string]string) (faults []Fault) {
	var (
		trusted  = map[string]bool{}
		unread   []desired.File
		complete = true
	)
	for _, file := range config.Files {
		if !s.reaches(file.Path, config.Links) {
			if hostpath.IsAnchor(file.Path) {
				unread = append(unread, file)
			}
			continue
		}
		found, der := certificates(file)
		if der && !s.ReadsDER {
			unread = append(unread, file)
			continue
		}
		for _, certificate := range found {
			trusted[certificate] = true
		}
		complete = complete && (len(found) > 0 || indirect[file.Path] == "")
	}
	for _, file := range unread {
		switch found, der := certificates(file); {
		case len(found) == 0 && indirect[file.Path] != "":
			faults = append(faults, Fault{file.Path, file.Origin, "a CA in it would not be trusted, " + s.cure(file.Path, false), false})
		case slices.ContainsFunc(found, func(c string) bool { return !trusted[c] && SignsServers(c) }):
			faults = append(faults, Fault{file.Path, file.Origin, "its CA would not be trusted, " + s.cure(file.Path, der), complete})
		}
	}
	return faults
}

// reaches reports whether the store reads a file, by its own name or by that of a link.
func (s Store) reaches(name string, links []desired.Link) bool {
	return s.Reads(name) || slices.ContainsFunc(links, func(link desired.Link) bool {
		return s.Reads(link.Path) && (link.Target == name || path.Join(path.Dir(link.Path), link.Target) == name)
	})
}

func (s Store) cure(name string, der bool) string {
	var steps []string
	if der && !s.ReadsDER {
		steps = append(steps, "convert it with `openssl x509 -inform der`")
	}
	switch base := path.Base(name); {
	case !hostpath.Within(name, s.folder):
		steps = append(steps, "put it there")
	case !s.Reads(name):
		steps = append(steps, "name it "+strings.TrimSuffix(base, path.Ext(base))+s.suffix)
	}
	return "since " + s.Rule() + "; " + strings.Join(steps, ", and ")
}

// certificates gives the bytes of each in a file. der means that it is one certificate with no PEM around it.
func certificates(file desired.File) (found []string, der bool) {
	const largest = 16 << 20
	text, _ := file.Contents.Read(largest) // What cannot be read is left to the host.
	appended, _ := file.Append.Read(largest)
	text = slices.Concat(text, appended)
	if _, err := x509.ParseCertificate(text); err == nil {
		return []string{string(text)}, true
	}
	return Certificates(text), false
}
