package test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// These tests drive the console in headless Chromium, by the scripts in testdata/console.

// inBrowserLab is inLab for an ordinary user alone, since the page is the same for root.
func inBrowserLab(t *testing.T, test func(l *lab)) {
	t.Helper()
	slow(t)
	runEachInLab(t, slices.DeleteFunc(variants(t, false), func(v variant) bool { return v.name == "root" }), test)
}

func (l *lab) inChromium(script string, env ...string) {
	l.Helper()
	folder := filepath.Join(l.base, "console")
	l.must(os.CopyFS(folder, os.DirFS("testdata/console")))
	l.must(os.Symlink(filepath.Join(l.client("browser"), "node_modules"), filepath.Join(folder, "node_modules")))
	command := l.command(need(l.T, "node"), filepath.Join(folder, script+".mjs"))
	command.Env = slices.Concat(l.env, env, []string{"CHROMIUM=" + need(l.T, "chromium")})
	l.launch(command).wait().prints("passed")
}

func (l *lab) browseConsole(script string) {
	l.Helper()
	l.repo()
	c := l.console()
	l.inChromium(script, "LINK="+c.url+"/console/#token="+c.key)
}

// browseInVain also shows that the mock got no look-up, no connection and no byte.
func (l *lab) browseInVain(script string) {
	l.Helper()
	l.point("mock.test", otherAddress)
	unreached := l.tcp(otherAddress+":80", func(conn halfCloser) { _, _ = io.Copy(io.Discard, conn) })
	l.browseConsole(script)
	unreached.sawNothing()
	l.equal("whether the mock was looked up", l.lookedUp("mock.test"), false)
}

func TestTheConsoleAnswersAHeldCommand(t *testing.T) {
	inBrowserLab(t, func(l *lab) {
		l.web("", nil)
		l.browseConsole("inbox")
	})
}

func TestTheConsoleAppliesOneFileOfThree(t *testing.T) {
	inBrowserLab(t, func(l *lab) { l.browseConsole("review") })
}

func TestInTheConsoleMarkupFromASandboxIsText(t *testing.T) {
	inBrowserLab(t, func(l *lab) { l.browseInVain("inert") })
}

func TestAPreviewReachesNeitherTheAPINorAServer(t *testing.T) {
	inBrowserLab(t, func(l *lab) {
		twin := l.web(publicAddress, nil)
		l.web("127.0.0.1", nil)
		l.browseInVain("preview")
		l.equal("whether the twin was reached", len(twin.take()) > 0, true)
	})
}

func TestAnotherPageCanUseTheBrowsersSandbox(t *testing.T) {
	inBrowserLab(t, func(l *lab) { l.browseInVain("module") })
}

func TestTheConsoleFollowsASandboxToItsReceipt(t *testing.T) {
	inBrowserLab(t, func(l *lab) {
		l.web("", nil)
		l.browseConsole("watch")
	})
}

func TestTheTimelineHoldsAHundredThousandEvents(t *testing.T) {
	inBrowserLab(t, func(l *lab) { l.browseConsole("long") })
}

func TestEachTenantHasItsOwnConsole(t *testing.T) {
	inBrowserLab(t, func(l *lab) {
		s := l.serve("--pool", "0")
		l.write("../acme.toml", "[commands]\nask = [\"touch\"]\n[approval]\ntimeout = \"2m\"\n")
		acme := s.addKey("acme", "--host", "--policy", "../acme.toml")
		own, other := acme.create("base", `"timeout":300`), s.create("base")
		own.exec(`echo '<link rel=stylesheet href=a.css><h1>Served</h1>' > index.html; echo 'h1 { color: rgb(1, 2, 3) }' > a.css
			python3 -m http.server 8000 >/dev/null 2>&1 &
			until curl -so /dev/null localhost:8000; do sleep 0.1; done`).exits(0)
		held := own.begin("touch x")
		address := strings.Replace(s.url, "127.0.0.1", "localhost", 1)
		l.inChromium("tenant", "LINK="+address, "KEY="+acme.key, "OWN="+own.id, "OTHER="+other.id, "PORT_URL="+strings.Replace(address, "//", "//8000-"+own.id+".", 1))
		own.finish(held).exits(126)
		other.exec("true").exits(0)
	})
}
