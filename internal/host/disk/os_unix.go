//go:build linux || darwin

package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// osFS is a folder of the real filesystem.
type osFS struct{ root string }

// At is the filesystem beneath root, which need not exist yet.
func At(root string) (FS, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	for dir, rest := root, ""; ; dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest) {
		resolved, err := filepath.EvalSymlinks(dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("the root %s: %w", root, err)
		}
		if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("the root %s is not a directory", root)
		}
		return osFS{filepath.Join(resolved, rest)}, nil
	}
}

func (o osFS) Privileged() bool { return os.Geteuid() == 0 }

func (o osFS) outside(name string) string { return path.Join(o.root, path.Clean("/"+name)) }

func failed(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// retry is for network and FUSE filesystems, whose calls the runtime's own signals can interrupt.
func retry[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}

func (o osFS) open(name string, flags int) (int, error) {
	return retry(func() (int, error) { return openNoLinks(o.outside(name), flags|unix.O_CLOEXEC) })
}

// openByWalking opens a path one component at a time, following no link.
func openByWalking(name string, flags int) (int, error) {
	if name == "/" {
		return unix.Open(name, flags, 0)
	}
	dir, err := openByWalking(path.Dir(name), searchOnly|unix.O_DIRECTORY|unix.O_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	return unix.Openat(dir, path.Base(name), flags|unix.O_NOFOLLOW, createMode)
}

// createMode keeps a new file private until it has its owner and its real mode.
const createMode = 0o600

// in runs a call on a path's last component, within its directory.
func (o osFS) in(op, name string, call func(dir int, base string) error) error {
	parent, base := path.Dir(name), path.Base(name)
	if name == "/" {
		base = "."
	}
	dir, err := o.open(parent, searchOnly|unix.O_DIRECTORY)
	if err != nil {
		return failed(op, name, err)
	}
	defer unix.Close(dir)
	_, err = retry(func() (int, error) { return 0, call(dir, base) })
	return failed(op, name, err)
}

func (o osFS) Lstat(name string) (info Info, err error) {
	err = o.in("lstat", name, func(dir int, base string) error {
		var stat unix.Stat_t
		if err := unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		info = Info{Device: device(&stat), Inode: stat.Ino, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()}
		info.Node = Node{Type: Special, Mode: permissions(&stat), UID: int(stat.Uid), GID: int(stat.Gid)}
		switch stat.Mode & unix.S_IFMT {
		case unix.S_IFREG:
			info.Type, info.Size = File, stat.Size
		case unix.S_IFDIR:
			info.Type = Directory
		case unix.S_IFLNK:
			target := make([]byte, unix.PathMax)
			n, err := unix.Readlinkat(dir, base, target)
			info.Type, info.Mode, info.Target = Symlink, 0, string(target[:max(n, 0)])
			return err
		}
		return nil
	})
	return info, err
}

// descriptor is an open file, without the runtime poller's calls that os.File adds to each.
type descriptor struct {
	fd   int
	name string
}

func (d descriptor) Close() error { return failed("close", d.name, unix.Close(d.fd)) }

func (d descriptor) Read(buffer []byte) (int, error) {
	n, err := retry(func() (int, error) { return unix.Read(d.fd, buffer) })
	if err == nil && n == 0 && len(buffer) > 0 {
		return 0, io.EOF
	}
	return max(n, 0), failed("read", d.name, err)
}

func (d descriptor) Write(data []byte) (written int, err error) {
	for written < len(data) {
		n, err := retry(func() (int, error) { return unix.Write(d.fd, data[written:]) })
		if err != nil {
			return written, failed("write", d.name, err)
		}
		written += n
	}
	return written, nil
}

func (d descriptor) setAttributes(node Node) error {
	// The owner comes first, because changing it clears capabilities and the set-ID bits.
	if node.UID != AnyID || node.GID != AnyID {
		if err := unix.Fchown(d.fd, node.UID, node.GID); !forgivable(err) {
			return failed("chown", d.name, err)
		}
	}
	if err := d.setXattrs(node.Extended, node.Type == Directory); err != nil {
		return err
	}
	return failed("chmod", d.name, unix.Fchmod(d.fd, node.Mode))
}

// forgivable lets an ordinary user put back a file that had someone else's group or owner.
func forgivable(chown error) bool {
	return chown == nil || errors.Is(chown, unix.EPERM) && os.Geteuid() != 0
}

func (o osFS) Open(name string) (io.ReadCloser, error) {
	file, err := o.openFile(name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (o osFS) openFile(name string) (descriptor, error) {
	// Without O_NONBLOCK, a pipe swapped in for the file would hang the process.
	fd, err := o.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return descriptor{}, failed("open", name, err)
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errors.New("not a regular file")
	}
	if err != nil {
		_ = unix.Close(fd)
		return descriptor{}, failed("open", name, err)
	}
	return descriptor{fd, name}, nil
}

func (o osFS) ReadDir(name string) ([]string, error) {
	fd, err := o.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, failed("open", name, err)
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	slices.SortFunc(names, strings.Compare)
	return names, err
}

func (o osFS) Make(name string, node Node, contents io.Reader) error {
	if err := o.create(name, node, contents); err != nil {
		return err
	}
	return o.setModified(name, node.Extended.Modified)
}

func (o osFS) create(name string, node Node, contents io.Reader) error {
	switch {
	case name == "/":
		return os.MkdirAll(o.root, fs.FileMode(node.Mode))
	case node.Type == Directory:
		if err := o.in("mkdir", name, func(dir int, base string) error { return unix.Mkdirat(dir, base, 0o700) }); err != nil {
			return err
		}
		return o.SetAttributes(name, node)
	case node.Type == Symlink:
		return o.in("symlink", name, func(dir int, base string) error {
			if err := unix.Symlinkat(node.Target, dir, base); err != nil {
				return err
			}
			if err := unix.Fchownat(dir, base, node.UID, node.GID, unix.AT_SYMLINK_NOFOLLOW); !forgivable(err) {
				return err
			}
			return nil
		})
	}
	fd, err := o.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return failed("create", name, err)
	}
	file := descriptor{fd, name}
	if _, err = copyAll(file, contents); err == nil {
		err = file.setAttributes(node)
	}
	return errors.Join(err, file.Close())
}

func (o osFS) SetAttributes(name string, node Node) error {
	if node.Type == File {
		file, err := o.openFile(name)
		if err != nil {
			return err
		}
		return errors.Join(file.setAttributes(node), file.Close())
	}
	fd, err := o.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return failed("open", name, err)
	}
	defer unix.Close(fd)
	return descriptor{fd, name}.setAttributes(node)
}

func (o osFS) between(op, from, to string, call func(fromDir int, fromBase string, toDir int, toBase string) error) error {
	return o.in(op, to, func(toDir int, toBase string) error {
		fromDir, err := o.open(path.Dir(from), searchOnly|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer unix.Close(fromDir)
		return call(fromDir, path.Base(from), toDir, toBase)
	})
}

func (o osFS) Rename(from, to string) error { return o.between("rename", from, to, unix.Renameat) }

func (o osFS) Link(from, to string) error {
	return o.between("link", from, to, func(fromDir int, fromBase string, toDir int, toBase string) error {
		return unix.Linkat(fromDir, fromBase, toDir, toBase, 0)
	})
}

func (o osFS) Remove(name string) error {
	return o.in("remove", name, func(dir int, base string) error {
		err := unix.Unlinkat(dir, base, 0)
		if !errors.Is(err, unix.EISDIR) && !errors.Is(err, unix.EPERM) {
			return err
		}
		if dirErr := unix.Unlinkat(dir, base, unix.AT_REMOVEDIR); !errors.Is(dirErr, unix.ENOTDIR) {
			return dirErr
		}
		return err
	})
}

func (o osFS) Space(name string) (Space, error) {
	fd, err := o.open(name, searchOnly|unix.O_DIRECTORY)
	if err != nil {
		return Space{}, failed("open", name, err)
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	var volume unix.Statfs_t
	if err := errors.Join(unix.Fstat(fd, &stat), unix.Fstatfs(fd, &volume)); err != nil {
		return Space{}, failed("statfs", name, err)
	}
	const readOnly, unlimited = 1, ^uint64(0)
	space := Space{Device: device(&stat), Bytes: volume.Bavail * uint64(volume.Bsize), Inodes: volume.Ffree, ReadOnly: volume.Flags&readOnly != 0}
	// Filesystems without a fixed table of inodes, or without a size, report totals of zero.
	if volume.Files == 0 {
		space.Inodes = unlimited
	}
	if volume.Blocks == 0 {
		space.Bytes = unlimited
	}
	return space, nil
}

func (o osFS) TryLock(name string, kind LockKind) (func(), error) {
	flags := unix.O_RDONLY
	if kind == Record {
		flags = unix.O_WRONLY
	}
	fd, err := o.open(name, flags|unix.O_CREAT)
	if err != nil {
		return nil, failed("open", name, err)
	}
	if kind == Record {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	} else {
		err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	}
	if err == nil {
		return func() { _ = unix.Close(fd) }, nil
	}
	_ = unix.Close(fd)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EACCES) {
		err = ErrLocked
	}
	return nil, failed("lock", name, err)
}
