package archive

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Choice is what becomes of an entry of a tree.
type Choice int

// The choices.
const (
	Take Choice = iota
	// Leave leaves out a folder's contents too.
	Leave
)

// Packer writes a stream. Nothing may be changing the trees that it reads.
type Packer struct {
	*tar.Writer
	// Choose, if set, is asked about each entry, with its path from the top of the tree.
	Choose func(path string, info fs.FileInfo) Choice
	// Amend, if set, may change each header.
	Amend func(*tar.Header)
	// Layer asks for a layer of an image, which any program can read: its marks are names, and its files are whole.
	Layer bool
	// Unlock lets it change the mode of what the owner may not read, while it reads that.
	Unlock bool
	// linked has the first path of each file with several.
	linked     map[[2]uint64]string
	remembered int
}

// NewPacker starts a stream, which Close ends.
func NewPacker(to io.Writer) *Packer {
	return &Packer{Writer: tar.NewWriter(to), linked: map[[2]uint64]string{}}
}

// AddTree adds what is in a folder, and follows no link in it. A socket becomes a named pipe. Devices,
// and paths longer than MaxPath, are left out.
func (p *Packer) AddTree(folder string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	return p.addContents(root, ".")
}

func (p *Packer) addContents(root *os.Root, folder string) error {
	names, err := files.SortedNames(root, folder)
	for _, name := range names {
		if name = path.Join(folder, name); err == nil && len(name) <= MaxPath {
			err = p.add(root, name)
		}
	}
	return err
}

func (p *Packer) add(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil || p.Choose != nil && p.Choose(name, info) == Leave {
		return err
	}
	if p.Layer && strings.HasPrefix(path.Base(name), WhiteoutPrefix) {
		// It would be read as the deletion of another.
		return nil
	}
	status := files.Stat(info)
	header := &tar.Header{
		Name: name, Mode: int64(status.Mode & 0o7777), Uid: int(status.Uid), Gid: int(status.Gid), ModTime: info.ModTime(), Format: tar.FormatPAX,
	}
	if mode := info.Mode(); p.Unlock && (mode.IsDir() && mode&0o500 != 0o500 || mode.IsRegular() && mode&0o400 == 0) {
		_ = root.Chmod(name, mode|0o500)
		defer root.Chmod(name, mode) //nolint:errcheck // It fails only where the first did.
	}
	switch mode := info.Mode(); {
	case mode.IsDir():
		header.Typeflag = tar.TypeDir
		if err := p.addFolder(header, path.Join(root.Name(), name)); err != nil {
			return err
		}
		return p.addContents(root, name)
	case mode.IsRegular():
		id := [2]uint64{status.Dev, status.Ino}
		if header.Typeflag, header.Linkname = tar.TypeLink, p.linked[id]; header.Linkname != "" {
			break
		}
		// Beyond that, each name travels as a file of its own.
		if status.Nlink > 1 && p.remembered < mostRemembered {
			p.linked[id], p.remembered = name, p.remembered+len(name)
		}
		return p.addFile(root, header, info)
	case mode&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
	case IsWhiteout(info) && p.Layer:
		header = &tar.Header{Typeflag: tar.TypeReg, Name: path.Join(path.Dir(name), WhiteoutPrefix+path.Base(name))}
	case IsWhiteout(info):
		header = Whiteout(name)
	case mode&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
		header.Typeflag = tar.TypeFifo
	default:
		return nil
	}
	return p.writeHeader(header)
}

func (p *Packer) writeHeader(header *tar.Header) error {
	if p.Amend != nil {
		p.Amend(header)
	}
	return p.WriteHeader(header)
}

func (p *Packer) addFolder(header *tar.Header, folder string) error {
	opaque := IsOpaque(folder)
	if p.Layer {
		mark := &tar.Header{Typeflag: tar.TypeReg, Name: path.Join(header.Name, OpaqueName)}
		if err := p.writeHeader(header); err != nil || !opaque {
			return err
		}
		return p.WriteHeader(mark)
	}
	if opaque {
		MakeOpaque(header)
	}
	if _, err := unix.Lgetxattr(folder, OriginAttribute, nil); err == nil {
		setRecord(header, originRecord, "y")
	}
	return p.writeHeader(header)
}

// hasHoles also finds space that is only reserved. Either would travel as zeros, past what the guest was allowed.
func hasHoles(file *os.File, size int64) bool {
	const block = 4096
	if size <= block {
		return false
	}
	hole, err := file.Seek(0, unix.SEEK_HOLE)
	return err == nil && hole < size
}

func (p *Packer) addFile(root *os.Root, header *tar.Header, info fs.FileInfo) error {
	file, err := root.OpenFile(header.Name, files.ReadFlags, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Typeflag = tar.TypeReg
	piece := func(offset, size int64) error {
		header.Size = size
		if err := p.writeHeader(header); err != nil {
			return err
		}
		_, err := io.Copy(p, io.NewSectionReader(file, offset, size))
		return err
	}
	if p.Layer || !hasHoles(file, info.Size()) {
		return piece(0, info.Size())
	}
	setRecord(header, sizeRecord, strconv.FormatInt(info.Size(), 10))
	err = piece(0, 0)
	for start, end := int64(0), int64(0); err == nil && end < info.Size(); {
		if start, err = file.Seek(end, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			return nil
		} else if err != nil {
			return err
		}
		if end, err = file.Seek(start, unix.SEEK_HOLE); err == nil {
			setRecord(header, offsetRecord, strconv.FormatInt(start, 10))
			err = piece(start, end-start)
		}
	}
	return err
}
