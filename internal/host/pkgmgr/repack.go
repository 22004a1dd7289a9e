package pkgmgr

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/packagedb"
)

// rebuild makes a .deb from an installed package's files and dpkg's record of it.
//
// It leaves out the configuration files that have been edited. With them, dpkg would take the edit for the package's own
// contents, and overwrite it at the next upgrade. Without them it keeps each as it is.
func (a apt) rebuild(_ context.Context, p Package, file string) error {
	var record paragraph
	err := a.scan(dpkgStatus, func(found paragraph) {
		if found.field("Package") == p.Name && found.field("Architecture") == p.Arch {
			record = slices.Clone(found)
		}
	})
	paths, listErr := a.lines(a.infoFile(p.Name, p.Build, ".list"))
	moved, divertErr := a.diversions(p.Name)
	if err := errors.Join(err, listErr, divertErr); err != nil {
		return err
	}
	control, digests := splitRecord(record)
	var conffiles []string
	paths = slices.DeleteFunc(paths, func(name string) bool {
		digest, isConffile := digests[name]
		if isConffile && (packagedb.File{Digest: digest}).Is(a.FS, a.resolve(moved(name))) {
			conffiles = append(conffiles, name+"\n")
			return false
		}
		return isConffile
	})
	controlTar, err := a.controlArchive(p, control, strings.Join(conffiles, ""))
	if err != nil {
		return err
	}
	data, err := os.CreateTemp(filepath.Dir(file), "*.partial")
	if err != nil {
		return err
	}
	defer os.Remove(data.Name())
	defer data.Close()
	if err := a.dataArchive(data, paths, moved); err != nil {
		return err
	}
	size, err := data.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return writeWhole(file, 0o600, func(w io.Writer) error {
		_, err := io.WriteString(w, "!<arch>\n")
		return errors.Join(err,
			writeMember(w, "debian-binary", 4, strings.NewReader("2.0\n")),
			writeMember(w, "control.tar", int64(len(controlTar)), bytes.NewReader(controlTar)),
			writeMember(w, "data.tar.gz", size, io.NewSectionReader(data, 0, size)))
	})
}

// writeMember adds a file to an ar archive, as deb(5) has it.
func writeMember(w io.Writer, name string, size int64, contents io.Reader) error {
	_, err := fmt.Fprintf(w, "%-16s%-12d%-6d%-6d%-8o%-10d`\n", name, 0, 0, 0, 0o644, size)
	if err == nil {
		_, err = io.Copy(w, io.MultiReader(contents, strings.NewReader("\n"[:size%2])))
	}
	return err
}

// splitRecord parts a status record into the package's control file, and the digest of each conffile. An obsolete one has none.
func splitRecord(record paragraph) (control string, digests map[string]string) {
	digests = map[string]string{}
	field := ""
	for _, line := range record {
		if !strings.HasPrefix(line, " ") {
			field, _, _ = strings.Cut(line, ":")
		} else if field == "Conffiles" {
			entry, obsolete := strings.CutSuffix(strings.TrimSuffix(line[1:], " remove-on-upgrade"), " obsolete")
			if at := strings.LastIndexByte(entry, ' '); at > 0 && obsolete {
				digests[entry[:at]] = ""
			} else if at > 0 {
				digests[entry[:at]] = entry[at+1:]
			}
		}
		if !slices.Contains([]string{"Status", "Conffiles", "Config-Version", "Triggers-Pending", "Triggers-Awaited"}, field) {
			control += line + "\n"
		}
	}
	return control, digests
}

// diversions gives where a package's file really is. Another package, or the administrator, may have had it moved aside.
func (a apt) diversions(name string) (func(string) string, error) {
	lines, err := a.lines("/var/lib/dpkg/diversions")
	moved := map[string]string{}
	for entry := range slices.Chunk(lines, 3) {
		if len(entry) == 3 && entry[2] != name {
			moved[entry[0]] = entry[1]
		}
	}
	return func(file string) string {
		if to := moved[file]; to != "" {
			return to
		}
		return file
	}, err
}

func (a apt) controlArchive(p Package, control, conffiles string) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	var failure error
	add := func(name string, mode int64, text []byte) {
		if len(text) > 0 {
			err := w.WriteHeader(&tar.Header{Name: "./" + name, Mode: mode, Size: int64(len(text)), Format: tar.FormatGNU})
			_, writeErr := w.Write(text)
			failure = errors.Join(failure, err, writeErr)
		}
	}
	add("control", 0o644, []byte(control))
	add("conffiles", 0o644, []byte(conffiles))
	prefix := path.Base(a.infoFile(p.Name, p.Build, "."))
	names, err := a.FS.ReadDir(a.resolve(dpkgInfo))
	for _, name := range names {
		// The files of python3.11 start as those of python3 do.
		if kind, own := strings.CutPrefix(name, prefix); own && !strings.Contains(kind, ".") && kind != "list" && kind != "conffiles" {
			file := path.Join(a.resolve(dpkgInfo), name)
			info, statErr := a.FS.Lstat(file)
			text, readErr := disk.ReadFile(a.FS, file)
			failure = errors.Join(failure, statErr, readErr)
			add(kind, int64(info.Mode), text)
		}
	}
	err = errors.Join(err, failure, w.Close())
	return archive.Bytes(), err
}

func (a apt) dataArchive(to io.Writer, paths []string, moved func(string) string) error {
	folders := map[string]bool{}
	for _, name := range paths {
		folders[path.Dir(name)] = true
	}
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // The level is a valid one.
	w, resolver := tar.NewWriter(zipped), disk.NewResolver(a.FS)
	var links []*tar.Header
	for _, name := range paths {
		// Where the package has a folder, the host may have a link to one, as for /lib.
		resolve := resolver.Resolve
		if folders[name] {
			resolve = resolver.Follow
		}
		resolved, err := resolve(moved(name))
		at := filepath.Join(a.Root, resolved)
		info, statErr := os.Lstat(at)
		if err != nil || disk.IsAbsent(statErr) || name == "/." {
			continue // Images often leave out the manuals.
		} else if statErr != nil {
			return statErr
		}
		target, _ := os.Readlink(at) // It is empty for anything but a link.
		header, err := tar.FileInfoHeader(unnamedOwner{info}, target)
		if err != nil {
			return err
		}
		if header.Name, header.Format = "."+name, tar.FormatGNU; target != "" {
			links = append(links, header) // dpkg wants them last.
		} else if err := writeEntry(w, header, at); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, header := range links {
		if err := w.WriteHeader(header); err != nil {
			return err
		}
	}
	return errors.Join(w.Close(), zipped.Close())
}

// unnamedOwner has an archive go by IDs, since the names of this process's root need not be the host's.
type unnamedOwner struct{ fs.FileInfo }

func (unnamedOwner) Uname() (string, error) { return "", nil }

func (unnamedOwner) Gname() (string, error) { return "", nil }

func writeEntry(w *tar.Writer, header *tar.Header, at string) error {
	if err := w.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	file, err := os.Open(at)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
