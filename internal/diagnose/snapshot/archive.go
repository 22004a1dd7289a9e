package snapshot

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/zip"
	"github.com/klauspost/compress/zstd"
	"github.com/klauspost/pgzip"
	"github.com/mikelolasagasti/xz"
)

const (
	// maxLayers bounds compression and archives around one file. A .tar.gz in a .zip has three.
	maxLayers = 6
	// maxUnpackedBytes bounds what decompression may yield, far above any real dump.
	maxUnpackedBytes = 200 << 30
	// maxBufferedZip bounds a zip inside a stream, which has to be held in memory because its index is at its end.
	maxBufferedZip = 128 << 20
	// maxWindow bounds a decompressor's dictionary. It is what xz -9 uses.
	maxWindow = 64 << 20
	// sniffSize reaches past a tar header's magic.
	sniffSize = 512
)

var errUnpackLimit = fmt.Errorf("it unpacks to more than %d GiB", maxUnpackedBytes>>30)

// walker finds the files of a dump through folders, compression and archives, and writes nothing to disk.
type walker struct {
	ctx context.Context
	// visit reads one file that is not a container.
	visit func(entry, io.Reader) error
	// damaged is called for each file or container that could not be read to its end.
	damaged  func(name string, err error)
	unpacked atomic.Int64
}

// walkPath fails only if the path itself cannot be opened.
func (w *walker) walkPath(root string) error {
	file, err := os.Open(root)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	absolute, err := filepath.Abs(root)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		w.open(classifyGiven(filepath.ToSlash(absolute)), file, 0)
		return nil
	}
	// The folder's own name counts, since it may be one that the layout goes by, such as "config".
	base := filepath.Base(absolute)
	var side sideFilter
	defer side.finish()
	return fs.WalkDir(os.DirFS(root), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			w.damaged(path.Join(base, name), err)
		} else if e := classify(path.Join(base, name)); !d.IsDir() {
			side.offer(e, func() { w.openFile(e, filepath.Join(root, name)) })
		}
		return w.ctx.Err()
	})
}

func (w *walker) openFile(e entry, name string) {
	// A pipe or a device in a folder would block for ever.
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return
	}
	file, err := os.Open(name)
	if err != nil {
		w.damaged(e.name, err)
		return
	}
	defer file.Close()
	w.open(e, file, 0)
}

func (w *walker) open(e entry, r io.Reader, layers int) {
	if w.ctx.Err() != nil {
		return
	}
	if err := w.unwrap(e, r, layers); err != nil && w.ctx.Err() == nil {
		w.damaged(e.name, err)
	}
}

// unwrap goes by content, since a download is often misnamed.
func (w *walker) unwrap(e entry, r io.Reader, layers int) error {
	if layers > maxLayers {
		return fmt.Errorf("it is wrapped in more than %d layers of archives and compression", maxLayers)
	}
	head, r := sniff(r)
	switch {
	case len(head) > 262 && string(head[257:262]) == "ustar":
		return w.untar(e.name, r, layers+1)
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return w.unzip(e.name, r, layers+1)
	}
	plain, err := decompress(head, r)
	if err != nil {
		return err
	}
	if plain == nil {
		return w.visit(e, r)
	}
	defer plain.Close()
	return w.unwrap(e, limitedReader{plain, w}, layers+1)
}

// sniff leaves a regular file as it is, so that tar can seek and zip can read its index.
func sniff(r io.Reader) ([]byte, io.Reader) {
	if file, ok := r.(*os.File); ok {
		head := make([]byte, sniffSize)
		if n, err := file.ReadAt(head, 0); err == nil || errors.Is(err, io.EOF) {
			return head[:n], file
		}
	}
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(sniffSize) // The next read meets the same error.
	return head, buffered
}

// decompress returns nil for data that is not compressed.
func decompress(head []byte, r io.Reader) (io.ReadCloser, error) {
	switch magic := string(head); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		return pgzip.NewReaderN(bufio.NewReaderSize(r, 64<<10), 256<<10, 8) // It inflates ahead, on another core.
	case strings.HasPrefix(magic, "\xfd7zXZ\x00"):
		plain, err := xz.NewReader(r, maxWindow)
		return io.NopCloser(plain), err
	case strings.HasPrefix(magic, "\x28\xb5\x2f\xfd"):
		plain, err := zstd.NewReader(r, zstd.WithDecoderMaxWindow(2*maxWindow), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	case strings.HasPrefix(magic, "BZh") && strings.HasPrefix(magic[min(4, len(magic)):], "1AY&SY"):
		return io.NopCloser(bzip2.NewReader(r)), nil
	}
	return nil, nil
}

func (w *walker) untar(name string, r io.Reader, layers int) error {
	archive, room := tar.NewReader(r), int64(maxDeferredBytes)
	var side sideFilter
	defer side.finish()
	for w.ctx.Err() == nil {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, r) // A compressed archive's checksum comes after its end.
			return err
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // Names are never used as paths here.
			return fmt.Errorf("the archive breaks off, and what follows is unread: %w", err)
		}
		switch e := classify(member(name, header.Name)); {
		case header.Typeflag != tar.TypeReg || side.decide(e) == toSkip:
		case side.decide(e) == undecided && header.Size < room:
			room -= header.Size + bufferedOverhead
			content, _ := io.ReadAll(limitedReader{archive, w}) // The next header meets the same error.
			side.offer(e, func() { w.open(e, bytes.NewReader(content), layers) })
		default:
			w.open(e, limitedReader{archive, w}, layers)
		}
	}
	return nil
}

func (w *walker) unzip(name string, r io.Reader, layers int) error {
	at, size, err := randomAccess(r)
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(at, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	var side sideFilter
	defer side.finish()
	for _, file := range archive.File {
		if e := classify(member(name, file.Name)); file.Mode().IsRegular() {
			side.offer(e, func() { w.openZipped(e, file, layers) })
		}
	}
	return nil
}

func (w *walker) openZipped(e entry, file *zip.File, layers int) {
	content, err := file.Open()
	if err != nil {
		w.damaged(e.name, err)
		return
	}
	w.open(e, limitedReader{content, w}, layers)
	_ = content.Close() // A bad checksum has shown in the read.
}

func randomAccess(r io.Reader) (io.ReaderAt, int64, error) {
	if file, ok := r.(*os.File); ok {
		info, err := file.Stat()
		if err != nil {
			return nil, 0, err
		}
		return file, info.Size(), nil
	}
	data, err := io.ReadAll(io.LimitReader(r, maxBufferedZip+1))
	if len(data) > maxBufferedZip {
		err = fmt.Errorf("a zip inside a stream may have at most %d MiB; save it as a file and name that", maxBufferedZip>>20)
	}
	return bytes.NewReader(data), int64(len(data)), err
}

// member names a file in an archive. Windows tools write backslashes.
func member(archive, name string) string {
	return path.Base(archive) + path.Clean("/"+strings.ReplaceAll(name, `\`, "/"))
}

// limitedReader ends a read at an interrupt, and at the limit on unpacked data.
type limitedReader struct {
	r io.Reader
	w *walker
}

func (m limitedReader) Read(p []byte) (int, error) {
	if err := m.w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.r.Read(p)
	if m.w.unpacked.Add(int64(n)) > maxUnpackedBytes {
		return n, errUnpackLimit
	}
	return n, err
}
