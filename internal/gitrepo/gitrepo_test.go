package gitrepo

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Each reader here is compared with git itself.

type fixture struct {
	*testing.T
	user User
	top  string
}

func newFixture(t *testing.T, script string) (fixture, []Repo) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GIT_CONFIG_GLOBAL", "")
	f := fixture{t, User{Home: home, ConfigHome: home + "/.config"}, home + "/work"}
	if err := os.Mkdir(f.top, 0o700); err != nil {
		t.Fatal(err)
	}
	f.sh(script)
	repos, err := Open(f.top)
	if err != nil || len(repos) == 0 {
		t.Fatal(repos, err)
	}
	return f, repos
}

func (f fixture) sh(script string) string {
	f.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Env = f.top, []string{"HOME=" + f.user.Home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	output, err := command.CombinedOutput()
	if err != nil {
		f.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func TestConfigIsReadAsGitReadsIt(t *testing.T) {
	f, repos := newFixture(t, `git init -q -b trunk; git remote add origin https://git.test/team/a.git
		printf '\357\273\277[User] # comment\r\n Name = "A \\"B\\" #1"  C ; comment\r\n\tflag\n[url "a b.\\"c\\"]"]\n  key=one\\\ntwo\n[Old.Style]\nk = \\tv\n' > ~/.gitconfig
		n=0; for condition in gitdir:~/work/ gitdir:elsewhere/ gitdir/i:WORK/.git onbranch:tr* onbranch:main 'hasconfig:remote.*.url:https://git.test/team/**'; do
			n=$((n+1)); printf '[includeIf "%s"]\npath = part%s\n' "$condition" $n >> ~/.gitconfig; printf '[part]\nn%s = yes\n' $n > ~/part$n
		done`)
	var got []string
	for _, s := range f.user.Settings(repos[0]).Config {
		got = append(got, s.Name()+"="+s.Value)
	}
	want := strings.Split(strings.TrimSpace(strings.Replace(f.sh(`git config --list`), "user.flag\n", "user.flag=true\n", 1)), "\n")
	// The machine's own /etc/gitconfig comes first.
	if got = got[max(len(got)-len(want), 0):]; !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	config := f.user.Settings(repos[0]).Config
	if again := ParseConfig(config.String()); !slices.Equal(again, config) {
		t.Errorf("written and read again: %q", again)
	}
}

func TestCredentialsAreRedacted(t *testing.T) {
	for _, source := range []string{
		"[remote \"o\"]\nurl = https://u:SECRET@h.test/r", "[remote \"o\"]\n# url = https://SECRET@h.test/r", "[url \"https://SECRET@h.test/\"]\ninsteadOf = x",
		"[http]\nextraHeader = Authorization: SECRET", "[credential]\nhelper = \"!echo password=SECRET\"", "[sendemail]\nsmtpPass = SECRET",
		"[http]\nproxy = http://u:p@SECRET@h.test", "[remote \"o\"]\nurl = ssh://git:SECRET@h.test/r",
	} {
		if clean, changed := RedactConfig("[core]\nbare = false\n" + source); !changed || strings.Contains(clean, "SECRET") || !strings.Contains(clean, "bare") {
			t.Errorf("%q gives %q", source, clean)
		}
	}
	if _, changed := RedactConfig("[remote \"o\"]\nurl = git@h.test:r\npushurl = ssh://git@h.test/r@1\n[user]\nemail = a@b.test"); changed {
		t.Error("a file without credentials was changed")
	}
}

func TestTrackedAgreesWithGitForEveryKindOfIndex(t *testing.T) {
	for name, kind := range map[string][2]string{
		"version 2": {"", ""}, "version 3": {"", "git update-index --skip-worktree a"}, "version 4": {"", "git update-index --index-version 4"},
		"split": {"", "git update-index --split-index"}, "sha256": {"--object-format=sha256", ""},
	} {
		t.Run(name, func(t *testing.T) {
			long := strings.Repeat("x", 200)
			f, repos := newFixture(t, "git init -q "+kind[0]+"; mkdir -p d/e d-1 "+long+"; touch .env a ab d/e/f d.txt d-1/g "+long+"/y z; git add -A; "+kind[1])
			want := map[string]bool{".env": true, "a": true, "d": true, "d/e": true, "d/e/f": true, "z": true, long + "/y": true, ".en": false, "d/f": false, "d-": false, "zz": false}
			var paths []string
			for path := range want {
				paths = append(paths, filepath.Join(f.top, path))
			}
			got, err := Tracked(repos, paths, CurrentIndex)
			for path, tracked := range want {
				if err != nil || IsEmptyBlob(got[filepath.Join(f.top, path)]) != tracked {
					t.Errorf("%s: want %v, error %v", path, tracked, err)
				}
			}
		})
	}
}

func TestIgnoreAgreesWithGit(t *testing.T) {
	f, repos := newFixture(t, `git init -q; mkdir -p ~/.config/git sub
		echo '*.swp' > ~/.config/git/ignore; echo excluded > .git/info/exclude
		printf '%s\r\n' '# comment' '*.o' '!keep.o' /top 'build/' 'doc/*.html' '**/gen' 'logs/**' '!logs/kept' 'a/**/z' '\#hash' '{x,y}' 'n[[:digit:]]' '[!a]b' 'spaced  ' > .gitignore
		printf '!*.o\n/local\n!build/x\n' > sub/.gitignore
		for folder in . sub sub/deep build sub/build doc doc/more logs a/b/c gen; do
			mkdir -p $folder; (cd $folder; touch x.o keep.o top local i.html z kept x '{x,y}' '#hash' n1 na ab bb spaced f.swp excluded)
		done; touch doc/build`)
	ignored := strings.Split(f.sh(`find . -name .git -prune -o -mindepth 1 -print | cut -c3- | git check-ignore --stdin`), "\n")
	ignore := NewIgnore(repos, f.user)
	for _, path := range strings.Fields(f.sh(`find . -name .git -prune -o -mindepth 1 -print | cut -c3-`)) {
		info, err := os.Stat(filepath.Join(f.top, path))
		if want := slices.Contains(ignored, path); err != nil || ignore.Matches(filepath.Join(f.top, path), info.IsDir()) != want {
			t.Errorf("%s: want ignored = %v", path, want)
		}
	}
	if len(ignored) < 50 {
		t.Errorf("git ignores only %q", ignored)
	}
}
