package source

import (
	"archive/tar"
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Import adds the images in an OCI layout or from `docker save`, or makes one of a system's files. Each
// can be a folder or an archive; "-" is standard input. called may be empty if the images have names.
func (g *Getter) Import(place, called string) error {
	var names []image.Name
	if called != "" {
		name, err := ParseTag(called)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	if files.IsFolder(place) {
		return g.importFolder(place, names)
	}
	file, size := os.Stdin, int64(0)
	if place != "-" {
		var err error
		if file, err = os.Open(place); err != nil {
			return errors.Unwrap(err)
		}
		defer file.Close()
	}
	if info, err := file.Stat(); err == nil {
		size = info.Size()
	}
	stream, done := g.Progress.Track("unpacking", size, g.Input(file))
	unpacked, err := g.UnpackWhole(stream)
	if done(err); err != nil {
		return err
	}
	// Its layers count against what was read of the archive around them.
	if found, err := g.importImages(folder{Getter: g, path: filepath.Join(unpacked.Tree, wrapper(unpacked.Tree))}, names); found {
		return err
	}
	return g.importSystem(unpacked, names)
}

// wrapper gives the one folder that holds all of a tree, as `tar -c folder` makes it, or else "".
func wrapper(tree string) string {
	if entries, _ := os.ReadDir(tree); len(entries) == 1 && entries[0].IsDir() {
		return entries[0].Name()
	}
	return ""
}

var errNoName = errors.New("it has no name of its own; give one, as in `paddock image import FILE NAME`")

func (g *Getter) importFolder(place string, names []image.Name) error {
	if found, err := g.importImages(folder{Getter: g, path: place, isInput: true}, names); found {
		return err
	}
	if len(names) == 0 {
		return errNoName
	}
	if files.Within(files.Resolve(place), g.Folder) {
		return errors.New("it holds Paddock's state, with the images themselves; pack the folders that you mean with tar, and import that")
	}
	unpacked, err := g.Receive(func(to io.Writer) error {
		packer, self := archive.NewPacker(to), files.Self()
		packer.Layer, packer.Choose = true, func(_ string, info fs.FileInfo) archive.Choice {
			if info.Mode()&(fs.ModeSocket|fs.ModeDevice) != 0 {
				return archive.Leave
			}
			return archive.Take
		}
		// Whoever unpacked a system without root owns all of it.
		packer.Amend = func(header *tar.Header) {
			if header.Uid == self.UID && self.UID != 0 {
				header.Uid, header.Gid = 0, 0
			}
		}
		return cmp.Or(packer.AddTree(place), packer.Close())
	})
	if err != nil {
		return err
	}
	return g.importSystem(unpacked, names)
}

// Receive makes a layer of the archive that a function writes.
func (g *Getter) Receive(write func(io.Writer) error) (*image.Unpacked, error) {
	from, to := io.Pipe()
	defer from.Close()
	go func() { to.CloseWithError(write(to)) }()
	return g.Unpack(g.Input(from))
}

func (g *Getter) importSystem(unpacked *image.Unpacked, names []image.Name) error {
	switch {
	case len(files.List(unpacked.Tree)) == 0:
		return errEmpty
	case len(names) == 0:
		return errNoName
	}
	if top := wrapper(unpacked.Tree); top != "" && top != "usr" && slices.Contains(files.List(filepath.Join(unpacked.Tree, top)), "usr") {
		return fmt.Errorf("its system lies inside the folder %s; import that folder, or pack it with `tar -C %[1]s -c .`", text.Path(top))
	}
	if err := unpacked.Keep(); err != nil {
		return err
	}
	config := v1.ConfigFile{OS: "linux", Architecture: g.Platforms[0].Architecture, Config: v1.Config{Env: []string{"PATH=" + image.UsualPath}}}
	digest, err := v1.NewHash(unpacked.Digest)
	config.RootFS = v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{digest}}
	if len(g.Platforms) > 1 {
		config.Architecture = cmp.Or(architectureOf(g.Draft(unpacked.Digest)), config.Architecture)
	}
	data, jsonErr := json.Marshal(config)
	if err := cmp.Or(err, jsonErr); err != nil {
		return err
	}
	_, err = g.Finish(data, nil, names...)
	return err
}

// architectureOf tells by the shell, if there is one.
func architectureOf(system *image.Image) string {
	shell, found := system.FindFile("/bin/sh")
	if !found {
		return ""
	}
	file, err := files.Open(shell.Source)
	if err != nil {
		return ""
	}
	defer file.Close()
	var header elf.Header32
	if binary.Read(file, binary.LittleEndian, &header) != nil || !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG)) {
		return ""
	}
	return map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_386: "386", elf.EM_AARCH64: "arm64", elf.EM_ARM: "arm"}[elf.Machine(header.Machine)]
}
