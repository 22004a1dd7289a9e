package pkgmgr

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/packagedb"
)

// The tags of a header, and then one of a signature.
const (
	tagFileSizes         = 1028
	tagFileModes         = 1030
	tagFileDigests       = 1035
	tagFileTargets       = 1036
	tagFileFlags         = 1037
	tagFileDevices       = 1095
	tagFileInodes        = 1096
	tagFolderIndexes     = 1116
	tagBaseNames         = 1117
	tagFolderNames       = 1118
	tagPayloadCompressor = 1125
	tagPayloadLevel      = 1126
	tagLongFileSizes     = 5008
	tagPayloadDigest     = 5092
	tagPayloadAlgorithm  = 5093
	tagPlainDigest       = 5097
	tagHeaderSHA256      = 273
)

const (
	// ghostFlag marks a file that a package owns and does not bring.
	ghostFlag       = 1 << 6
	sha256Algorithm = 8

	typeBits, regularType, symlinkType = 0o170000, 0o100000, 0o120000
)

// rpmFile is one path of a package.
type rpmFile struct {
	name, target, digest string
	mode, size, flags    uint32
	// identity is shared by hard links.
	identity [2]uint32
}

func (h rpmHeader) files() ([]rpmFile, error) {
	if h[tagLongFileSizes].count > 0 {
		return nil, errors.New("it has a file of 4 GiB or more; add a repository that has this version")
	}
	folders, names, targets, digests := h.texts(tagFolderNames), h.texts(tagBaseNames), h.texts(tagFileTargets), h.texts(tagFileDigests)
	in, modes, sizes, flags := h.numbers(tagFolderIndexes), h.numbers(tagFileModes), h.numbers(tagFileSizes), h.numbers(tagFileFlags)
	devices, inodes := h.numbers(tagFileDevices), h.numbers(tagFileInodes)
	if min(len(targets), len(digests), len(in), len(modes), len(sizes), len(flags), len(devices), len(inodes)) < len(names) ||
		slices.ContainsFunc(in, func(i uint32) bool { return uint64(i) >= uint64(len(folders)) }) {
		return nil, errBadHeader
	}
	files := make([]rpmFile, len(names))
	for i, name := range names {
		files[i] = rpmFile{folders[in[i]] + name, targets[i], digests[i], modes[i], sizes[i], flags[i], [2]uint32{devices[i], inodes[i]}}
		// As in rpm, a file with no inode is no hard link.
		if inodes[i] == 0 {
			files[i].identity = [2]uint32{math.MaxUint32, uint32(i)}
		}
	}
	return files, nil
}

// rebuild makes an unsigned RPM from an installed package's files, and the header that the database has of it.
//
// A file that is missing or edited becomes a ghost that keeps its digest. So rpm leaves it as it is, and the next
// upgrade still knows an edit from the package's own contents.
func (d dnf) rebuild(ctx context.Context, p Package, file string) error {
	out, err := d.ask(ctx, d.rpm("--query", "--queryformat", `%{HEADERIMMUTABLE}\n`, nevra(Wish{Name: p.Name, Build: p.Build})))
	if err != nil {
		return fmt.Errorf("rpm: %s", cmp.Or(out.dnfSays(), err.Error()))
	}
	text, _, _ := strings.Cut(out.stdout, "\n")
	blob, _ := hex.DecodeString(text) // Anything else does not parse.
	header, err := parseRPMHeader(blob)
	if err != nil {
		return err
	}
	files, err := header.files()
	if err != nil {
		return err
	}
	resolver, flags := disk.NewResolver(d.FS), make([]uint32, len(files))
	resolve := func(name string) string {
		resolved, _ := resolver.Resolve(name) // Nothing is found at the empty path.
		return resolved
	}
	for i, f := range files {
		if flags[i] = f.flags; f.mode&typeBits == regularType && f.flags&ghostFlag == 0 && !d.hasAsPackaged(resolve(f.name), f) {
			flags[i] |= ghostFlag
		}
		files[i].flags = flags[i]
	}
	if len(files) > 0 {
		header.setNumbers(tagFileFlags, flags...)
	}

	payload, err := os.CreateTemp(filepath.Dir(file), "*.partial")
	if err != nil {
		return err
	}
	defer os.Remove(payload.Name())
	defer payload.Close()
	packed, plain := sha256.New(), sha256.New()
	zipped, _ := gzip.NewWriterLevel(io.MultiWriter(payload, packed), gzip.BestSpeed) // The level is a valid one.
	open := func(name string) (io.ReadCloser, error) { return d.FS.Open(resolve(name)) }
	if err := errors.Join(writeCPIO(io.MultiWriter(zipped, plain), files, open), zipped.Close()); err != nil {
		return err
	}
	header.setText(tagPayloadCompressor, rpmString, "gzip")
	header.setText(tagPayloadLevel, rpmString, "1")
	header.setText(tagPayloadDigest, rpmStrings, hex.EncodeToString(packed.Sum(nil)))
	header.setText(tagPlainDigest, rpmStrings, hex.EncodeToString(plain.Sum(nil)))
	header.setNumbers(tagPayloadAlgorithm, sha256Algorithm)
	return writeWhole(file, 0o600, func(w io.Writer) error {
		_, err := w.Write(rpmPreamble(header))
		_, seekErr := payload.Seek(0, io.SeekStart)
		_, copyErr := io.Copy(w, payload)
		return errors.Join(err, seekErr, copyErr)
	})
}

func (d dnf) hasAsPackaged(resolved string, f rpmFile) bool {
	info, err := disk.Stat(d.FS, resolved)
	return err == nil && info.Type == disk.File && info.Size == int64(f.size) && packagedb.File{Digest: f.digest}.Is(d.FS, resolved)
}

// rpmPreamble is all that comes before the payload: the lead, a signature that is only a digest, and the header.
func rpmPreamble(header rpmHeader) []byte {
	lead := make([]byte, 96)
	copy(lead, "\xed\xab\xee\xdb\x03") // Format 3.0, and a binary package.
	lead[77], lead[79] = 1, 5          // Linux, and a signature in the form of a header.
	encoded, signature := header.encode(headerRegion), rpmHeader{}
	signature.setText(tagHeaderSHA256, rpmString, disk.Sum(encoded))
	return slices.Concat(lead, padded(signature.encode(signatureRegion), 8), encoded)
}

// writeCPIO writes the "newc" format. rpm takes all but the contents from the header, and those of hard links from the last of them.
func writeCPIO(w io.Writer, files []rpmFile, open func(name string) (io.ReadCloser, error)) error {
	files = slices.DeleteFunc(slices.Clone(files), func(f rpmFile) bool { return f.flags&ghostFlag != 0 })
	links, written := map[[2]uint32]uint32{}, map[[2]uint32]uint32{}
	for _, f := range files {
		if f.mode&typeBits == regularType {
			links[f.identity]++
		}
	}
	entry := func(f rpmFile, name string, size uint32, contents io.Reader) error {
		start := fmt.Appendf(nil, "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00", f.identity[1], f.mode, 0, max(links[f.identity], 1), 0, size, 0, len(name)+1, 0, name)
		_, err := w.Write(padded(start, 4))
		_, copyErr := io.CopyN(w, contents, int64(size))
		_, padErr := w.Write(make([]byte, -size%4))
		return errors.Join(err, copyErr, padErr)
	}
	// The names of one file must follow one another.
	slices.SortStableFunc(files, func(a, b rpmFile) int { return slices.Compare(a.identity[:], b.identity[:]) })
	for _, f := range files {
		var err error
		if f.mode&typeBits == regularType {
			written[f.identity]++
		}
		switch {
		case f.mode&typeBits == symlinkType:
			err = entry(f, "."+f.name, uint32(len(f.target)), strings.NewReader(f.target))
		case f.mode&typeBits == regularType && written[f.identity] == links[f.identity]:
			var contents io.ReadCloser
			if contents, err = open(f.name); err == nil {
				err = errors.Join(entry(f, "."+f.name, f.size, contents), contents.Close())
			}
		default:
			err = entry(f, "."+f.name, 0, strings.NewReader(""))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return entry(rpmFile{}, "TRAILER!!!", 0, strings.NewReader(""))
}
