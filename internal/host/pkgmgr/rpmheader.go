package pkgmgr

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
)

// rpmHeader is the header of an RPM, or its signature, by tag. It lacks the region's tag, which encode adds.
type rpmHeader map[uint32]rpmValue

type rpmValue struct {
	kind, count uint32
	data        []byte
}

// The kinds of value. Those between rpmChar and rpmInt64 are integers too.
const (
	rpmChar    = 1
	rpmInt16   = 3
	rpmInt32   = 4
	rpmInt64   = 5
	rpmString  = 6
	rpmBinary  = 7
	rpmStrings = 8
	rpmI18N    = 9
)

// The tags of the two regions.
const (
	signatureRegion = 62
	headerRegion    = 63
)

// rpmEntry is one of a header's index.
type rpmEntry struct{ Tag, Kind, Offset, Count uint32 }

const entrySize = 16

var errBadHeader = errors.New("its header in the RPM database is damaged")

// width is that of one element of a kind, which is its alignment too.
func width(kind uint32) int {
	if kind >= rpmInt16 && kind <= rpmInt64 {
		return 2 << (kind - rpmInt16)
	}
	return 1
}

// parseRPMHeader reads one as the database has it, with no magic number.
func parseRPMHeader(blob []byte) (rpmHeader, error) {
	if len(blob) < 8 || uint64(binary.BigEndian.Uint32(blob))*entrySize > uint64(len(blob)-8) {
		return nil, errBadHeader
	}
	index := make([]rpmEntry, binary.BigEndian.Uint32(blob))
	n, err := binary.Decode(blob[8:], binary.BigEndian, index)
	if err != nil {
		return nil, errBadHeader
	}
	header, data := rpmHeader{}, blob[8+n:]
	for _, e := range index {
		if e.Kind < rpmChar || e.Kind > rpmI18N || uint64(e.Offset)+uint64(e.Count)*uint64(width(e.Kind)) > uint64(len(data)) {
			return nil, errBadHeader
		}
		rest, size := data[e.Offset:], int(e.Count)*width(e.Kind)
		if e.Kind == rpmString || e.Kind >= rpmStrings {
			size = 0
			for range e.Count {
				end := bytes.IndexByte(rest[size:], 0)
				if end < 0 {
					return nil, errBadHeader
				}
				size += end + 1
			}
		}
		header[e.Tag] = rpmValue{e.Kind, e.Count, rest[:size]}
	}
	delete(header, headerRegion)
	return header, nil
}

func (h rpmHeader) texts(tag uint32) []string {
	if h[tag].kind != rpmStrings {
		return nil
	}
	return strings.Split(string(h[tag].data), "\x00")[:h[tag].count]
}

func (h rpmHeader) numbers(tag uint32) (all []uint32) {
	switch value := h[tag]; value.kind {
	case rpmInt16:
		for one := range slices.Chunk(value.data, 2) {
			all = append(all, uint32(binary.BigEndian.Uint16(one)))
		}
	case rpmInt32:
		for one := range slices.Chunk(value.data, 4) {
			all = append(all, binary.BigEndian.Uint32(one))
		}
	}
	return all
}

func (h rpmHeader) setText(tag, kind uint32, text string) {
	h[tag] = rpmValue{kind, 1, append([]byte(text), 0)}
}

func (h rpmHeader) setNumbers(tag uint32, numbers ...uint32) {
	data, _ := binary.Append(nil, binary.BigEndian, numbers) // They are of a fixed size.
	h[tag] = rpmValue{rpmInt32, uint32(len(numbers)), data}
}

// encode gives the header as a file has it, with all its tags in one region.
func (h rpmHeader) encode(region uint32) []byte {
	index := make([]rpmEntry, 1, len(h)+1)
	var data []byte
	for _, tag := range slices.Sorted(maps.Keys(h)) {
		value := h[tag]
		data = padded(data, width(value.kind))
		index, data = append(index, rpmEntry{tag, value.kind, uint32(len(data)), value.count}), append(data, value.data...)
	}
	index[0] = rpmEntry{region, rpmBinary, uint32(len(data)), entrySize}
	// All of these are of a fixed size.
	data, _ = binary.Append(data, binary.BigEndian, rpmEntry{region, rpmBinary, uint32(-len(index) * entrySize), entrySize})
	out, _ := binary.Append(nil, binary.BigEndian, []uint32{0x8eade801, 0, uint32(len(index)), uint32(len(data))})
	out, _ = binary.Append(out, binary.BigEndian, index)
	return append(out, data...)
}

func padded(data []byte, to int) []byte { return append(data, make([]byte, (to-len(data)%to)%to)...) }
