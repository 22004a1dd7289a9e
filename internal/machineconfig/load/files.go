// Package load reads YAML and JSON manifests as people save them, and remembers where each field came from.
package load

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/machineconfig/diagnostics"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
)

// Limits on input. They are far above real use, and keep a hostile or mistaken file from taking all memory.
const (
	// MaxFileSize bounds one file, and also what its aliases expand to.
	MaxFileSize = 64 << 20
	// MaxInputSize bounds all files together.
	MaxInputSize = 256 << 20
	// MaxValues bounds the lines and entries of one file, and also what its aliases expand to.
	MaxValues = 1_000_000
	// MaxDepth bounds nesting.
	MaxDepth = 100
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Options say how much to read.
type Options struct {
	// Cluster also reads the kinds that only a cluster takes, and keeps the set's Manifests and Wrapped.
	Cluster bool
}

// Read is Options.Read for a host, which has no cluster.
func Read(paths []string, stdin io.Reader) *Set { return Options{}.Read(paths, stdin) }

// Read reads files, folders with all beneath them, and standard input. A folder that has a kustomization is built.
// What goes wrong is in the set's Problems.
func (o Options) Read(paths []string, stdin io.Reader) *Set {
	r := o.walk(paths, stdin)
	overlays := r.overlays()
	r.refuseAlternatives(overlays)
	for _, overlay := range overlays {
		r.addBuilt(r.set, overlay)
	}
	return r.set
}

// ReadEach is Read with a set for each overlay of the input, since those may be for different clusters.
// Every set also has the files that belong to no kustomization.
func (o Options) ReadEach(paths []string, stdin io.Reader) (sets []*Set) {
	r := o.walk(paths, stdin)
	for _, overlay := range r.overlays() {
		set := r.set.clone()
		set.Overlay = overlay.dir
		r.addBuilt(set, overlay)
		sets = append(sets, set)
	}
	if sets == nil {
		return []*Set{r.set}
	}
	return sets
}

func (o Options) walk(paths []string, stdin io.Reader) *reader {
	r := &reader{set: &Set{options: o}, seen: map[string]bool{}, sources: map[string]*source{}}
	for _, path := range paths {
		if path != Stdin {
			r.path(path, true)
		} else if r.first(Stdin) {
			r.stream("stdin", stdin, 0, true)
		}
	}
	return r
}

type reader struct {
	set *Set
	// seen holds resolved paths, so that nothing is read twice and a loop of links ends.
	seen map[string]bool
	size int64
	// kustomizations are those found so far, and sources the files that building them has read, by resolved path.
	kustomizations []*kustomization
	sources        map[string]*source
}

// resolve gives the one name of a path that has several.
func resolve(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
			return resolved
		}
	}
	return path
}

func (r *reader) first(path string) bool {
	path = resolve(path)
	seen := r.seen[path]
	r.seen[path] = true
	return !seen
}

// path reads a file or a folder. One that the user named is read whatever it is called.
func (r *reader) path(path string, named bool) {
	info, err := os.Stat(path)
	extension := strings.ToLower(filepath.Ext(path))
	wanted := named || extension == ".yaml" || extension == ".yml" || extension == ".json" || extension == ".ign"
	switch {
	case err != nil && named && strings.Contains(path, "://"):
		r.set.report(diagnostics.Error, path, 0, "URLs are not fetched; download it, or pipe it to -f -")
	case err != nil && wanted:
		r.fail(path, err)
	case err != nil || r.size > MaxInputSize:
	case info.IsDir():
		if r.first(path) {
			r.folder(path, named, false)
		}
	case named && slices.Contains(kustomizationNames, filepath.Base(path)):
		r.path(filepath.Dir(path), true)
	case !wanted && (extension == ".bu" || extension == ".fcc"):
		r.set.report(diagnostics.Note, path, 0, "skipped: this is a Butane file; run `butane` on it to get a MachineConfig")
	case wanted && (named || info.Mode().IsRegular()) && r.first(path):
		file, err := os.Open(path)
		if err != nil {
			r.fail(path, err)
			return
		}
		defer file.Close()
		r.stream(path, file, info.Size(), named)
	}
}

// folder leaves out hidden entries: version control, editors' copies, and the inner folders of a mounted ConfigMap.
// Beneath a kustomization, only further kustomizations count.
func (r *reader) folder(path string, named, kustomized bool) {
	if file := kustomizationIn(path); file != "" {
		if r.kustomizations, kustomized = append(r.kustomizations, &kustomization{dir: path, file: file, named: named}), true; named {
			return
		}
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		r.fail(path, err)
	}
	for _, entry := range entries {
		switch inner := filepath.Join(path, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case !kustomized:
			r.path(inner, false)
		case entry.IsDir() && r.first(inner):
			r.folder(inner, false, true)
		}
	}
}

// stream reads one file, whose size is 0 if it is not known.
func (r *reader) stream(name string, in io.Reader, size int64, named bool) {
	var (
		parsed parser
		err    error
	)
	if size <= MaxFileSize && r.size+size <= MaxInputSize {
		limited := &io.LimitedReader{R: in, N: MaxFileSize + 1}
		err = parsed.parse(limited, int(size))
		size = MaxFileSize + 1 - limited.N
	}
	switch r.size += min(size, MaxFileSize); {
	case size > MaxFileSize:
		r.set.report(diagnostics.Error, name, 0, "the file is larger than the limit of %d MiB", MaxFileSize>>20)
	case r.size > MaxInputSize:
		r.set.report(diagnostics.Error, name, 0, "the input as a whole is larger than the limit of %d MiB", MaxInputSize>>20)
	case err != nil:
		r.fail(name, err)
	default:
		freeBuffers(size)
		r.set.add(name, &parsed, named)
		freeBuffers(size)
	}
}

// freeBuffers follows each step of reading a large file. The step leaves buffers of several times the file's size,
// and the collector would let the heap double before it freed them.
func freeBuffers(fileSize int64) {
	if fileSize > render.LargeInput {
		runtime.GC()
	}
}

func (r *reader) fail(path string, err error) {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	r.set.report(diagnostics.Error, path, 0, "cannot read it: %v", err)
}
