package test

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// offline runs a script on the host, where no tool can reach anything.
func (w *world) offline(script string) result {
	w.Helper()
	return w.launch(w.command(need(w.T, "unshare"), "-rn", "sh", "-ec", script)).wait()
}

// drafted runs `init --print`, which must give away no credential, and gives the allowed hosts.
func (w *world) drafted() (result, string) {
	w.Helper()
	r := w.offline(`paddock init --print`).exits(0).lacks("made-up")
	var draft struct{ Network struct{ Allow []string } }
	err := toml.Unmarshal([]byte(r.stdout), &draft)
	r.check(err == nil, "not TOML: %v", err)
	return r, strings.Join(draft.Network.Allow, " ")
}

func (w *world) drafts(hosts ...string) result {
	w.Helper()
	r, allowed := w.drafted()
	return r.check(allowed == strings.Join(hosts, " "), "want the hosts %q", hosts)
}

// fakeTool puts a script of the user's own first on PATH.
func (w *world) fakeTool(name, script string) {
	w.Helper()
	w.write(w.home+"/fakes/"+name, "#!/bin/sh\n"+script+"\n")
	w.sh(`chmod +x ~/fakes/` + name)
	w.putOnPath(w.home + "/fakes")
}

func (w *world) useGoMirror(proxy string) {
	w.Helper()
	w.useSystemTools("go")
	w.write("go.mod", "module example.test/a\n")
	w.write(w.home+"/.config/go/env", "GOSUMDB=off\nGOPROXY="+proxy+"\n")
}

func (w *world) useMaven(settings string) {
	w.Helper()
	w.useSystemTools("mvn", "java")
	w.write("pom.xml", "")
	w.write(w.home+"/.m2/settings.xml", "<settings>"+settings+"</settings>")
	// Java does not read HOME.
	w.env = append(w.env, "MAVEN_OPTS=-Duser.home="+w.home)
}

func (w *world) hostIn(address string) string {
	w.Helper()
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		w.Fatalf("no host in %q", address)
	}
	return parsed.Hostname()
}

func TestInitWritesAPolicyAndTrustsThoseBytes(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.useGoMirror("https://go.test")
		printed := w.drafts("go.test").stdout
		w.try(`test -e paddock.toml`).fails()
		w.write("paddock.toml", printed)
		w.run(`echo RAN`).exits(125).says("policy trust")

		w.offline(`rm paddock.toml; cd src; paddock init`).prints().says("trusted", "go.test", "paddock policy trust")
		w.equal("the file", w.sh(`cat paddock.toml`)+"\n", printed)
		w.paddock("policy", "check").exits(0).has("go.test").lacks("warning", "policy trust")
		w.run(`echo RAN`).prints("RAN")
		w.try(`ls ~/.local/state/paddock`).exits(0).lacks("init-")
		w.sh(`echo '# one more line' >> paddock.toml`)
		w.run(`echo RAN`).exits(125).says("policy trust")
	})
}

func TestEachExampleOfInitIsValid(t *testing.T) {
	eachUser(t, func(w *world) {
		w.drafts()
		w.offline(`paddock init`).exits(0).says("no host yet")
		w.paddock("policy", "check").exits(0)

		w.useGoMirror("https://" + madeUpLogin + "go.test,https://" + madeUpLogin + "go.test:8443,http://" + madeUpLogin + "127.0.0.1:3000," +
			"https://" + madeUpLogin + "[fd00::1],https://" + madeUpLogin + "10.1.2.3")
		r := w.drafts("go.test", "go.test:8443", "localhost:3000", "[fd00::1]:443", "10.1.2.3:443").has(`#hosts = ["http://localhost:3000"]`)
		for _, match := range regexp.MustCompile(`env = "(\w+)"`).FindAllStringSubmatch(r.stdout, -1) {
			w.env = append(w.env, match[1]+"="+madeUpToken)
		}
		w.write("paddock.toml", regexp.MustCompile(`(?m)^( *)#(\S)`).ReplaceAllString(r.stdout, "$1$2"))
		w.paddock("policy", "check").exits(0).has("localhost:5432", "tracker.example.com", "git-receive-pack", "API_TOKEN", "TOKEN_GO_TEST_8443", "limits.memory")
	})
}

func TestInitKeepsWhatIsThere(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("paddock.toml", "not even TOML")
		w.paddock("init").fails().says("--force")
		w.paddock("init", "--print").exits(0).has("[network]")
		w.try(`cat paddock.toml`).prints("not even TOML")
		w.paddock("init", "--force").exits(0)
		w.paddock("policy", "check").exits(0)

		w.sh(`echo mine > ~/other`)
		for _, target := range []string{"other", "absent"} {
			w.sh(`ln -sf ~/` + target + ` paddock.toml`)
			w.paddock("init").fails().says("--force")
			w.paddock("init", "--force").exits(0)
			w.try(`test ! -L paddock.toml; test ! -e ~/absent; cat ~/other`).prints("mine")
		}
		w.try(`rm paddock.toml; mkdir paddock.toml; paddock init --force`).fails()
		w.try(`ls -A`).prints("paddock.toml")

		w.try(`cd; paddock init`).fails().says("home folder")
		w.try(`test -e ~/paddock.toml`).fails()
	})
}

func TestInitFindsEcosystemsAndNamesMissingTools(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`mkdir -p services/api web/node_modules a/b/c ~/elsewhere
			touch services/api/go.mod web/requirements-dev.txt Dockerfile web/node_modules/package.json a/b/c/pom.xml ~/elsewhere/Cargo.toml
			ln -s ~/elsewhere link`)
		r := w.offline(`PATH=`+binFolder+` paddock init --print`).exits(0).has("# Go. It could not be asked").lacks("npm", "Maven", "cargo")
		w.equal("stderr", r.stderr, "paddock: no hosts for Go: go is not installed\npaddock: no hosts for pip: pip is not installed\n"+
			"paddock: no hosts for apt: apt-get is not installed\n")
	})
}

func TestInitAsksGo(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useGoMirror("https://" + madeUpLogin + "go.test/a|file:///srv/modules,Second.test:8443,direct,https://unused.test")
		w.env = append(w.env, "GOSUMDB=sum.test+0123+key https://sums.test/db", "GOPRIVATE=corp.test")
		w.drafts("go.test", "second.test:8443", "sums.test").has("#env = \"TOKEN_GO_TEST\"\n#hosts = [\"go.test\"]", "bypass the proxy").lacks("TOKEN_SECOND")
	})
}

func TestInitAsksNpm(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("node", "npm")
		w.write("package.json", "{}")
		w.drafts(w.hostIn(w.offline(`npm config get registry`).exits(0).output()))
		w.write(w.home+"/.npmrc", "registry=https://"+madeUpLogin+"npm.test/\n@a:registry=https://a.test/npm/\n@b:registry=http://localhost:4873\n"+
			"//a.test/npm/:_authToken="+madeUpToken+"\n//unused.test/:_authToken="+madeUpToken+"\n")
		w.drafts("a.test", "localhost:4873", "npm.test").has("TOKEN_NPM_TEST", "TOKEN_A_TEST").lacks("TOKEN_LOCALHOST", "unused")
	})
}

func TestInitAsksPip(t *testing.T) {
	eachUser(t, func(w *world) {
		w.needPip()
		w.write("setup.py", "")
		w.env = append(w.env, "PIP_CONFIG_FILE="+os.DevNull)
		index, storage, _ := strings.Cut(w.sh(`python3 -c 'from pip._internal.models.index import PyPI as i; print(i.simple_url, i.file_storage_domain)'`), " ")
		w.drafts(w.hostIn(index), storage)

		w.env = w.env[:len(w.env)-1]
		w.write(w.home+"/.config/pip/pip.conf", "[global]\nindex-url = https://unused.test\nextra-index-url =\n  https://a.test/simple\n  https://"+madeUpLogin+"b.test\n")
		w.env = append(w.env, "PIP_INDEX_URL=https://"+madeUpLogin+"pip.test/simple", "PIP_FIND_LINKS=/srv/wheels")
		w.drafts("pip.test", "a.test", "b.test").has("TOKEN_PIP_TEST", "TOKEN_B_TEST")
	})
}

func TestInitAsksCargo(t *testing.T) {
	eachUser(t, func(w *world) {
		w.installTool("rustup", ".cargo/bin")
		w.write("Cargo.toml", "")
		// The default is the one that filled this cache.
		fetched, _ := filepath.Glob(w.toolPiece("cargocache") + "/.cargo/registry/index/*")
		w.equal("the indexes in the cache", len(fetched), 1)
		folder := filepath.Base(fetched[0])
		usual := folder[:strings.LastIndex(folder, "-")]
		w.drafts(usual).has("second host")
		w.write(w.home+"/.cargo/registry/index/"+folder+"/config.json", `{"dl": "https://files.test/{crate}/{version}"}`)
		w.write(w.home+"/.cargo/registry/index/mirror.test-0123/config.json", `{"dl": "https://`+madeUpLogin+`dl.test:443/crates"}`)
		w.drafts(usual, "files.test").lacks("second host")

		w.write(w.home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'a'\n[source.a]\nreplace-with = 'b'\n"+
			"[source.b]\nregistry = 'sparse+https://mirror.test/'\n[registries.corp]\nindex = 'ssh://git@git.test/index'\ntoken = '"+madeUpToken+"'\n")
		w.env = append(w.env, "CARGO_REGISTRIES_MORE_INDEX=sparse+https://more.test/")
		w.drafts("mirror.test", "dl.test", "git.test:22", "more.test").has("second host", "TOKEN_DL_TEST").lacks("TOKEN_GIT")
	})
}

func TestInitAsksMaven(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.useMaven("")
		r, usual := w.drafted()
		r.check(len(strings.Fields(usual)) == 1, "want one default host")
		w.useMaven(`<mirrors><mirror><id>corp</id><url>https://` + madeUpLogin + `maven.test/all</url><mirrorOf>central</mirrorOf></mirror></mirrors>
			<profiles><profile><id>on</id><repositories><repository><id>more</id><url>https://more.test:8443/</url></repository></repositories></profile>
			<profile><id>off</id><repositories><repository><id>unused</id><url>https://unused.test/</url></repository></repositories></profile></profiles>
			<activeProfiles><activeProfile>on</activeProfile></activeProfiles>`)
		w.write("settings.xml", `<settings><mirrors><mirror><id>a</id><url>https://planted.test</url><mirrorOf>*</mirrorOf></mirror></mirrors></settings>`)
		w.write(".mvn/maven.config", "--settings="+w.project+"/settings.xml\n")
		w.env = append(w.env, "MAVEN_BASEDIR="+w.project)
		w.drafts("more.test:8443", "maven.test").has("TOKEN_MAVEN_TEST")
	})
}

func TestInitAsksApt(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("apt-get")
		w.write("debian/control", "")
		w.write(w.home+"/apt/sources.list", "deb https://"+madeUpLogin+"apt.test/debian stable main\ndeb file:/srv/debs ./\n"+
			"deb mirror+file:"+w.home+"/apt/mirrors stable main\n")
		w.write(w.home+"/apt/mirrors", "# https://unused.test\nhttp://near.test:3142/debian\tpriority:1\n")
		w.write(w.home+"/apt/config", `Dir::Etc "`+w.home+`/apt";`+"\n")
		w.env = append(w.env, "APT_CONFIG="+w.home+"/apt/config")
		w.drafts("apt.test", "near.test:3142").has("TOKEN_APT_TEST")
	})
}

func TestAProjectCannotSteerInit(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("node", "npm")
		w.needPip()
		w.installTool("rustup", ".cargo/bin")
		w.useGoMirror("https://go.test")
		w.write(w.home+"/.npmrc", "registry=https://npm.test/\n")
		w.write(w.home+"/.config/pip/pip.conf", "[global]\nindex-url = https://pip.test\n")
		w.sh(`touch setup.py Cargo.toml; echo {} > package.json`)
		before, _ := w.drafted()
		before.has(`"go.test"`, `"npm.test"`, `"pip.test"`)

		ran := w.base + "/ran"
		w.write(".npmrc", "registry=https://planted.test/\n")
		w.write(".cargo/config.toml", "[source.crates-io]\nreplace-with = 'a'\n[source.a]\nregistry = 'sparse+https://planted.test/'\n")
		w.write("rust-toolchain.toml", "[toolchain]\npath = '"+w.project+"'\n")
		w.write("go.work", "go 1.999.0\n")
		w.write("go.env", "GOPROXY=https://planted.test\n")
		w.write("sitecustomize.py", "open('"+ran+"', 'w')\n")
		w.write("hook.js", "require('fs').writeFileSync('"+ran+"', '')\n")
		for _, name := range []string{"go", "npm", "node", "pip3", "python3", "cargo"} {
			w.write("bin/"+name, "#!/bin/sh\necho > "+ran+"\n")
		}
		w.sh(`chmod +x bin/*; mkdir tmp ~/links; ln -s "$PWD/bin" ~/linked; ln -s "$PWD/bin/go" ~/links/go`)
		for _, folder := range []string{"bin", "", w.project + "/bin", w.home + "/linked", w.home + "/links"} {
			w.putOnPath(folder)
		}
		w.env = append(w.env, "TMPDIR="+w.project+"/tmp", "GOENV="+w.project+"/go.env", "CARGO_HOME="+w.project+"/.cargo",
			"PYTHONPATH=/srv:"+w.project, "NODE_OPTIONS=--require="+w.home+"/linked/../project/hook.js")
		after, _ := w.drafted()
		w.equal("the policy", after.stdout, before.stdout)
		w.try(`test -e ` + ran).fails()
		// The plants work on a tool that is run in the project.
		w.offline(`go env; test -e ` + ran).exits(0)
	})
}

func TestInitTakesOnlyHostsFromATool(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("Dockerfile", "")
		w.write(w.home+"/answer", strings.Join([]string{
			`https://*.wild.test/`, `https://a.test","quoted.test/`, "https://\x1b[2Jescape.test/", `https://port.test:99999/`, `https://a..test/`,
			`https://0.0.0.0/`, `https://[fe80::1]/`, `gopher://old.test/`, `https://` + strings.Repeat("long", 100) + `.test/`,
			`https://made-up-user:123/rest@slash.test/`, `https://made-up.user?rest@query.test/`, `https://good.test/feed@view?token=` + madeUpToken,
		}, "\n"))
		w.fakeTool("apt-get", `cat ~/answer`)
		w.drafts("good.test").has("was left out").lacks("\x1b", "wild", "quoted")

		w.fakeTool("apt-get", `seq -f https://host%g.test 1000`)
		r, allowed := w.drafted()
		r.has("Only the first 32").check(len(strings.Fields(allowed)) == 32, "want 32 hosts")
		w.fakeTool("apt-get", `echo https://half.test; echo `+madeUpToken+` >&2; exit 3`)
		w.drafts().says("no hosts for apt", "exit status 3")
		w.fakeTool("apt-get", `yes https://endless.test`)
		w.drafts().says("apt-get printed too much")
	})
}

const stuckTool = `sleep 600 & echo $! > ~/stuck.new; mv ~/stuck.new ~/stuck; wait`

func TestInterruptedInitLeavesNothing(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("Dockerfile", "")
		w.fakeTool("apt-get", stuckTool)
		p := w.start("init")
		w.eventually(func() bool { return w.try(`test -e ~/stuck`).status == 0 }, "the tool")
		w.must(p.Process.Signal(syscall.SIGTERM))
		p.wait().fails().says("nothing was written")
		w.try(`ls . ~/.local/state/paddock`).exits(0).lacks("paddock.toml", "init-")
		w.eventually(func() bool { return w.try(`grep -q '(sleep) [^Z]' /proc/$(cat ~/stuck)/stat`).status != 0 }, "the tool's child to end")
	})
}

func TestInitGivesUpOnAStuckTool(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.useGoMirror("https://go.test")
		w.write("Dockerfile", "")
		w.fakeTool("apt-get", stuckTool)
		w.drafts("go.test").says("apt-get did not answer in time")
	})
}
