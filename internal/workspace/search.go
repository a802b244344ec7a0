package workspace

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// SearchDepth is how many folders below the project's top .env files are looked for.
const SearchDepth = 2

const (
	cacheMark = "paddock search, version 1"
	// worthCaching is the number of entries from which reading folders costs more than a cache.
	worthCaching = 1000
)

// findings are absolute paths.
type findings struct{ secrets, gitDirs []string }

// listing is what matters of one folder: the names of its folders, and of its secrets, each
// list joined by slashes. It is valid while the folder's change time is the same.
type listing struct{ path, changed, folders, secrets string }

// Search finds the files that hold credentials, and the repositories, near the project's top.
//
// A large project has a cache, from which the workspace is built at once. Confirm then costs one
// stat for each folder, and nothing for each file, and can run while the guest makes its mounts.
type Search struct {
	Project string
	// Cache is the file that remembers the last search. A search with Whole has none.
	Cache string
	// Whole is a folder of the project to search to any depth.
	Whole string

	top      int
	listings []listing
	// valid holds the cached listings that still are.
	valid map[string]listing
	// read counts the entries that the cache did not spare us.
	read      int
	found     findings
	confirmed bool
}

// guess gives what the cache says, or failing that, the truth.
func (s *Search) guess() findings {
	if s.confirmed {
		return s.found
	}
	if s.listings = readCache(s.Cache); s.listings == nil {
		s.Confirm()
	} else {
		s.found = s.findings()
	}
	return s.found
}

// Confirm reports whether the workspace hides what it must. No command may run before it has said
// so. After a no, the workspace must be prepared again, and is then right.
func (s *Search) Confirm() bool {
	if s.confirmed {
		return true
	}
	guessed := s.found
	// Without it every folder fails its check, and is read.
	s.top, _ = unix.Open(s.Project, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	defer unix.Close(s.top)
	if s.confirmed = true; s.validate() {
		return true
	}
	s.valid = map[string]listing{}
	for _, l := range s.listings {
		s.valid[l.path] = l
	}
	hadCache := s.listings != nil
	s.listings = nil
	s.visit(".", 0)
	if s.Cache != "" && (hadCache || s.read >= worthCaching) {
		writeCache(s.Cache, s.listings)
	}
	s.found = s.findings()
	return slices.Equal(guessed.secrets, s.found.secrets) && slices.Equal(guessed.gitDirs, s.found.gitDirs)
}

func readCache(path string) []listing {
	data, _ := files.Read(path, 1<<30)
	// The mark is last, so that a file which was cut short is not believed.
	rest, whole := strings.CutSuffix(string(data), cacheMark)
	if !whole {
		return nil
	}
	listings := make([]listing, strings.Count(rest, "\x00")/4)
	for i := range listings {
		l := &listings[i]
		for _, field := range []*string{&l.path, &l.changed, &l.folders, &l.secrets} {
			*field, rest, _ = strings.Cut(rest, "\x00")
		}
	}
	return listings
}

func writeCache(path string, listings []listing) {
	var data []byte
	for _, l := range listings {
		data = append(data, l.path+"\x00"+l.changed+"\x00"+l.folders+"\x00"+l.secrets+"\x00"...)
	}
	if os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = files.Replace(path, append(data, cacheMark...), files.Unsynced)
	}
}

// validate blanks each cached listing that is out of date, and reports whether none was.
func (s *Search) validate() bool {
	const share = 512
	var workers sync.WaitGroup
	for part := range slices.Chunk(s.listings, share) {
		workers.Go(func() {
			for i, l := range part {
				if changed, _ := strconv.ParseInt(l.changed, 36, 64); changed != s.changeTime(l.path) {
					part[i] = listing{}
				}
			}
		})
	}
	workers.Wait()
	return len(s.listings) > 0 && !slices.Contains(s.listings, listing{})
}

func (s *Search) changeTime(folder string) int64 {
	var status unix.Stat_t
	if unix.Fstatat(s.top, folder, &status, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return -1
	}
	return status.Ctim.Nano()
}

func names(joined string) iter.Seq[string] {
	return strings.FieldsFuncSeq(joined, func(c rune) bool { return c == '/' })
}

func (s *Search) visit(folder string, depth int) {
	l, known := s.valid[folder]
	if !known {
		changed := time.Unix(0, s.changeTime(folder))
		l = s.list(folder, depth)
		// A folder that changed a moment ago could change again and keep its time.
		if age := time.Since(changed); age > 2*time.Second || changed.Nanosecond() != 0 && age > time.Second/10 {
			l.changed = strconv.FormatInt(changed.UnixNano(), 36)
		}
	}
	s.listings = append(s.listings, l)
	for name := range names(l.folders) {
		s.visit(filepath.Join(folder, name), depth+1)
	}
}

func (s *Search) list(folder string, depth int) listing {
	var folders, secrets []string
	entries, _ := os.ReadDir(filepath.Join(s.Project, folder))
	s.read += 1 + len(entries)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ".git":
			if entry.IsDir() && depth > 0 {
				secrets = append(secrets, name)
			}
		case !entry.IsDir() && (hostview.IsSecretName(name) || name == ".npmrc"):
			secrets = append(secrets, name)
		case entry.IsDir() && (depth < SearchDepth && name != "node_modules" || s.needsForWhole(folder, name)):
			folders = append(folders, name)
		}
	}
	return listing{path: folder, folders: strings.Join(folders, "/"), secrets: strings.Join(secrets, "/")}
}

func (s *Search) needsForWhole(folder, name string) bool {
	if s.Whole == "" {
		return false
	}
	path := filepath.Join(s.Project, folder, name)
	return files.Within(s.Whole, path) || files.Within(path, s.Whole)
}

func (s *Search) findings() findings {
	var found findings
	for _, l := range s.listings {
		if l.secrets == "" {
			continue
		}
		for name := range names(l.secrets) {
			if path := filepath.Join(s.Project, l.path, name); name == ".git" {
				found.gitDirs = append(found.gitDirs, path)
			} else if holdsSecrets(path) {
				found.secrets = append(found.secrets, path)
			}
		}
	}
	return found
}

func holdsSecrets(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || filepath.Base(path) != ".npmrc" {
		return err == nil && info.Mode().IsRegular()
	}
	// Most .npmrc files hold settings that a build needs, and no token.
	data, err := files.Read(path, 1<<20)
	settings := string(data)
	return err != nil || strings.Contains(settings, "_auth") || strings.Contains(settings, "_password") || text.RedactURLs(settings) != settings
}
