package test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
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

// testdata/stored/2 is of the first release that kept a record. Its receipts cover its paths, so it was
// made and is opened at /home/user. Beside the state it has the user's policy.toml, and signer.pem in the place
// of the signing key. It was made from recordedProject, with `echo always` as the approval command, by:
//
//	paddock policy trust
//	paddock run --name old -- true; paddock gc
//	paddock run --name recorded -- sh -c "$recordedScript"
//	paddock apply recorded a.txt
const (
	recordedProject = storedProject + `
		printf '%s\n' '[network]' 'allow = ["api.test"]' 'ask = ["db.test:5432"]' '[commands]' 'ask = ["uname"]' 'deny = ["nproc"]' 'allow = ["git push"]' \
			'[approval]' 'timeout = "1m"' '[record]' 'trace = false' 'stop_on = ["mining"]' >> paddock.toml`
	recordedScript = `uname; nproc; getent hosts refused.test; bash -c 'echo hello > /dev/tcp/203.0.113.20/25'
		echo more >> a.txt; echo '{"scripts": {"postinstall": "make"}}' > package.json; git add a.txt package.json; git commit -qm guest
		echo '#!/bin/sh' > tool; chmod +x tool`
)

// moveHome makes the home folder /home/user, which only the lab's own mounts allow.
func (l *lab) moveHome() {
	l.must(os.Rename(l.home, l.base+"/user"))
	l.must(unix.Mount(l.base, "/home", "", unix.MS_BIND, ""))
	l.home, l.project, l.env = "/home/user", "/home/user/project", append(l.env, "HOME=/home/user")
}

func TestWhatTheFirstReleaseWithARecordStoredStillVerifies(t *testing.T) {
	inLab(t, func(l *lab) {
		l.moveHome()
		l.sh(recordedProject + "; echo more >> a.txt")
		l.restore("2")
		l.sh(`cd ` + stateFolder + `; mkdir -p ~/.config/paddock; mv policy.toml ~/.config/paddock; mv signer.pem ~`)
		const key = "--key=/home/user/signer.pem"
		l.paddock("verify", "recorded", key).exits(0).has("intact and complete", "the kept changes match")
		l.paddock("verify", "old", key).exits(0)
		l.paddock("receipt", "recorded").exits(0).has("record.stop_on = mining", "1 approved", "apply 1 path")
		l.paddock("log", "recorded", "--denied").exits(0).has("nproc", "refused.test", "203.0.113.20:25")
		l.paddock("why", "recorded").exits(0).has("refused.test")
		l.equal("the refusals", len(l.list()[0].Network.Refused), 2)
		l.paddock("diff", "--findings", "recorded").exits(0).has("serious  package.json:1", "notice   tool:1")
		l.try(`cp -r ` + folderOf("recorded") + ` ~/copy; sed -i 3d ~/copy/record.jsonl; paddock verify ~/copy ` + key).exits(3)

		l.paddock("undo", "recorded").exits(0)
		l.paddock("apply", "recorded").exits(4)
		l.paddock("apply", "recorded", "--held").exits(0)
		l.try(`git status --porcelain; git log --format=%s`).prints(" M paddock.toml", "?? tool", "guest", "first")

		l.run(`uname; nproc || echo $?`).prints("Linux", "126")
		l.equal("the questions after an answer of always", len(l.logged("--kind", "ask")), 0)
	})
}

// testdata/stored/3 is the first release's serve folder. Its key made a template with a folder and a variable, a
// sandbox of that, and a snapshot, each of which added a line to one file; the sandbox then added one more, and was paused.
func TestWhatTheFirstServerStoredStillOpens(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.sh(`umask 077; mkdir -p ` + stateFolder)
	w.restore("3")
	s := w.serve("--pool", "0").as("e2b_f81a928dd95711f21584774a028a23cae5524e55")
	s.create("built:v1").exec("cat file; echo $A").prints("built", "built")
	s.create("taken").exec("cat file; echo $B").prints("built", "taken", "own")
	const id = "i9a2881d3d5d9767c13803824"
	s.call("GET /sandboxes/"+id).is(200, `"state":"paused"`, `"kind":"stored"`, `"allowPublicTraffic":false`, `"memoryMB":256`)
	resumed := box{served: s, id: id, token: s.call("POST /v2/sandboxes/" + id + "/connect").is(201).field("envdAccessToken")}
	resumed.exec("cat file; echo $A $B").prints("built", "taken", "paused", "built own")
	s.call("POST /v2/sandboxes", `{"templateID":"base"}`).is(429, "3 sandboxes")
	s.call("GET /paddock/v1/sandboxes/4352aa2a-3a95-40c1-8e3e-230b662d668c").is(200, `"ended"`)
}
