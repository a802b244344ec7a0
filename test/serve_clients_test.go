package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// These tests drive the published SDKs, whose own tests are in testdata/clients.

// serveForClients lays out the clients' tests, and serves ok.test, other.test and a package index.
func (l *lab) serveForClients() *mock {
	l.point("other.test", otherAddress)
	index := l.packageIndex()
	pages := func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "index.test" {
			index.ServeHTTP(w, r)
		} else {
			fmt.Fprint(w, "hello from ", r.Host)
		}
	}
	l.web(otherAddress, pages)
	l.must(os.CopyFS(filepath.Join(l.base, "clients"), os.DirFS("testdata/clients")))
	l.must(os.Symlink(filepath.Join(l.client("node"), "node_modules"), filepath.Join(l.base, "node_modules")))
	return l.web(publicAddress, pages)
}

// serveClients starts a server whose sandboxes can reach those.
func (l *lab) serveClients(flags ...string) *served {
	l.serveForClients()
	return l.serve(slices.Concat(flags, indexFlags, []string{"--allow", "ok.test", "--allow", "other.test"})...)
}

var indexFlags = []string{"--allow", "index.test", "--env", "PIP_NO_INDEX=1", "--env", "PIP_FIND_LINKS=http://index.test/", "--env", "PIP_TRUSTED_HOST=index.test"}

func (l *lab) packageIndex() http.Handler { return http.FileServer(http.Dir(l.client("wheels"))) }

func (s *served) pytest(env []string, args ...string) {
	s.Helper()
	env = append(env, "PYTHONPATH="+s.client("python"), "PYTHONDONTWRITEBYTECODE=1")
	args = append([]string{"-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "--rootdir", s.base + "/clients"}, args...)
	r := s.drive(env, "/usr/bin/python3", args...)
	if r.status != 0 {
		s.Fatalf("%s\n%s", r.stdout[max(0, len(r.stdout)-20_000):], r.stderr)
	}
	r.has(" passed").lacks("skipped")
}

func TestThePythonSDKWorks(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"lifecycle", "commands", "files", "network", "keeping", "templates", "code"} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.serveClients(l.withKernels()...).pytest(nil, l.base+"/clients/test_"+name+".py")
			})
		})
	}
}

func TestThePythonSDKWorksInAnImage(t *testing.T) {
	inLab(t, func(l *lab) {
		l.importSystem("debian")
		l.writeOwned()
		s := l.serveClients("--image", "debian")
		s.pytest([]string{"PACKAGE=" + l.project + "/x.deb"}, "-k", "plain", l.base+"/clients/test_image.py", l.base+"/clients/test_files.py", l.base+"/clients/test_keeping.py")
		l.paddock("image", "ls").has("debian").lacks("paddock-serve")
	})
}

// node runs the tests that a flag picks, and looks for a line of their summary.
func (s *served) node(flag, want string) {
	s.Helper()
	r := s.drive(nil, need(s.T, "node"), "--test-reporter=spec", flag, s.base+"/clients/sdk.test.mjs")
	if r.status != 0 {
		s.Fatalf("%s\n%s", r.stdout, r.stderr)
	}
	r.has("fail 0", want)
}

func TestTheJavaScriptSDKWorks(t *testing.T) {
	inLab(t, func(l *lab) { l.serveClients(l.withKernels()...).node("--test-name-pattern=.", "skipped 0") })
}

func TestOneCommandBuildsTheInterpreter(t *testing.T) {
	slow(t)
	t.Parallel()
	if os.Getenv(labVariable) == "" {
		runInLab(t)
		return
	}
	l := newLab(ordinaryWorld(t))
	l.paddock("image", "import", filepath.Join(hostsCache, "images", "python.tar"), "with-python").exits(0)
	s := l.serveClients("--warm", "code-interpreter-v1", "--pool", "1")
	l.paddock(append([]string{"image", "interpreter", "--from", "with-python"}, indexFlags...)...).exits(0)
	s.pytest(nil, "-k", "plain", l.base+"/clients/test_code.py")

	// Its pool has the kernel running before anybody has asked.
	l.eventually(func() bool { return s.metric(`paddock_sandboxes{key="first",state="warm"}`) == "1" }, "a warm sandbox")
	commands := s.create("code-interpreter-v1").exec(`python3 -c 'import sklearn'; cat /proc/[0-9]*/comm`).exits(0).stdout
	l.equal("its kernels", strings.Count(commands, "python3"), 1)
}
