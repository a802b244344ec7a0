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

type search struct {
	project string
	top     int
	// valid holds the cached listings that still are.
	valid    map[string]listing
	listings []listing
	// read counts the entries that the cache did not spare us.
	read int
}

// Search gives the findings of a search that is under way.
type Search func() findings

// StartSearch starts looking for .env files. cache is a file that speeds that up.
func StartSearch(project, cache string) Search {
	search := sync.OnceValue(func() findings { return searchSecrets(project, cache) })
	go search()
	return search
}

// searchSecrets finds the files that hold credentials, and the repositories, near the project's
// top. With the cache, it costs one stat for each folder and nothing for each file.
func searchSecrets(project, cache string) findings {
	top, err := unix.Open(project, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return findings{}
	}
	defer unix.Close(top)
	s := search{project: project, top: top, listings: readCache(cache)}
	if !s.validate() {
		s.valid = map[string]listing{}
		for _, l := range s.listings {
			s.valid[l.path] = l
		}
		s.listings = nil
		s.visit(".", 0)
	}
	if s.read >= worthCaching || s.read > 0 && len(s.listings) >= worthCaching/10 {
		writeCache(cache, s.listings)
	}
	return s.findings()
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
func (s *search) validate() bool {
	const share = 1024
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

func (s *search) changeTime(folder string) int64 {
	var status unix.Stat_t
	if unix.Fstatat(s.top, folder, &status, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return -1
	}
	return status.Ctim.Nano()
}

func names(joined string) iter.Seq[string] {
	return strings.FieldsFuncSeq(joined, func(c rune) bool { return c == '/' })
}

func (s *search) visit(folder string, depth int) {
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

func (s *search) list(folder string, depth int) listing {
	var folders, secrets []string
	entries, _ := os.ReadDir(filepath.Join(s.project, folder))
	s.read += 1 + len(entries)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ".git":
			if entry.IsDir() && depth > 0 {
				secrets = append(secrets, name)
			}
		case !entry.IsDir() && (hostview.IsSecretName(name) || name == ".npmrc"):
			secrets = append(secrets, name)
		case entry.IsDir() && depth < SearchDepth && name != "node_modules":
			folders = append(folders, name)
		}
	}
	return listing{path: folder, folders: strings.Join(folders, "/"), secrets: strings.Join(secrets, "/")}
}

func (s *search) findings() findings {
	var found findings
	for _, l := range s.listings {
		if l.secrets == "" {
			continue
		}
		for name := range names(l.secrets) {
			if path := filepath.Join(s.project, l.path, name); name == ".git" {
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
