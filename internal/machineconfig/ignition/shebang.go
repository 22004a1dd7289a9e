package ignition

import (
	"bytes"
	"io"

	"github.com/coreos/ignition/v2/config/v3_5/types"
)

// hasSpoiltShebang reports whether embedded contents are a script as an editor on Windows saves it, which the kernel cannot run.
// Contents that do not decode are reported elsewhere.
func hasSpoiltShebang(resource types.Resource) bool {
	if source := resource.Key(); source == "" || !IsData(source) {
		return false
	}
	packed, err := openData(resource.Key())
	if err != nil {
		return false
	}
	reader, err := unpacker(resource, packed)()
	if err != nil {
		return false
	}
	const kernelReads = 256
	head, _ := io.ReadAll(io.LimitReader(reader, kernelReads))
	line, _, _ := bytes.Cut(head, []byte("\n"))
	return bytes.HasPrefix(line, []byte("\ufeff#!")) || bytes.HasPrefix(line, []byte("#!")) && bytes.HasSuffix(line, []byte("\r"))
}
