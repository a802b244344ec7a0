package test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// testdata/stored has a state folder from each released format version, with "@HOME@" for the home
// folder. Never edit one: every later release must open it. Each was made from storedProject by:
//
//	paddock policy trust
//	paddock run --name stored -- sh -c 'echo more >> a.txt; rm b.txt; ln -s a.txt link; git add -A; git commit -m guest
//		echo x > .envrc; mkdir build; echo o > build/a.o'
//	paddock apply stored a.txt
const storedProject = `export GIT_AUTHOR_DATE='2026-01-01T00:00:00Z' GIT_COMMITTER_DATE='2026-01-01T00:00:00Z'; umask 022
	printf 'version = 1\n[env]\npass = ["GIVEN"]\n[limits]\nmemory = "1G"\n' > paddock.toml
	git init -q; echo one > a.txt; echo two > b.txt; echo /build/ > .gitignore; git add -A; git commit -qm first`

// restore lays a stored state folder into the world. Its files have a suffix, which keeps git and Go from reading them.
func (w *world) restore(version string) {
	folder := filepath.Join("testdata", "stored", version)
	project := fmt.Sprintf("%x", sha256.Sum256([]byte(w.project)))[:24]
	w.must(filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		place := strings.NewReplacer(folder, w.home+"/.local/state/paddock", "PROJECT", project, ".stored", "").Replace(path)
		if link, ok := strings.CutSuffix(place, ".link"); ok {
			w.sh(fmt.Sprintf(`mkdir -p %s; ln -s %s %s`, filepath.Dir(link), data, link))
		} else {
			w.write(place, strings.ReplaceAll(string(data), "@HOME@", w.home))
		}
		return err
	}))
}

func TestWhatFormatVersion1StoredStillOpens(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.sh(storedProject + "; echo more >> a.txt")
	w.restore("1")
	w.equal("the listing", fmt.Sprint(w.list()[0].Name, " ", w.list()[0].Changes), "stored {2 0 1 1 1 1 }")
	w.paddock("diff", "stored").has("# 1 commit on main", "-two", "+a.txt", ".envrc: held")
	w.paddock("undo", "stored").exits(0)
	w.try(`git status --porcelain`).prints()
	w.paddock("apply", "stored", "--held", "--ignored").exits(0)
	w.try(`git status --porcelain; git log --format=%s; cat link build/a.o`).prints("?? .envrc", "guest", "first", "one", "more", "o")
	w.env = append(w.env, "GIVEN=trusted")
	w.run(`echo $GIVEN`).prints("trusted")
}
