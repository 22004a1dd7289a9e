//go:build linux || darwin

package disk

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// boundToInode is a signature over the inode's number, which no copy could have. The kernel writes a new one.
const boundToInode = "security.evm"

func (o osFS) Extended(name string) (Extended, error) {
	info, err := o.Lstat(name)
	extended := Extended{Modified: info.Modified}
	if err != nil || info.Type != File && info.Type != Directory {
		return extended, err
	}
	fd, err := o.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return extended, failed("open", name, err)
	}
	defer unix.Close(fd)
	names, err := sized(func(buffer []byte) (int, error) { return unix.Flistxattr(fd, buffer) })
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return extended, failed("listxattr", name, err)
	}
	xattrs := map[string]string{}
	for key := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == 0 }) {
		if xattrs[key], err = sized(func(buffer []byte) (int, error) { return unix.Fgetxattr(fd, key, buffer) }); err != nil {
			return extended, failed("getxattr", name, err)
		}
	}
	delete(xattrs, boundToInode)
	return extended.With(xattrs), nil
}

// sized makes a call once for the size of its answer, and again for the answer.
func sized(call func([]byte) (int, error)) (string, error) {
	size, err := retry(func() (int, error) { return call(nil) })
	if err != nil || size == 0 {
		return "", err
	}
	buffer := make([]byte, size)
	size, err = retry(func() (int, error) { return call(buffer) })
	return string(buffer[:max(size, 0)]), err
}

func (d descriptor) setXattrs(extended Extended, isDirectory bool) error {
	if !extended.Exact {
		return nil
	}
	xattrs := extended.All()
	for key, value := range xattrs {
		if key == accessACL {
			continue
		}
		// A label that the policy no longer knows is refused, and so is much that an ordinary user asks for.
		err := unix.Fsetxattr(d.fd, key, []byte(value), 0)
		if err != nil && key != selinuxLabel && (os.Geteuid() == 0 || !errors.Is(err, os.ErrPermission)) {
			return failed("setxattr", d.name, err)
		}
	}
	// A new node has inherited its directory's default ACL.
	for _, key := range []string{accessACL, defaultACL} {
		if _, wanted := xattrs[key]; wanted || key == defaultACL && !isDirectory {
			continue
		}
		if size, _ := unix.Fgetxattr(d.fd, key, nil); size > 0 {
			if err := unix.Fremovexattr(d.fd, key); err != nil {
				return failed("removexattr", d.name, err)
			}
		}
	}
	// The ACL goes last, because it may take away the owner's right to set the others.
	if acl, wanted := xattrs[accessACL]; wanted {
		return failed("setxattr", d.name, unix.Fsetxattr(d.fd, accessACL, []byte(acl), 0))
	}
	return nil
}

func (o osFS) setModified(name string, modified int64) error {
	if modified == 0 {
		return nil
	}
	at := unix.NsecToTimespec(modified)
	return o.in("utimes", name, func(dir int, base string) error {
		return unix.UtimesNanoAt(dir, base, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
	})
}
