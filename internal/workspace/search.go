package workspace

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
)

// SearchDepth is how many folders below the project's top .env files are looked for.
const SearchDepth = 2

const (
	cacheHeader = "paddock search 1\x00"
	// worthCaching is the number of entries from which reading folders costs more than a cache.
	worthCaching = 1000
)

// findings are absolute paths.
type findings struct{ secrets, gitDirs []string }

// listing is what matters of one folder: the names of its folders, and of its secrets, each
// list joined by slashes. It is valid while the folder's change time is the same.
type listing struct{ changed, folders, secrets string }

type search struct {
	findings
	project string
	top     int
	cached  map[string]listing
	next    strings.Builder
	// read counts the entries that the cache did not spare us.
	read int
}

// searchSecrets finds the files that hold credentials, and the repositories, near the project's
// top. With the cache, it costs one stat for each folder and nothing for each file.
func searchSecrets(project, cache string) findings {
	top, err := unix.Open(project, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return findings{}
	}
	defer unix.Close(top)
	s := search{project: project, top: top, cached: readCache(cache)}
	s.visit(".", 0)
	if s.read >= worthCaching && os.MkdirAll(filepath.Dir(cache), 0o700) == nil {
		_ = files.Replace(cache, []byte(cacheHeader+s.next.String()), files.Unsynced)
	}
	return s.findings
}

func readCache(path string) map[string]listing {
	data, _ := os.ReadFile(path)
	rest, ok := strings.CutPrefix(string(data), cacheHeader)
	if !ok {
		return nil
	}
	fields := strings.Split(rest, "\x00")
	cached := make(map[string]listing, len(fields)/4)
	// The last field is empty, unless the file was cut short.
	for ; len(fields) > 4; fields = fields[4:] {
		cached[fields[0]] = listing{fields[1], fields[2], fields[3]}
	}
	return cached
}

func (s *search) visit(folder string, depth int) {
	var status unix.Stat_t
	if unix.Fstatat(s.top, folder, &status, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	changed := strconv.FormatInt(status.Ctim.Nano(), 36)
	known := s.cached[folder]
	if known.changed != changed {
		known = s.list(folder, depth)
		// A folder that changed a moment ago could change again and keep its time.
		if age := time.Since(time.Unix(status.Ctim.Unix())); age > 2*time.Second || status.Ctim.Nsec != 0 && age > time.Second/10 {
			known.changed = changed
		}
	}
	for _, field := range []string{folder, known.changed, known.folders, known.secrets} {
		s.next.WriteString(field)
		s.next.WriteByte(0)
	}
	isSlash := func(c rune) bool { return c == '/' }
	for name := range strings.FieldsFuncSeq(known.secrets, isSlash) {
		s.addSecret(filepath.Join(s.project, folder, name))
	}
	for name := range strings.FieldsFuncSeq(known.folders, isSlash) {
		switch {
		case name != ".git":
			s.visit(folder+"/"+name, depth+1)
		case depth > 0:
			s.gitDirs = append(s.gitDirs, filepath.Join(s.project, folder, name))
		}
	}
}

func (s *search) list(folder string, depth int) listing {
	var folders, secrets []string
	open, err := os.Open(filepath.Join(s.project, folder))
	if err != nil {
		return listing{}
	}
	defer open.Close()
	entries, _ := open.ReadDir(-1)
	s.read += len(entries)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case !entry.IsDir() && (hostview.IsSecretName(name) || name == ".npmrc"):
			secrets = append(secrets, name)
		case entry.IsDir() && (name == ".git" || depth < SearchDepth && name != "node_modules"):
			folders = append(folders, name)
		}
	}
	return listing{folders: strings.Join(folders, "/"), secrets: strings.Join(secrets, "/")}
}

func (s *search) addSecret(path string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	// Most .npmrc files hold settings that a build needs, and no token.
	if filepath.Base(path) == ".npmrc" {
		if data, err := files.Read(path, 1<<20); err == nil && !strings.Contains(string(data), "_auth") && !strings.Contains(string(data), "_password") {
			return
		}
	}
	s.secrets = append(s.secrets, path)
}
