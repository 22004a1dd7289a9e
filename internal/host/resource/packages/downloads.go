package packages

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/pkgmgr"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/pkgversion"
)

// keptTransactions is how many keep their files, and so how far a rollback reaches with no repository.
const keptTransactions = 3

// folder holds the packages' files, each holder's solution, and the log of the latest installation.
func folder(s *store.Store) string { return path.Join(s.Dir, "packages") }

func isFile(fsys disk.FS, name string) bool {
	info, _ := disk.Stat(fsys, name)
	return info.Type == disk.File
}

func removeCache(fsys disk.FS) error {
	resolved, err := disk.NewResolver(fsys).Follow(pkgmgr.CacheFolder)
	if err != nil {
		return err
	}
	return disk.RemoveAll(fsys, resolved)
}

// solution is a request, solved before the drain. It holds for as long as its Key does.
type solution struct {
	Key      string        `json:"key"`
	Steps    []pkgmgr.Step `json:"steps"`
	Warnings []string      `json:"warnings,omitempty"`
	// Files is those of both ways, which must still be there.
	Files []string `json:"files,omitempty"`
	// Room is the bytes that the installation needs, by folder.
	Room map[string]int64 `json:"room,omitempty"`
}

// key covers what the plan leads to, what is asked for, and what is installed.
func (j *job) key() string {
	var text bytes.Buffer
	fmt.Fprintln(&text, j.p.For, j.request, j.optional, string(j.p.Layout.Manifest.Resources[records.Name]))
	for _, p := range j.have {
		fmt.Fprintln(&text, p.Name, p.Build, p.Held, p.Broken)
	}
	return disk.Sum(text.Bytes())
}

const solutionPrefix = "solution-"

func solutionFiles(root, dir string) []string {
	names, _ := os.ReadDir(filepath.Join(root, dir)) // Where there is no folder there are none.
	var files []string
	for _, name := range names {
		if strings.HasPrefix(name.Name(), solutionPrefix) {
			files = append(files, filepath.Join(root, dir, name.Name()))
		}
	}
	return files
}

// readSolution gives the zero value for one that is damaged, which is then solved again.
func readSolution(file string) (s solution) {
	if text, err := os.ReadFile(file); err != nil || json.Unmarshal(text, &s) != nil {
		return solution{}
	}
	return s
}

// prepared finds the solution that Prepare has left.
func (j *job) prepared() *solution {
	key := j.key()
	if j.p.ScratchDir != "" {
		if s := readSolution(filepath.Join(j.p.ScratchDir, solutionPrefix)); s.Key == key {
			return &s
		}
	}
	for _, file := range solutionFiles(j.p.Root, folder(j.p.Store)) {
		s := readSolution(file)
		if s.Key == key && !slices.ContainsFunc(s.Files, func(name string) bool { return !isFile(j.p.FS, name) }) {
			return &s
		}
	}
	return nil
}

func (j *job) store(s *solution) error {
	file := filepath.Join(j.p.Root, folder(j.p.Store), solutionPrefix+string(j.holder))
	if j.p.DryRun {
		file = filepath.Join(j.p.ScratchDir, solutionPrefix)
	}
	text, _ := json.Marshal(s) // It is plain values.
	return os.WriteFile(file, text, 0o600)
}

// gather gets the files of the way forward and of the way back, unless the plan is only shown.
func (j *job) gather(ctx context.Context, w *pkgmgr.Workspace, s *solution) error {
	var download, old []pkgmgr.Wish
	var size int64
	for _, step := range s.Steps {
		if !step.Removes() && !j.kept(step.Name, step.To) {
			download, size = append(download, pkgmgr.Wish{Name: step.Name, Build: step.To}), size+step.Download
		}
		if !step.Adds() && !j.kept(step.Name, step.From) {
			was, _ := j.have.Find(step.Name, step.From)
			old, size = append(old, pkgmgr.Wish{Name: step.Name, Build: step.From}), size+was.Size/2
		}
	}
	// A removal needs no repository, but the vendor's signed RPM is a better way back than a rebuilt one.
	if len(old) > 0 && j.m.Format() == pkgversion.RPM {
		if err := w.Refresh(ctx); err != nil {
			s.Warnings = append(s.Warnings, err.Error())
		}
	}
	obtainable, err := w.Obtainable(ctx, old)
	if err != nil {
		return err
	}
	var rebuild []pkgmgr.Package
	for i, wish := range old {
		if obtainable[i] {
			download = append(download, wish)
		} else {
			was, _ := j.have.Find(wish.Name, wish.Build)
			rebuild = append(rebuild, was)
		}
	}
	s.Room = j.room(s.Steps)
	both := maps.Clone(s.Room)
	both[j.p.Store.Dir] += size
	if j.checkRoom(both); len(j.refusals.Problems) == 0 {
		j.checkRoom(map[string]int64{pkgmgr.CacheFolder: size}) // The downloads pass through there.
	}
	if j.p.DryRun || len(j.refusals.Problems) > 0 {
		return nil
	}
	err = j.fetch(ctx, w, download, rebuild, size)
	for _, step := range s.Steps {
		if !step.Removes() {
			s.Files = append(s.Files, j.file(step.Name, step.To))
		}
		if j.kept(step.Name, step.From) {
			s.Files = append(s.Files, j.file(step.Name, step.From))
		}
	}
	return err
}

func (j *job) fetch(ctx context.Context, w *pkgmgr.Workspace, download []pkgmgr.Wish, rebuild []pkgmgr.Package, size int64) error {
	dir := folder(j.p.Store)
	if err := j.p.Store.Create(); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(j.p.Root, dir), 0o700); err != nil {
		return err
	}
	if len(download) > 0 {
		j.report(fmt.Sprintf("the download of %d packages (about %s)", len(download), sizeOf(size)))
	}
	if err := w.Download(ctx, download, dir); err != nil {
		return err
	}
	written := []string{dir, j.p.Store.Dir}
	for _, wish := range download {
		written = append(written, j.file(wish.Name, wish.Build))
	}
	for _, p := range rebuild {
		if err := errors.Join(ctx.Err(), j.m.Rebuild(ctx, p, dir)); err != nil {
			return fmt.Errorf("rebuilding %s %s from its installed files, for the way back: %w", p.Name, p.Version, err)
		}
		written = append(written, j.file(p.Name, p.Build))
	}
	return j.p.FS.Sync(written)
}

// room is what installing needs. A package is on the disk twice while it is replaced, and a kernel gets an initial RAM disk.
func (j *job) room(steps []pkgmgr.Step) map[string]int64 {
	var growth, largest int64
	room := map[string]int64{}
	for _, s := range steps {
		was, _ := j.have.Find(s.Name, s.From)
		growth, largest = growth+max(0, s.Size-was.Size), max(largest, min(s.Size, was.Size))
		if isKernelImage(s.Name) && !s.Removes() {
			room["/boot"] += sizeOfAKernel(j.p.FS, j.p.Root)
		}
	}
	room["/usr"] = growth + largest
	return room
}

// checkRoom adds up the folders of each filesystem.
func (j *job) checkRoom(room map[string]int64) {
	const spare = 16 << 20
	needs, spaces, names := map[uint64]int64{}, map[uint64]disk.Space{}, map[uint64]string{}
	for _, dir := range slices.Sorted(maps.Keys(room)) {
		resolved, err := disk.NewResolver(j.p.FS).Follow(dir)
		space, spaceErr := j.p.FS.Space(resolved)
		for err == nil && disk.IsAbsent(spaceErr) && resolved != "/" {
			resolved = path.Dir(resolved)
			space, spaceErr = j.p.FS.Space(resolved)
		}
		if err != nil || spaceErr != nil {
			continue
		}
		if space.ReadOnly {
			j.refusals.Refuse("packages", "", "%s is on a read-only filesystem, so no package can be changed; remount it, or keep the packages from this host with spec.when", dir)
		}
		if _, known := names[space.Device]; !known {
			spaces[space.Device], names[space.Device] = space, dir
		}
		needs[space.Device] += room[dir]
	}
	for _, device := range slices.Sorted(maps.Keys(needs)) {
		if need, free := needs[device]+spare, int64(spaces[device].Bytes); need > free {
			j.refusals.Refuse("packages", "", "they need %s on the filesystem of %s, which has %s free; make room", sizeOf(need), names[device], sizeOf(free))
		}
	}
}

func sizeOf(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// trim removes the files that no way back, and no prepared update, needs.
func trim(root, dir string, m *pkgmgr.Manager, r record) error {
	lists := [][]pkgmgr.Step{r.Back}
	for i, t := range r.Log {
		if i >= len(r.Log)-keptTransactions || t.Brought != nil {
			lists = append(lists, t.Steps)
		}
	}
	if r.Open != nil {
		lists = append(lists, r.Open.Steps)
	}
	for _, file := range solutionFiles(root, dir) {
		lists = append(lists, readSolution(file).Steps)
	}
	needed := map[string]bool{}
	for _, s := range slices.Concat(lists...) {
		needed[m.FileName(s.Name, s.From)], needed[m.FileName(s.Name, s.To)] = true, true
	}
	files, err := os.ReadDir(filepath.Join(root, dir))
	for _, file := range files {
		if name := file.Name(); !needed[name] && slices.Contains([]string{".deb", ".rpm", ".partial"}, path.Ext(name)) {
			err = errors.Join(err, os.Remove(filepath.Join(root, dir, name)))
		}
	}
	return err
}
