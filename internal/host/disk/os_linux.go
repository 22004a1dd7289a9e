package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_PATH

func openNoLinks(name string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = createMode
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &how)
	// Kernels before 5.6 lack the call, and older seccomp profiles do not know it.
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return openByWalking(name, flags)
	}
	return fd, err
}

func syncFilesystem(fd int) error { return unix.Syncfs(fd) }

func device(stat *unix.Stat_t) uint64 { return stat.Dev }

func permissions(stat *unix.Stat_t) uint32 { return stat.Mode & 0o7777 }

// BeingWritten asks for a read lease, which the kernel refuses on a file that has a writer. Closing gives it up.
func (o osFS) BeingWritten(name string) bool {
	file, err := o.openFile(name)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = unix.FcntlInt(uintptr(file.fd), unix.F_SETLEASE, unix.F_RDLCK)
	// NFS gives that answer too, for any file that its server has not delegated.
	var volume unix.Statfs_t
	return errors.Is(err, unix.EAGAIN) && unix.Fstatfs(file.fd, &volume) == nil && volume.Type != unix.NFS_SUPER_MAGIC
}
