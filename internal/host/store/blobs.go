package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"

	"github.com/nodetend/nodetend/internal/host/disk"
	"github.com/nodetend/nodetend/internal/host/exactjson"
)

// ErrNoBlob means that the bytes with some sum are gone, or are not what they were.
var ErrNoBlob = errors.New("its stored copy in " + Home + " is missing or damaged")

// Document is a blob that has a structure.
type Document interface {
	Manifest | Ledger | []UndoStep | operatorv1.NodeDisruptionPolicyConfig
}

// Encode gives a document's bytes. Equal documents give equal bytes.
func Encode[T Document](document T) []byte {
	text, _ := exactjson.Marshal(document) // Strings, numbers and lists of them always encode.
	return text
}

func decode[T Document](text []byte) (document T, err error) {
	if text != nil {
		err = exactjson.Unmarshal(text, &document)
	}
	return document, err
}

// ReadDocument reads a document. The empty sum names the empty one.
func ReadDocument[T Document](s *Store, sum string) (document T, err error) {
	text, err := s.readUnlessEmpty(sum)
	if err != nil {
		return document, err
	}
	return decode[T](text)
}

// BlobsPath is the directory of the blobs.
func (s *Store) BlobsPath() string { return s.path(blobsDir) }

// BlobPath is the file that holds the bytes with a sum.
func (s *Store) BlobPath(sum string) string { return s.path(blobsDir, sum) }

// checked fails at the end of its bytes unless they have the sum.
type checked struct {
	io.ReadCloser
	hash hash.Hash
	sum  string
	// sums, if set, hears of damage.
	sums *disk.SumCache
}

func (c checked) Read(buffer []byte) (int, error) {
	n, err := c.ReadCloser.Read(buffer)
	c.hash.Write(buffer[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(c.hash.Sum(nil)) != c.sum {
		if err = ErrNoBlob; c.sums != nil {
			c.sums.Distrust(c.sum)
		}
	}
	return n, err
}

// Open reads a blob. Damage shows as ErrNoBlob in place of io.EOF.
func (s *Store) Open(sum string) (io.ReadCloser, error) {
	if !isSum(sum) {
		return nil, ErrNoBlob
	}
	return s.OpenAt(s.BlobPath(sum), sum)
}

// OpenAt is Open for any file that should have a sum.
func (s *Store) OpenAt(name, sum string) (io.ReadCloser, error) {
	file, err := s.fs.Open(name)
	if disk.IsAbsent(err) {
		return nil, ErrNoBlob
	} else if err != nil {
		return nil, err
	}
	sums, _ := s.fs.(*disk.SumCache)
	return checked{file, sha256.New(), sum, sums}, nil
}

// Read reads a whole blob.
func (s *Store) Read(sum string) ([]byte, error) {
	blob, err := s.Open(sum)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(blob)
}

// Check returns nil for a blob that is there and intact, and ErrNoBlob for one that is known not to be.
func (s *Store) Check(sum string) error {
	if !isSum(sum) {
		return ErrNoBlob
	}
	return s.checkAt(s.BlobPath(sum), sum)
}

func (s *Store) checkAt(name, sum string) error {
	info, err := disk.Inspect(s.fs, name)
	if err == nil && info.Sum != sum {
		return ErrNoBlob
	}
	return err
}

// Put writes a blob that is missing or damaged, and returns the path to sync. It fails with
// ErrNoBlob if contents do not have the sum.
func (s *Store) Put(sum string, contents io.Reader) (string, error) {
	file := s.BlobPath(sum)
	// A download takes no room twice.
	if s.mayHaveDownloads() && s.checkAt(s.downloadPath(sum), sum) == nil && disk.Discard(s.fs, file) == nil && s.fs.Link(s.downloadPath(sum), file) == nil {
		return file, nil
	}
	return file, s.overwrite(file, checked{io.NopCloser(contents), sha256.New(), sum, nil})
}

// mayHaveDownloads spares a host that has none a look for each new blob.
func (s *Store) mayHaveDownloads() bool {
	s.lookedForDownloads.Do(func() {
		info, err := disk.Stat(s.fs, s.path(downloadsDir))
		s.noDownloads = err == nil && info.Type == disk.Absent
	})
	return !s.noDownloads
}

// Collect removes the blobs that the state has no use for. A folder that is damaged keeps them all.
func (s *Store) Collect(snapshot *Snapshot) error {
	if snapshot.broken {
		return nil
	}
	used, err := s.used(snapshot.State)
	if err != nil {
		return fmt.Errorf("finding the blobs in use: %w", err)
	}
	names, err := s.fs.ReadDir(s.path(blobsDir))
	if disk.IsAbsent(err) {
		return nil
	}
	for _, name := range names {
		if !used[name] {
			err = errors.Join(err, disk.RemoveAll(s.fs, s.path(blobsDir, name)))
		}
	}
	return errors.Join(err, disk.Discard(s.fs, s.path(nextFile)), s.collectDownloads(false))
}

func (s *Store) used(state State) (map[string]bool, error) {
	used := map[string]bool{}
	// The generations that keep their secrets and all their downloads come first, and then the newest, for as long as there is room.
	essential, room := state.essential(), int64(MaxOlderDownloads)
	downloads, _ := s.fs.ReadDir(s.path(downloadsDir)) // Without the list, every blob is kept.
	generations := slices.Clone(state.History)
	slices.Reverse(generations)
	for i, generation := range slices.Concat(essential, generations) {
		if used[generation.Policy] = true; used[generation.Manifest] {
			continue
		}
		manifest, err := ReadDocument[Manifest](s, generation.Manifest)
		if err != nil && !errors.Is(err, ErrNoBlob) {
			return nil, err
		}
		used[generation.Manifest] = true
		for _, item := range manifest.Items {
			if item.Secret && i >= len(essential) {
				continue
			}
			if _, downloaded := slices.BinarySearch(downloads, item.Sum); downloaded && i >= len(essential) && !used[item.Sum] {
				if item.Size > room {
					continue
				}
				room -= item.Size
			}
			used[item.Sum], used[item.Keys] = true, true
		}
	}
	ledgers := []string{state.Ledger}
	var ways []string
	if state.Undo != nil {
		ways, ledgers = append(ways, state.Undo.Steps), append(ledgers, state.Undo.Ledger)
	}
	if state.Replay != nil {
		ways = append(ways, state.Replay.Steps)
	}
	for _, sum := range ways {
		steps, err := ReadDocument[[]UndoStep](s, sum)
		if err != nil {
			return nil, err
		}
		for _, step := range steps {
			if used[step.Before.Sum], used[step.After.Sum] = true, true; step.Fragments != nil {
				used[step.Fragments.Before.Sum], used[step.Fragments.After.Sum] = true, true
			}
		}
		used[sum] = true
	}
	for _, sum := range ledgers {
		ledger, err := ReadDocument[Ledger](s, sum)
		if err != nil {
			return nil, err
		}
		used[sum] = true
		for _, original := range ledger.Originals {
			if used[original.Fragment.Sum] = true; !original.Shared {
				used[original.Sum] = true
			}
		}
	}
	return used, nil
}
