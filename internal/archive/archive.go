// Package archive turns trees into tar streams, and streams that nobody vouches for into trees.
//
// A stream can hold the changes to a tree, in an overlay's own form: a character device numbered 0 deletes
// its path, and an opaque folder replaces the one that was there.
package archive

import (
	"archive/tar"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// The attributes by which an overlay marks a folder that hides what is below, and an entry that was copied up.
const (
	OpaqueAttribute = "user.overlay.opaque"
	OriginAttribute = "user.overlay.origin"
)

// MaxPath is the longest path in a stream.
const MaxPath = 3000

// The names by which an image's layer says the same: a prefix that deletes the rest of the name, and a file in an opaque folder.
const (
	WhiteoutPrefix = ".wh."
	OpaqueName     = ".wh..wh..opq"
)

// The extended records of a header. Package tar cannot write a sparse file, so that travels as
// one entry for each piece, which tells its offset and the size of the whole.
const (
	opaqueRecord = "SCHILY.xattr." + OpaqueAttribute
	originRecord = "PADDOCK.copied"
	offsetRecord = "PADDOCK.offset"
	sizeRecord   = "PADDOCK.size"
)

// IsWhiteout reports whether a file is an overlay's mark of a deletion.
func IsWhiteout(info fs.FileInfo) bool {
	return info.Mode()&fs.ModeCharDevice != 0 && files.Stat(info).Rdev == 0
}

// IsOpaque reports whether a folder of a layer hides those below it.
func IsOpaque(folder string) bool {
	value := make([]byte, 1)
	size, _ := unix.Lgetxattr(folder, OpaqueAttribute, value)
	return size == 1 && value[0] == 'y'
}

// Whiteout gives the header that deletes a path.
func Whiteout(path string) *tar.Header { return &tar.Header{Typeflag: tar.TypeChar, Name: path} }

// MakeOpaque has a folder's header replace the folder that is there.
func MakeOpaque(header *tar.Header) { setRecord(header, opaqueRecord, "y") }

func setRecord(header *tar.Header, key, value string) {
	if header.PAXRecords == nil {
		header.PAXRecords = map[string]string{}
	}
	header.PAXRecords[key] = value
}
