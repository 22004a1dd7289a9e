package rendercmd

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/coreos/ignition/v2/config/v3_5/types"

	"github.com/nodetend/nodetend/internal/machineconfig/hostpath"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
	"github.com/nodetend/nodetend/internal/machineconfig/render"
)

// compressAbove is the size from which a file is worth making unreadable to save room.
const compressAbove = 16 << 10

var (
	unitPath       = regexp.MustCompile(`^/etc/systemd/system/([^/]+\.(?:service|socket|mount|automount|swap|target|path|timer|slice))(?:\.d/([^/]+\.conf))?$`)
	installSection = regexp.MustCompile(`(?m)^\s*\[Install\]`)
)

// gatherer builds an Ignition config from local files.
type gatherer struct {
	config types.Config
	size   int64
}

func (g *gatherer) tree(root string) error {
	found := 0
	// reach holds, for each folder, the permissions that a file in it can be said to give.
	reach := map[string]fs.FileMode{}
	// The separator makes a root that is itself a link count as its folder.
	err := filepath.WalkDir(root+string(filepath.Separator), func(local string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		relative, err := filepath.Rel(root, local)
		if err != nil || slices.Contains([]string{".git", ".gitkeep", ".DS_Store"}, entry.Name()) {
			return err
		}
		target := path.Join("/", filepath.ToSlash(relative))
		if entry.IsDir() {
			info, err := entry.Info()
			if err == nil {
				reach[target] = reachOf(target, accessOf(local, info), cmp.Or(reach[path.Dir(target)], fs.ModePerm))
			}
			return err
		}
		if found++; entry.Type()&fs.ModeSymlink == 0 {
			return g.file(target, local, reach[path.Dir(target)])
		}
		to, err := os.Readlink(local)
		if !utf8.ValidString(target) || !utf8.ValidString(to) {
			return notUTF8(local)
		}
		if match := unitPath.FindStringSubmatch(target); match != nil && match[2] == "" && to == "/dev/null" {
			g.named(match[1]).Mask = new(true)
			return nil
		}
		link := types.Link{Node: types.Node{Path: target, Overwrite: new(true)}, LinkEmbedded1: types.LinkEmbedded1{Target: new(filepath.ToSlash(to))}}
		g.config.Storage.Links = append(g.config.Storage.Links, link)
		return err
	})
	if err == nil && found == 0 {
		return fmt.Errorf("--tree %s: the folder holds no files", root)
	}
	return err
}

func notUTF8(local string) error {
	return fmt.Errorf("%q: a MachineConfig can hold only names and link targets that are UTF-8; rename it", local)
}

func (g *gatherer) unitFile(local string) error {
	target := hostpath.UnitDir + "/" + filepath.Base(local)
	if !unitPath.MatchString(target) {
		return fmt.Errorf("--unit %s: the name must end in the unit's type, such as .service or .timer", local)
	}
	return g.file(target, local, fs.ModePerm)
}

func (g *gatherer) file(target, local string, reach fs.FileMode) error {
	info, err := os.Stat(local)
	if err != nil {
		return err
	}
	switch g.size += info.Size(); {
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", local)
	case info.Size() > ignition.MaxFileSize || g.size > ignition.MaxConfigSize:
		return fmt.Errorf("%s is past the limit of %d MiB for a file, or of %d MiB for all", local, ignition.MaxFileSize>>20, ignition.MaxConfigSize>>20)
	}
	contents, err := os.ReadFile(local)
	if err != nil {
		return err
	}
	if strings.HasSuffix(target, "/") {
		target = path.Join(target, filepath.Base(local))
	}
	if !utf8.ValidString(target) {
		return notUTF8(local)
	}
	mode := modeOf(accessOf(local, info) & reach)
	if match := unitPath.FindStringSubmatch(target); match != nil && utf8.Valid(contents) && len(contents) > 0 {
		if mode&0o044 == 0o044 {
			return g.unit(match[1], match[2], string(contents))
		}
		// A unit's contents are always world-readable, so a private one stays a file.
		if match[2] == "" && isInstallable(match[1], string(contents)) {
			g.named(match[1]).Enabled = new(true)
		}
	}
	file := render.File(target, mode, ignition.DataURL(contents))
	// Git gives every file this mode, so it says nothing. It is the default, under which a host's private file stays private.
	if mode == 0o644 {
		file.Mode = nil
	}
	if len(contents) > compressAbove {
		if packed := gzipped(contents); len(packed) < len(contents) {
			file.Contents = types.Resource{Compression: new("gzip"), Source: new("data:;base64," + base64.StdEncoding.EncodeToString(packed))}
		}
	}
	// Ignition will not replace a file at first boot without this.
	file.Overwrite = new(true)
	g.config.Storage.Files = append(g.config.Storage.Files, file)
	return nil
}

// isInstallable is false for a template, which is enabled through its instances.
func isInstallable(name, text string) bool {
	return installSection.MatchString(text) && !strings.Contains(name, "@.")
}

func gzipped(contents []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(contents) // A buffer takes all.
	_ = writer.Close()
	return packed.Bytes()
}

func (g *gatherer) named(name string) *types.Unit {
	units := &g.config.Systemd.Units
	i := slices.IndexFunc(*units, func(u types.Unit) bool { return u.Name == name })
	if i < 0 {
		i, *units = len(*units), append(*units, types.Unit{Name: name})
	}
	return &(*units)[i]
}

func (g *gatherer) unit(name, dropin, text string) error {
	switch unit := g.named(name); {
	case dropin != "":
		unit.Dropins = append(unit.Dropins, types.Dropin{Name: dropin, Contents: &text})
	case unit.Contents != nil:
		return fmt.Errorf("the unit %s is given twice", name)
	default:
		if unit.Contents = &text; isInstallable(name, text) {
			unit.Enabled = new(true)
		}
	}
	return nil
}
