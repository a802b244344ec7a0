package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// AddAlways appends a lasting yes to the user's file. An empty project means every project.
func AddAlways(userFile, project, scope string) error {
	if err := addAlways(userFile, project, scope); err != nil {
		return fmt.Errorf("cannot keep the answer in %s: %w", userFile, err)
	}
	return nil
}

func addAlways(path, project, scope string) error {
	if !utf8.ValidString(project + scope) {
		return errors.New("the project's path is not UTF-8")
	}
	path, err := linkTarget(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// The folder is locked, since the file is replaced.
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(folder.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return err
	}
	old, err := files.Read(path, MaxFileSize)
	if err != nil && !files.Missing(err) {
		return err
	}
	updated, err := withAlways(path, old, project, scope)
	if err != nil || bytes.Equal(old, updated) {
		return err
	}
	return replaceKeepingMode(path, updated)
}

// linkTarget follows links, also to a file that does not exist yet.
func linkTarget(path string) (string, error) {
	const mostLinks = 40
	for range mostLinks {
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // It is no link. Any other fault shows when it is read.
		}
		path = absoluteFrom(files.Resolve(filepath.Dir(path)), target)
	}
	return "", unix.ELOOP
}

func absoluteFrom(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}

// withAlways gives the file's new contents, which are sure to parse.
func withAlways(name string, old []byte, project, scope string) ([]byte, error) {
	places := Places{Home: "/", Base: "/"}
	before, err := Parse(name, old, places)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(before.Settings, func(s Setting) bool {
		always, ok := s.entry.(Always)
		return ok && always.Scope == scope && always.Project == project
	}) {
		return old, nil
	}
	decoded, _ := decodeText(old)
	entry := "[[always]]\n"
	if project != "" {
		entry += "project = " + quoted(project) + "\n"
	}
	entry += "allow = " + quoted(scope) + "\n"
	if len(decoded) > 0 {
		if entry = "\n" + entry; !bytes.HasSuffix(decoded, []byte("\n")) {
			entry = "\n" + entry
		}
	}
	if bytes.Contains(decoded, []byte("\r\n")) {
		entry = strings.ReplaceAll(entry, "\n", "\r\n")
	}
	for mark, order := range map[string]unicode.Endianness{"\xff\xfe": unicode.LittleEndian, "\xfe\xff": unicode.BigEndian} {
		if bytes.HasPrefix(old, []byte(mark)) {
			if entry, err = unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(entry); err != nil {
				return nil, err
			}
		}
	}
	updated := slices.Concat(old, []byte(entry))
	if len(updated) > MaxFileSize {
		return nil, errors.New("the file is full; remove some answers")
	}
	if _, err := Parse(name, updated, places); err != nil {
		return nil, fmt.Errorf("it would not be valid: %w", err)
	}
	return updated, nil
}

// quoted gives a TOML string in which nothing is invisible.
func quoted(value string) string {
	var out strings.Builder
	for _, c := range value {
		switch {
		case c == '"' || c == '\\':
			out.WriteString(`\` + string(c))
		case !strconv.IsPrint(c):
			fmt.Fprintf(&out, `\U%08X`, c)
		default:
			out.WriteRune(c)
		}
	}
	return `"` + out.String() + `"`
}

// replaceKeepingMode leaves the old file or the new one, whenever it is killed.
func replaceKeepingMode(path string, data []byte) error {
	old, statErr := os.Stat(path)
	if statErr == nil && old.Mode().Perm()&0o200 == 0 {
		return fs.ErrPermission
	}
	next, err := os.CreateTemp(filepath.Dir(path), ".policy-*")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = next.Write(data)
	if statErr == nil {
		// Only root can give a file away, and only root needs to.
		_ = next.Chown(int(files.Stat(old).Uid), int(files.Stat(old).Gid))
		err = errors.Join(err, next.Chmod(old.Mode().Perm()))
	}
	if err := errors.Join(err, next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), path)
}
