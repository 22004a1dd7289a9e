// Package anchors foresees, from a config alone, which of its certificate authorities a distribution would pass over.
// A host refuses those, unless its bundle has them already.
package anchors

import (
	"crypto/x509"
	"encoding/pem"
	"path"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
)

// Store is how a family of distributions finds its authorities.
type Store struct {
	program, folder, suffix string
	readsDER                bool
}

var (
	debian = Store{"update-ca-certificates", hostpath.DebianAnchors, ".crt", false}
	redHat = Store{"update-ca-trust", hostpath.RedHatAnchors, "", true}
)

// StoreOf takes a host's ID and ID_LIKE.
func StoreOf(os []string) (store Store, known bool) {
	switch {
	case slices.Contains(os, "debian"):
		return debian, true
	case slices.Contains(os, "rhel"), slices.Contains(os, "fedora"):
		return redHat, true
	}
	return Store{}, false
}

// Fault is a file whose authority would not be trusted.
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
		if der && !s.readsDER {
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
		case slices.ContainsFunc(found, func(c string) bool { return !trusted[c] && signsServers(c) }):
			faults = append(faults, Fault{file.Path, file.Origin, "its CA would not be trusted, " + s.cure(file.Path, der), complete})
		}
	}
	return faults
}

func (s Store) reads(name string) bool {
	return hostpath.Within(name, s.folder) && strings.HasSuffix(name, s.suffix)
}

// reaches reports whether the store reads a file, by its own name or by that of a link.
func (s Store) reaches(name string, links []desired.Link) bool {
	return s.reads(name) || slices.ContainsFunc(links, func(link desired.Link) bool {
		return s.reads(link.Path) && (link.Target == name || path.Join(path.Dir(link.Path), link.Target) == name)
	})
}

func (s Store) cure(name string, der bool) string {
	var steps []string
	if der && !s.readsDER {
		steps = append(steps, "convert it with `openssl x509 -inform der`")
	}
	switch base := path.Base(name); {
	case !hostpath.Within(name, s.folder):
		steps = append(steps, "put it there")
	case !s.reads(name):
		steps = append(steps, "name it "+strings.TrimSuffix(base, path.Ext(base))+s.suffix)
	}
	reads := s.folder + "/*" + s.suffix
	if !s.readsDER {
		reads += " in PEM"
	}
	return "since " + s.program + " reads only " + reads + "; " + strings.Join(steps, ", and ")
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
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			found = append(found, string(block.Bytes))
		}
	}
	return found, false
}

func signsServers(der string) bool {
	c, err := x509.ParseCertificate([]byte(der))
	return err == nil && c.IsCA && (len(c.ExtKeyUsage) == 0 || slices.Contains(c.ExtKeyUsage, x509.ExtKeyUsageServerAuth))
}
