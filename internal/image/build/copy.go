package build

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/source"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// copier writes a layer of new files, with the folders above them as the image has them.
type copier struct {
	*builder
	base   *image.Image
	truths map[string]image.Attributes
	// owner and mode, if set, are for all that is copied.
	owner *files.Owner
	mode  *int64

	out *tar.Writer
	// timeless leaves the times out, which do not count for the cache.
	timeless bool
	folders  map[string]bool
}

// tree is the context, or an archive that ADD has unpacked.
type tree struct {
	*os.Root
	unpacked *image.Unpacked
}

func (b *builder) newCopier(chown, chmod string) (c *copier, err error) {
	c = &copier{builder: b}
	if c.base, err = b.interim(); err != nil {
		return nil, err
	}
	if chown != "" {
		user, err := account(c.base, chown)
		if err != nil {
			return nil, err
		}
		if c.owner = &user.Owner; !strings.Contains(chown, ":") {
			c.owner.GID = user.UID
		}
	}
	if chmod != "" {
		mode, err := strconv.ParseUint(chmod, 8, 12)
		if err != nil {
			return nil, fmt.Errorf("--chmod=%s: write an octal mode, such as 755", text.Line(chmod))
		}
		c.mode = new(int64(mode))
	}
	c.truths, err = c.base.Attributes()
	return c, err
}

// addLayer calls write once to learn whether anything has changed, and if so again.
func (c *copier) addLayer(write func() error) error {
	pack := func(to io.Writer, timeless bool) error {
		c.out, c.timeless, c.folders = tar.NewWriter(to), timeless, map[string]bool{"/": true}
		if err := write(); err != nil {
			return err
		}
		return c.out.Close()
	}
	sum := sha256.New()
	if err := pack(sum, true); err != nil {
		return err
	}
	return c.builder.addLayer([]any{"COPY", sum.Sum(nil)}, func() (*image.Unpacked, error) {
		return c.Receive(func(to io.Writer) error { return pack(to, false) })
	})
}

func (b *builder) makeWorkingDir() error {
	c, err := b.newCopier("", "")
	if err != nil {
		return err
	}
	user, err := account(c.base, b.config.Config.User)
	if c.owner = &user.Owner; err != nil {
		return err
	}
	if entry, found := c.base.Find(b.inImage(".")); found && !entry.IsDir() {
		return fmt.Errorf("%s is a file", text.Path(entry.Path))
	} else if found {
		return nil
	}
	return c.addLayer(func() error {
		_, err := c.folder(b.inImage("."), nil)
		return err
	})
}

func (b *builder) copy(i instruction) error {
	last := len(i.args) - 1
	settings, err := b.expand(i.flags["chown"], i.flags["chmod"], i.args[last])
	if err != nil {
		return err
	}
	c, err := b.newCopier(settings[0], settings[1])
	if err != nil {
		return err
	}
	destination := b.inImage(settings[2])
	there, found := c.base.Find(destination)
	isFolder := found && there.IsDir() || strings.HasSuffix(settings[2], "/") || path.Base(settings[2]) == "."
	// place gives the path of a single file.
	place := func(name string) (string, error) {
		folder := destination
		if !isFolder {
			folder, name = path.Split(destination)
		}
		folder, err := c.folder(folder, nil)
		return path.Join(folder, name), err
	}
	var parts []func() error
	for _, word := range i.args[:last] {
		if len(i.heredocs) > 0 && parser.MustParseHeredoc(word) != nil {
			parts, i.heredocs = append(parts, c.heredocPart(i.heredocs[0], place)), i.heredocs[1:]
			continue
		}
		more, err := c.sourceParts(word, i.word == "ADD", destination, place)
		if err != nil {
			return err
		}
		parts = append(parts, more...)
	}
	if len(parts) > 1 && !isFolder {
		return fmt.Errorf("with several sources the destination must be a folder; write %s/", text.Path(settings[2]))
	}
	return c.addLayer(func() error {
		for _, part := range parts {
			if err := part(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *copier) heredocPart(heredoc parser.Heredoc, place func(string) (string, error)) func() error {
	return func() (err error) {
		contents := chomped(heredoc)
		if heredoc.Expand {
			words := shell.NewLex(c.escape)
			words.SkipProcessQuotes = true
			contents, _, err = words.ProcessWord(contents, shell.EnvsFromSlice(c.variables()))
		}
		to, placeErr := place(path.Base(heredoc.Name))
		if err := cmp.Or(err, placeErr); err != nil {
			return err
		}
		return c.write(to, c.given(&tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(contents)), ModTime: time.Now()}), strings.NewReader(contents))
	}
}

func (c *copier) sourceParts(word string, unpacks bool, destination string, place func(string) (string, error)) (parts []func() error, err error) {
	expanded, err := c.expand(word)
	if err != nil {
		return nil, err
	} else if isURL(expanded[0]) {
		return nil, errURL
	}
	found, err := c.context.find(expanded[0])
	for _, match := range found {
		from, name := tree{Root: c.context.Root}, match[0]
		if unpacks {
			if from, name, err = c.unpackIfArchive(name); err != nil {
				return nil, fmt.Errorf("%s: %w", text.Path(match[0]), err)
			}
		}
		parts = append(parts, func() error {
			info, err := from.Lstat(name)
			switch {
			case err != nil || c.leavesOut(from, name, info):
				return err
			case info.IsDir():
				to, err := c.folder(destination, nil)
				return cmp.Or(err, c.addContents(from, name, func() (string, error) { return to, nil }, 0))
			}
			to, err := place(match[1])
			if err != nil {
				return err
			}
			return c.addFile(from, name, info, to)
		})
	}
	return parts, err
}

// unpackIfArchive holds an archive to the same checks and limits as a layer.
func (c *copier) unpackIfArchive(name string) (tree, string, error) {
	itself := tree{Root: c.context.Root}
	file, err := files.Regular(c.context.OpenFile(name, files.ReadFlags, 0))
	if err != nil {
		return itself, name, nil // It is a folder, or copying it will tell.
	}
	defer file.Close()
	if c.context.hides(name) || !isArchive(file) {
		return itself, name, nil
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return itself, name, err
	}
	unpacked, err := c.UnpackWhole(c.Input(file))
	if err != nil {
		return itself, name, err
	}
	root, err := os.OpenRoot(unpacked.Tree)
	return tree{root, unpacked}, ".", err
}

func isArchive(from io.Reader) bool {
	plain, err := source.Decompress(from)
	if err != nil {
		return false
	}
	defer plain.Close()
	_, err = tar.NewReader(plain).Next()
	return err == nil
}

func (c *copier) leavesOut(from tree, name string, info fs.FileInfo) bool {
	if from.unpacked == nil && c.context.hides(name) {
		c.sayOnce(fmt.Sprintf("leaving out %s, which is hidden from sandboxes or holds credentials", text.Path(name)))
		return true
	}
	return !info.IsDir() && !info.Mode().IsRegular() && info.Mode()&fs.ModeSymlink == 0
}

// addContents asks for its folder in the image only when it has something to put there.
func (c *copier) addContents(from tree, folder string, to func() (string, error), depth int) error {
	names, err := files.SortedNames(from.Root, folder)
	if depth > files.MaxDepth {
		return files.ErrTooDeep
	}
	for _, base := range names {
		name := path.Join(folder, base)
		ignored := from.unpacked == nil && c.context.ignores(name)
		info, err := from.Lstat(name)
		switch {
		case ignored && (err != nil || !info.IsDir() || !c.context.ignored.Exclusions()), err == nil && c.leavesOut(from, name, info):
			continue
		case err != nil:
			return err
		}
		var made string
		place := func() (_ string, err error) {
			if made != "" {
				return made, nil
			}
			if made, err = to(); err == nil && info.IsDir() {
				made, err = c.folder(path.Join(made, base), c.header(from, name, info))
			}
			return made, err
		}
		if !ignored {
			_, err = place()
		}
		if err == nil && info.IsDir() {
			err = c.addContents(from, name, place, depth+1)
		} else if err == nil {
			err = c.addFile(from, name, info, path.Join(made, base))
		}
		if err != nil {
			return err
		}
	}
	return err
}

func (c *copier) header(from tree, name string, info fs.FileInfo) *tar.Header {
	header := &tar.Header{Mode: int64(files.Stat(info).Mode & 0o7777), ModTime: info.ModTime()}
	if from.unpacked != nil {
		if truth, differs := from.unpacked.Attributes[text.Raw(name)]; differs {
			header.Uid, header.Gid, header.Mode = truth.UID, truth.GID, truth.Mode
		}
	}
	return c.given(header)
}

// given applies --chown and --chmod.
func (c *copier) given(header *tar.Header) *tar.Header {
	if c.owner != nil {
		header.Uid, header.Gid = c.owner.UID, c.owner.GID
	}
	if c.mode != nil {
		header.Mode = *c.mode
	}
	return header
}

func (c *copier) addFile(from tree, name string, info fs.FileInfo, to string) (err error) {
	header := c.header(from, name, info)
	if info.Mode()&fs.ModeSymlink != 0 {
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = from.Readlink(name); err != nil {
			return err
		}
		return c.write(to, header, strings.NewReader(""))
	}
	file, err := files.Regular(from.OpenFile(name, files.ReadFlags, 0))
	if err != nil {
		return err
	}
	defer file.Close()
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err = c.write(to, header, file); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was read", text.Path(name))
	}
	return err
}

func (c *copier) write(name string, header *tar.Header, contents io.Reader) error {
	if header.Name, header.Format = name[1:], tar.FormatPAX; c.timeless {
		header.ModTime = time.Time{}
	}
	if err := c.out.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.CopyN(c.out, contents, header.Size)
	return err
}

// folder writes a folder and those above it, and gives its path with the image's links followed. Without a
// header, one that the image has stays as it is: an overlay shows the topmost layer's owner and mode.
func (c *copier) folder(name string, header *tar.Header) (string, error) {
	if c.folders[name] && header == nil {
		return name, nil
	}
	entry, found := c.base.Find(name)
	if name = entry.Path; name == "/" || c.folders[name] && header == nil {
		return name, nil
	}
	if _, err := c.folder(path.Dir(name), nil); err != nil {
		return "", err
	}
	switch truth, differs := c.truths[name]; {
	case header != nil:
	case found && !entry.IsDir():
		return "", fmt.Errorf("%s is a file in the image, and cannot be copied into", text.Path(name))
	case differs:
		header = &tar.Header{Uid: truth.UID, Gid: truth.GID, Mode: truth.Mode, ModTime: entry.ModTime()}
	case found:
		header = &tar.Header{Mode: int64(files.Stat(entry).Mode & 0o7777), ModTime: entry.ModTime()}
	default:
		header = c.given(&tar.Header{ModTime: time.Now()})
		header.Mode = 0o755
	}
	header.Typeflag, c.folders[name] = tar.TypeDir, true
	return name, c.write(name, header, strings.NewReader(""))
}
