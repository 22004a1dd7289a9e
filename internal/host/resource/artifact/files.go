package artifact

import (
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/nodetend/nodetend/internal/host/fetch"
	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
)

// remoteFile is a file of which at least one part is downloaded.
type remoteFile struct {
	desired.File
	parts []part
	// key names all its parts together in the store.
	key digest.Digest
}

// part has a source, or else its bytes.
type part struct {
	source   *fetch.Source
	contents content.Content
	key      digest.Digest
}

// remoteFiles lists a config's files with remote sources, and then its artifacts.
func remoteFiles(wanted *desired.Config) (files []remoteFile) {
	download := func(source fetch.Source) part { return part{source: &source, key: source.Key(wanted.Architecture)} }
	for _, file := range wanted.Files {
		var parts []part
		for _, p := range file.Parts {
			if r := p.Remote; r != nil {
				parts = append(parts, download(fetch.Source{URL: r.URL, Header: r.Header, Digest: digest.Digest(r.Digest), Gzip: r.Gzip}))
			} else if p.Content.Size > 0 {
				parts = append(parts, part{contents: p.Content, key: sha256Digest(p.Content.Sum)})
			}
		}
		if parts != nil {
			files = append(files, remoteFile{file, parts, joinedKey(parts)})
		}
	}
	for _, artifact := range wanted.Artifacts {
		only := download(fetch.Source{URL: artifact.URL, Digest: sha256Digest(artifact.SHA256), Member: artifact.Member})
		files = append(files, remoteFile{desired.File{Node: artifact.Node, Mode: artifact.Mode, DefaultMode: artifact.DefaultMode}, []part{only}, only.key})
	}
	return files
}

func sha256Digest(sum string) digest.Digest {
	if sum == "" {
		return ""
	}
	return digest.NewDigestFromEncoded(digest.SHA256, sum)
}

func joinedKey(parts []part) digest.Digest {
	if len(parts) == 1 {
		return parts[0].key
	}
	keys := []string{"joined"}
	for _, p := range parts {
		keys = append(keys, p.key.String())
	}
	return digest.FromString(strings.Join(keys, "\x00"))
}

// holding is the file as a plain one.
func (f remoteFile) holding(contents content.Content) desired.File {
	plain := f.File
	if plain.Parts = nil; plain.OnOriginal {
		plain.Append = contents
	} else {
		plain.Contents = contents
	}
	return plain
}
