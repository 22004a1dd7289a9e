package bootloader

import (
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A flag is what gives something one boot: GRUB finds it in an environment block, and clears it there before it boots.
// GRUB writes by raw sectors. Where its own block is on LVM, RAID or Btrfs, the flag gets one on the EFI system partition.

var (
	systemPartitions = []string{"/boot/efi", "/efi"}
	plainUUID        = regexp.MustCompile(`^[0-9A-Fa-f-]+$`)
)

// flag is one that GRUB can clear.
type flag struct {
	name, block string
	// uuid is that of the block's filesystem, unless it is GRUB's own block.
	uuid string
}

func blockOn(partition, name string) string { return path.Join(partition, name+".env") }

// placeFlag reports false where GRUB can write nowhere.
func (g grub) placeFlag(ctx context.Context, name string) (flag, bool) {
	if slices.Contains([]string{"ext2", "xfs", "fat"}, g.plainFilesystem(ctx, path.Dir(grubEnv))) {
		return flag{name: name, block: grubEnv}, true
	}
	for _, partition := range systemPartitions {
		if !g.Exists(partition) || g.plainFilesystem(ctx, partition) != "fat" {
			continue
		}
		uuid, err := g.Run(ctx, "grub-probe", "--target=fs_uuid", g.Path(partition))
		if uuid = strings.TrimSpace(uuid); err == nil && plainUUID.MatchString(uuid) {
			return flag{name, blockOn(partition, name), uuid}, true
		}
	}
	return flag{}, false
}

// plainFilesystem is GRUB's name for that of a folder. It is empty for one on LVM, RAID or the like.
func (g grub) plainFilesystem(ctx context.Context, dir string) string {
	layers, err := g.Run(ctx, "grub-probe", "--target=abstraction", g.Path(dir))
	if err != nil || strings.TrimSpace(layers) != "" {
		return ""
	}
	filesystem, err := g.Run(ctx, "grub-probe", "--target=fs", g.Path(dir))
	if err != nil {
		return ""
	}
	return strings.TrimSpace(filesystem)
}

// ifRaised opens an "if" in GRUB's language, whose first branch is taken once.
func (f flag) ifRaised() string {
	if f.uuid == "" {
		return fmt.Sprintf("if [ \"${%[1]s}\" ]; then\n  set %[1]s=\n  save_env %[1]s\n", f.name)
	}
	return fmt.Sprintf(`insmod part_gpt
insmod part_msdos
insmod fat
search --no-floppy --fs-uuid --set=nodetend_esp %[2]s
if [ -s %[3]s ]; then
  load_env -f %[3]s %[1]s
fi
if [ "${%[1]s}" ]; then
  set %[1]s=
  save_env -f %[3]s %[1]s
`, f.name, f.uuid, `"(${nodetend_esp})/`+path.Base(f.block)+`"`)
}

func (g grub) raise(ctx context.Context, f flag) error {
	return g.editEnv(ctx, f.block, "set", f.name+"=1")
}

func (g grub) blockHas(block, text string) bool {
	env, _ := os.ReadFile(g.Path(block)) // One that is not there has no flag.
	return strings.Contains(string(env), "\n"+text)
}

func (g grub) isRaised(name string) bool {
	return g.blockHas(grubEnv, name+"=1") ||
		slices.ContainsFunc(systemPartitions, func(partition string) bool { return g.blockHas(blockOn(partition, name), name+"=1") })
}

// dropFlag leaves no trace of one, wherever it is.
func (g grub) dropFlag(ctx context.Context, name string) error {
	for _, partition := range systemPartitions {
		if block := blockOn(partition, name); g.Exists(block) {
			if _, err := g.Remove(block); err != nil {
				return err
			}
		}
	}
	if !g.blockHas(grubEnv, name+"=") {
		return nil
	}
	return g.editEnv(ctx, grubEnv, "unset", name)
}

func (g grub) editEnv(ctx context.Context, block, verb, operand string) error {
	if _, err := g.Run(ctx, "grub-editenv", g.Path(block), verb, operand); err != nil {
		return err
	}
	return g.Flush(block)
}
