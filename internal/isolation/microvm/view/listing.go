package view

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/hugelgupf/p9/p9"
	"golang.org/x/sys/unix"
)

// listing is how far an open folder has been read. The client is given counts of entries, and
// not the host's positions, which are too large for 32-bit programs.
type listing struct {
	count    uint64
	position int64
}

// Readdir gives the entries after the first few, in at most room bytes.
func (h *handle) Readdir(after uint64, room uint32) (entries p9.Dirents, _ error) {
	// The places of the fields of the kernel's linux_dirent64, and the size of a 9P entry without its name.
	const positionAt, lengthAt, typeAt, nameAt, entrySize = 8, 16, 18, 19, 24
	const mostRoom = 64 << 10
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if after < h.listing.count {
		h.listing = listing{}
	}
	folder, err := statusOf(h.fd)
	if err == nil {
		_, err = unix.Seek(h.fd, h.listing.position, io.SeekStart)
	}
	if err != nil {
		return nil, err
	}
	file, left, buffer := identityOf(&folder), int(min(room, mostRoom)), make([]byte, 16<<10)
	for {
		filled, err := unix.Getdents(h.fd, buffer)
		if filled <= 0 {
			return entries, err
		}
		for rest := buffer[:filled]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[lengthAt:]):] {
			if name, _, _ := bytes.Cut(rest[nameAt:], []byte{0}); h.listing.count >= after {
				if left -= entrySize + len(name); left < 0 {
					return entries, nil
				}
				file.inode = binary.NativeEndian.Uint64(rest)
				// Linux takes Type for a d_type, whatever the library calls it.
				entries = append(entries, p9.Dirent{
					QID: p9.QID{Path: h.tree.number(file)}, Offset: h.listing.count + 1, Type: p9.QIDType(rest[typeAt]), Name: string(name),
				})
			}
			h.listing = listing{h.listing.count + 1, int64(binary.NativeEndian.Uint64(rest[positionAt:]))}
		}
	}
}
