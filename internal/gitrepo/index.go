package gitrepo

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Tracked gives, for those of some absolute paths that an index lists, the object that it has for
// the path or, for a folder, for a file below it.
// indexOf gives the folder that holds a repository's index.
func Tracked(repos []Repo, paths []string, indexOf func(Repo) string) (map[string]string, error) {
	wanted := map[Repo]map[string]string{}
	for _, path := range paths {
		if repo, rest, ok := innermost(repos, path); ok {
			if wanted[repo] == nil {
				wanted[repo] = map[string]string{}
			}
			wanted[repo][rest] = ""
		}
	}
	tracked := map[string]string{}
	for repo, names := range wanted {
		for _, index := range append(SharedIndexes(indexOf(repo)), filepath.Join(indexOf(repo), "index")) {
			if err := markTracked(index, repo.HashSize(), names); err != nil && !files.Missing(err) {
				return nil, fmt.Errorf("cannot read the git index %s: %w", index, err)
			}
		}
		for name, found := range names {
			tracked[filepath.Join(repo.WorkTree, name)] = found
		}
	}
	return tracked, nil
}

// CurrentIndex is the indexOf for Tracked that reads the host's index as it is now.
func CurrentIndex(repo Repo) string { return repo.GitDir }

func innermost(repos []Repo, path string) (found Repo, rest string, ok bool) {
	for _, repo := range repos {
		if below, inside := files.Below(repo.WorkTree, path); inside && below != "." && len(repo.WorkTree) > len(found.WorkTree) {
			found, rest, ok = repo, below, true
		}
	}
	return found, rest, ok
}

// HashSize gives the length in bytes of the repository's object names.
func (r Repo) HashSize() int {
	if r.Only("extensions.objectformat").Get("extensions.objectformat") == "sha256" {
		return sha256.Size
	}
	return sha1.Size
}

// Only gives the named settings of the repository's own configuration file.
func (r Repo) Only(names ...string) Config {
	return slices.DeleteFunc(readConfig(filepath.Join(r.CommonDir, "config")), func(s Setting) bool { return !slices.Contains(names, s.Name()) })
}

// BlobName gives git's name for the contents of a file of some size.
func BlobName(hashSize int, size int64, contents io.Reader) string {
	hash := sha1.New()
	if hashSize == sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "blob %d\x00", size)
	_, _ = io.Copy(hash, contents)
	return hex.EncodeToString(hash.Sum(nil))
}

// IsEmptyBlob reports whether an object is the file with no contents.
func IsEmptyBlob(object string) bool {
	return object == BlobName(len(object)/2, 0, strings.NewReader(""))
}

func markTracked(index string, hashSize int, names map[string]string) error {
	file, err := files.Open(index)
	if err != nil {
		return err
	}
	defer file.Close()
	// Entries are sorted, so each name is settled when they pass it: as a file, and as a folder.
	var stops []string
	for name := range names {
		stops = append(stops, name, name+"/")
	}
	slices.Sort(stops)
	return scanIndex(bufio.NewReaderSize(file, 64<<10), hashSize, func(entry, object []byte) bool {
		for ; len(stops) > 0 && stops[0] <= string(entry); stops = stops[1:] {
			name, isFolder := strings.CutSuffix(stops[0], "/")
			if name == string(entry) || isFolder && bytes.HasPrefix(entry, []byte(stops[0])) {
				names[name] = hex.EncodeToString(object)
			}
		}
		return len(stops) > 0
	})
}

// scanIndex visits the paths of an index of version 2, 3 or 4 until visit says no.
func scanIndex(in *bufio.Reader, hashSize int, visit func(path, object []byte) bool) error {
	const statSize, extendedFlag = 40, 0x40
	header := make([]byte, 12)
	if _, err := io.ReadFull(in, header); err != nil {
		return err
	}
	version := binary.BigEndian.Uint32(header[4:])
	if string(header[:4]) != "DIRC" || version < 2 || version > 4 {
		return errors.New("it has an unknown format")
	}
	var path, object []byte
	for range binary.BigEndian.Uint32(header[8:]) {
		size := statSize + hashSize + 2
		fixed, err := in.Peek(size)
		if err != nil {
			return err
		}
		object = append(object[:0], fixed[statSize:statSize+hashSize]...)
		if fixed[size-2]&extendedFlag != 0 {
			size += 2
		}
		_, _ = in.Discard(size)
		// Version 4 says how much to cut from the end of the last path; the others start afresh.
		cut := len(path)
		if version == 4 {
			cut = readOffset(in)
		}
		suffix, err := in.ReadSlice(0)
		if err != nil || cut < 0 || cut > len(path) {
			return errors.New("it is damaged")
		}
		path = append(path[:len(path)-cut], suffix[:len(suffix)-1]...)
		if version < 4 {
			_, _ = in.Discard(-(size + len(suffix)) & 7)
		}
		if !visit(path, object) {
			break
		}
	}
	return nil
}

// readOffset reads git's own kind of variable-length number.
func readOffset(in *bufio.Reader) int {
	value := -1
	for more := true; more; {
		c, _ := in.ReadByte()
		value, more = (value+1)<<7|int(c&0x7f), c&0x80 != 0
	}
	return value
}
