package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func answersIn(t *testing.T, path string) Approval {
	t.Helper()
	file, err := ReadFile(path, places)
	must(t, err)
	p, err := Resolve(defaults(), Layer{}, file.Layer)
	must(t, err)
	return p.Approval
}

func TestAnAnswerIsAppendedAsTheFileIsWritten(t *testing.T) {
	const mine, added = "# mine\n[limits]\npids = 9 # few", "\n\n[[always]]\nproject = \"/p\"\nallow = \"command git push\"\n"
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	wide := func(s string) string {
		encoded, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf(s))
		return encoded
	}
	for before, want := range map[string]string{
		"": added[2:], mine: mine + added, mine + "\n": mine + added, "\ufeff" + crlf(mine): "\ufeff" + crlf(mine+added), wide(mine): wide(mine + added),
	} {
		path := filepath.Join(t.TempDir(), "policy.toml")
		must(t, os.WriteFile(path, []byte(before), 0o640))
		for range 2 {
			must(t, AddAlways(path, "/p", "command git push"))
		}
		got, _ := os.ReadFile(path)
		if info, _ := os.Stat(path); string(got) != want || info.Mode().Perm() != 0o640 {
			t.Errorf("got %q with mode %v, want %q", got, info.Mode(), want)
		}
	}
}

func TestAnswersAtOnceThroughALinkAreAllKept(t *testing.T) {
	folder := t.TempDir()
	link, target := filepath.Join(folder, "policy.toml"), filepath.Join(folder, "dotfiles", "paddock.toml")
	must(t, os.Symlink("dotfiles/paddock.toml", link))
	project := func(i int) string { return fmt.Sprintf("/p/%d \"$x*\\\n[[always]]\x1b", i) }
	const count = 8
	var adding sync.WaitGroup
	for i := range count {
		adding.Go(func() {
			if err := AddAlways(link, project(i), "command psql with destructive SQL"); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	approval := answersIn(t, target)
	for i := range count {
		if _, ok := approval.Answered(project(i), Verdict{Action: Ask, Scope: "command psql with destructive SQL"}); !ok || len(approval.Always) != count {
			t.Fatalf("answer %d is not among %v", i, approval.Always)
		}
	}
}

func TestAFileThatCannotTakeAnAnswerIsLeftAlone(t *testing.T) {
	for _, before := range []string{"[limits", "always = [{allow = 'command x'}]", "#" + strings.Repeat("x", MaxFileSize-10)} {
		path := filepath.Join(t.TempDir(), "policy.toml")
		must(t, os.WriteFile(path, []byte(before), 0o600))
		err := AddAlways(path, "/p", "command git push")
		if after, _ := os.ReadFile(path); err == nil || string(after) != before {
			t.Errorf("%.20q gives %v, and becomes %.80q", before, err, after)
		}
	}
}
