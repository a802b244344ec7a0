package assemble

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// largest bounds a kernel or a module, unpacked.
const largest = 512 << 20

// unpackKernel gives the ELF file inside a bzImage. Firecracker takes no other form, and
// a machine that is spared the unpacking starts much sooner.
func unpackKernel(path string) ([]byte, error) {
	// The places of setup_sects, the magic, payload_offset and payload_length in x86's boot protocol.
	const sectors, magic, offset, length, sectorSize = 0x1f1, 0x202, 0x248, 0x24c, 512
	image, err := os.ReadFile(path)
	if err != nil || bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
		return image, err
	}
	if len(image) < length+4 || string(image[magic:magic+4]) != "HdrS" {
		return nil, errors.New("it is no kernel for x86")
	}
	start := (int(image[sectors])+1)*sectorSize + int(binary.LittleEndian.Uint32(image[offset:]))
	end := start + int(binary.LittleEndian.Uint32(image[length:]))
	if end > len(image) || end-start < 8 {
		return nil, errors.New("it is cut short")
	}
	// Whatever the compression, the last four bytes are the size unpacked.
	kernel := make([]byte, min(binary.LittleEndian.Uint32(image[end-4:]), largest))
	unpacked, err := decompress(image[start:end])
	if err == nil {
		_, err = io.ReadFull(unpacked, kernel)
	}
	if err != nil || !bytes.HasPrefix(kernel, []byte(elf.ELFMAG)) {
		return nil, errors.New("it is damaged, or packed with none of gzip, xz and zstd")
	}
	return kernel, nil
}

// decompress passes on what is not compressed.
func decompress(data []byte) (io.Reader, error) {
	switch from := bytes.NewReader(data); {
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		return gzip.NewReader(from)
	case bytes.HasPrefix(data, []byte("\xfd7zXZ")):
		unpacked, err := xz.NewReader(from, 0)
		if err == nil {
			unpacked.Multistream(false)
		}
		return unpacked, err
	case bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")):
		return zstd.NewReader(from, zstd.WithDecoderConcurrency(1))
	default:
		return from, nil
	}
}
