package changes

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/ascii85"
	"fmt"
	"io"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// MaxPatchFile is the largest file whose contents a patch shows.
const MaxPatchFile = 64 << 20

// side is one version of a file in a patch.
type side struct {
	mode string
	data []byte
	// unavailable means that the contents are too large, or were not kept.
	unavailable bool
}

// Patch writes the pending changes in git's format. With binary, `git apply` can also make
// files that are not text.
func (k *Kept) Patch(out io.Writer, f Filter, binary bool) error {
	for i, isPending := range k.pending() {
		c := k.Changes[i]
		if !isPending || !k.picks(f, c) {
			continue
		}
		old, now := readSide(c.Old, k.basePath(i)), readSide(c.New, k.newPath(c))
		pairs := [][2]*side{{old, now}}
		// To git, a file that became a link is one deletion and one addition.
		if c.Old.Kind != c.New.Kind {
			pairs = [][2]*side{{old, nil}, {nil, now}}
		}
		if c.Masked {
			pairs = [][2]*side{{nil, now}}
		}
		for _, pair := range pairs {
			if _, err := io.WriteString(out, filePatch(k.Name(c), pair[0], pair[1], binary)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Contents gives the two versions of a line's file, or a link's targets. whole is false if one is too large, or was not kept.
func (k *Kept) Contents(line Line, largest int64) (old, now []byte, whole bool) {
	whole = true
	read := func(e Entry, path string) []byte {
		if e.Size > largest {
			whole = false
		} else if s := readSide(e, path); s != nil {
			whole = whole && !s.unavailable
			return s.data
		}
		return nil
	}
	if line.Letter != 'A' && !line.Masked {
		old = read(line.Old, k.basePath(line.index))
	}
	if line.Letter != 'D' {
		now = read(line.New, k.newPath(line.Change))
	}
	return old, now, whole
}

func readSide(e Entry, path string) *side {
	switch e.Kind {
	case Link:
		return &side{mode: "120000", data: []byte(e.Target)}
	case File:
		s := &side{mode: "100644", unavailable: e.Size > MaxPatchFile}
		if e.Mode&0o100 != 0 {
			s.mode = "100755"
		}
		if !s.unavailable {
			var err error
			s.data, err = files.Read(path, MaxPatchFile)
			s.unavailable = err != nil
		}
		return s
	default:
		return nil
	}
}

func filePatch(name string, old, now *side, binary bool) string {
	if old == nil && now == nil {
		return ""
	}
	a, b := text.Path("a/"+name), text.Path("b/"+name)
	header, modes, sameMode := fmt.Sprintf("diff --git %s %s\n", a, b), "", ""
	oldName, newName := blobName(old), blobName(now)
	switch {
	case old == nil:
		old, a, modes = &side{}, "/dev/null", "new file mode "+now.mode+"\n"
	case now == nil:
		now, b, modes = &side{}, "/dev/null", "deleted file mode "+old.mode+"\n"
	case old.mode != now.mode:
		modes = "old mode " + old.mode + "\nnew mode " + now.mode + "\n"
	default:
		sameMode = " " + now.mode
	}
	unavailable := old.unavailable || now.unavailable
	if !unavailable && oldName == newName {
		if modes == "" {
			return ""
		}
		return header + modes
	}
	header += modes
	differ := fmt.Sprintf("Binary files %s and %s differ\n", a, b)
	switch isText := !IsBinary(old.data) && !IsBinary(now.data); {
	case unavailable:
		return header + differ
	case !isText && binary:
		return header + "index " + oldName + ".." + newName + sameMode + "\nGIT binary patch\n" + literal(now.data) + literal(old.data)
	case !isText:
		return header + "index " + oldName[:7] + ".." + newName[:7] + sameMode + "\n" + differ
	}
	header += "index " + oldName[:7] + ".." + newName[:7] + sameMode + "\n"
	_, hunks, found := strings.Cut(string(diff.Diff("a", old.data, "b", now.data)), "\n+++ b\n")
	if !found {
		return header
	}
	return header + "--- " + withTab(a) + "\n+++ " + withTab(b) + "\n" + hunks
}

// withTab ends a name that has a space in it, as git does.
func withTab(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}

// IsBinary judges as git does.
func IsBinary(data []byte) bool { return bytes.IndexByte(data[:min(len(data), 8000)], 0) >= 0 }

func blobName(s *side) string {
	if s == nil {
		return strings.Repeat("00", sha1.Size)
	}
	return gitrepo.BlobName(sha1.Size, int64(len(s.data)), bytes.NewReader(s.data))
}

// literal encodes a whole file as a hunk of a binary patch: deflated, then in git's base 85.
func literal(data []byte) string {
	const (
		alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
		lengths  = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	)
	var deflated bytes.Buffer
	compressor := zlib.NewWriter(&deflated)
	_, _ = compressor.Write(data)
	_ = compressor.Close()
	var out strings.Builder
	fmt.Fprintf(&out, "literal %d\n", len(data))
	for deflated.Len() > 0 {
		line := deflated.Next(len(lengths))
		out.WriteByte(lengths[len(line)-1])
		padded := append(bytes.Clone(line), make([]byte, -len(line)&3)...)
		digits := make([]byte, ascii85.MaxEncodedLen(len(padded)))
		// The digits are those of ascii85, which also has a short form for four zeros.
		for _, digit := range bytes.ReplaceAll(digits[:ascii85.Encode(digits, padded)], []byte("z"), []byte("!!!!!")) {
			out.WriteByte(alphabet[digit-'!'])
		}
		out.WriteByte('\n')
	}
	return out.String() + "\n"
}
