package disk

import "golang.org/x/sys/unix"

const searchOnly = unix.O_RDONLY

func openNoLinks(name string, flags int) (int, error) { return openByWalking(name, flags) }

func syncFilesystem(int) error { return unix.Sync() }

func device(stat *unix.Stat_t) uint64 { return uint64(stat.Dev) }

func permissions(stat *unix.Stat_t) uint32 { return uint32(stat.Mode) & 0o7777 }

func (osFS) BeingWritten(string) bool { return false }
