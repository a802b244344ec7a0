package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
)

// console starts `paddock console`, which the end of the test stops. Its token is the key.
func (w *world) console(flags ...string) *served {
	w.Helper()
	c := w.listen("console", flags)
	w.eventually(func() bool { return strings.HasSuffix(c.process.stdout.String(), "\n") }, "the console's link")
	c.url, c.key, _ = strings.Cut(strings.TrimSpace(c.process.stdout.String()), "/console/#token=")
	return c
}

// ask is call for a route of the console.
func (s *served) ask(route string, body ...string) reply {
	s.Helper()
	method, path, _ := strings.Cut(route, " ")
	return s.send(method, "/console/api/"+path, strings.Join(body, ""), "Authorization", "Bearer "+s.key)
}

// review sends some members, with the revision of the changes as they are.
func (s *served) review(name, verb, members string) reply {
	s.Helper()
	revision := s.ask("GET sandboxes/" + name + "/changes").is(200).field("revision")
	return s.ask("POST sandboxes/"+name+"/"+verb, `{"revision":"`+revision+`"`+strings.TrimSuffix(","+members, ",")+"}")
}

func TestTheConsoleWantsItsTokenItsHostAndItsOrigin(t *testing.T) {
	eachUser(t, func(w *world) {
		for _, c := range []*served{w.console(), w.serve("--pool", "0")} {
			const inbox = "/console/api/inbox"
			with := func(headers ...string) reply {
				return c.send("GET", inbox, "", append(headers, "Authorization", "Bearer "+c.key)...)
			}
			c.send("GET", inbox, "").is(401)
			c.as("wrong").ask("GET inbox").is(401)
			c.send("GET", inbox+"?token="+c.key, "", "Cookie", "token="+c.key).is(401)
			with("Origin", c.url, "Sec-Fetch-Site", "same-origin").is(200)
			for _, origin := range []string{"null", "http://127.0.0.1:1", "http://stranger.test", "::"} {
				with("Origin", origin).is(403)
			}
			with("Sec-Fetch-Site", "same-site").is(403)
			for _, host := range []string{"localhost:1", "[::1]:1", "LOCALHOST"} {
				with("Host", host).is(200)
			}
			for _, host := range []string{"rebound.test", "localhost.rebound.test", "8000-other.elsewhere.localhost"} {
				with("Host", host).is(421, "--domain")
				c.send("GET", "/console/", "", "Host", host).is(421)
			}
			policy := c.send("GET", "/", "").is(200, "main.js").lacks(c.key).Header.Get("Content-Security-Policy")
			for _, part := range []string{"default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "trusted-types 'none'"} {
				w.equal(policy+" has "+part, strings.Contains(policy, part), true)
			}
			w.equal("whether it allows anything unsafe", strings.Contains(policy, "unsafe"), false)
			for _, route := range []string{"GET sandboxes/nobody", "GET sandboxes/..%2Fsigning-key/events", "POST sandboxes/nobody/apply"} {
				c.ask(route).is(404)
			}
			c.ask("GET sandboxes?limit=-1").is(400, "limit")
			c.ask("POST requests/nobody-1", "{").is(400, "JSON")
		}
		w.paddock("console", "--listen", "nowhere").exits(1).says("--listen")
		w.paddock("console", "--domain", "http://x").exits(1).says("--domain")
	})
}

func TestTheConsoleGivesABrowserOnlyATicketForItsOwnUser(t *testing.T) {
	t.Parallel()
	needRoot(t, "to be another user")
	w := ordinaryWorld(t)
	w.write("browser", "#!/bin/sh\necho \"$1\" > \"$0.new\"; mv \"$0.new\" \"$0.url\"\n")
	w.sh("chmod +x browser")
	w.env = append(w.env, "BROWSER="+w.project+"/browser")
	c := w.console("--open")
	w.eventually(func() bool { return w.try("test -e browser.url").status == 0 }, "the browser")
	w.try("cat browser.url").lacks(c.key)
	ticket, _ := url.Parse(w.sh("cat browser.url"))
	c.web.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	w.equal("where root is sent", c.send("GET", ticket.Path, "").is(302).Header.Get("Location"), "/console/")
	const follow = `curl -so /dev/null -w '%{redirect_url}' "$(cat browser.url)"`
	w.try(follow).has("#token=" + c.key)
	w.try(follow).exits(0).lacks(c.key)
}

func TestTheConsolePlotsWhatASandboxUsed(t *testing.T) {
	eachIsolation(t, func(w *world) {
		c := w.console()
		_, resume := w.pause(`head -c 5M /dev/urandom > big; held=$(head -c 20M /dev/zero | tr '\0' x)`, "", "--name=used", "--memory=512M", "--disk=1G")
		const limits = `"memory":536870912,"disk":1073741824`
		w.eventually(func() bool {
			var history struct {
				Samples []struct{ CPU, Memory, Disk int64 }
			}
			w.must(json.Unmarshal([]byte(c.ask("GET sandboxes/used/usage").is(200).body), &history))
			last := len(history.Samples) - 1
			return last >= 0 && history.Samples[last].CPU > 0 && history.Samples[last].Memory > 20<<20 && history.Samples[last].Disk >= 5<<20
		}, "a sample with the memory and the file")
		resume().exits(0)
		c.review("used", "discard", "").is(200)
		w.paddock("gc").says("sandboxes removed: 1")
		c.ask("GET sandboxes/used/usage").is(200, limits)
		c.ask("GET sandboxes").is(200, `"name":"used","state":"ended"`, `"cause":"exit"`)
		c.ask("GET sandboxes/used/receipt").is(200, "intact and complete")
	})
}

func TestTheConsoleNoticesACrashAndIsNotHeldUpByASuspendedSandbox(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	c := w.console()
	shows := func(route, want string) {
		w.Helper()
		w.eventually(func() bool { return strings.Contains(c.ask(route).is(200).body, want) }, want)
	}
	suspended, _ := w.pause("echo work > kept", "", "--name=suspended")
	w.must(suspended.Process.Signal(syscall.SIGSTOP))
	asking := w.background("touch a", willWait, "--ask-command=touch")
	shows("GET inbox", `"subject":"touch a"`)
	shows("GET inbox", `"silent":["suspended"]`)
	w.must(suspended.Process.Kill())
	shows("GET sandboxes?show=pending", `"cause":"crash"`)
	c.ask("GET sandboxes/suspended/receipt").is(200, "intact, but incomplete")
	c.ask("GET sandboxes/suspended/diff?letter=A&path=kept").is(200, "work")
	w.answerNext("approve")
	asking.wait().exits(0)
}

func TestTheConsoleAppliesExactlyWhatWasChosenAndReadsNothingElse(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.write("../private.css", "private")
		w.sh("ln -s ../private.css linked.css; ln -s .. up; echo own > own.css; mkdir lib; echo a > lib/a")
		w.run(`chmod 700 src; echo more >> src/main.c; ln -s ../private.css made.css; echo x > .envrc; head -c 9M /dev/zero > big; printf '\0' > binary
			rm -r lib; echo file > lib; mkdir build; echo "key = 'ghp_""Zk3vQ8mN1xB7cR5tY9wL2pD4fH6jS0aE3uGi'" > build/key.py`, "--name=box").exits(0)
		c := w.console()
		c.ask("GET sandboxes/box/file?path=own.css").is(200, "own")
		for _, path := range []string{"a.txt", "../private.css", "linked.css", "up/private.css", "made.css", w.home + "/private.css"} {
			c.ask("GET sandboxes/box/file?path=" + url.QueryEscape(path)).is(404)
		}
		c.ask("GET sandboxes/box/diff?letter=A&path=big").is(200, "large")
		c.ask("GET sandboxes/box/diff?letter=A&path=binary").is(200, "binary")
		c.ask("GET sandboxes/box/evidence/changes.json").is(404)
		for _, choice := range []string{``, `"paths":[]`, `"paths":["."]`, `"paths":["nothing"]`, `"all":true,"paths":["big"]`} {
			c.review("box", "apply", choice).is(400)
		}
		// Nothing is taken that was not chosen, or is held without its own yes, also if that shows only now.
		before := w.tree()
		c.review("box", "apply", `"paths":["lib"]`).is(200, `"unconfirmed":[{"path":"lib/a","letter":"D"`)
		c.review("box", "apply", `"paths":[".envrc","build/key.py"],"confirmed":[".envrc"]`).is(200, `"unconfirmed":[{"path":"build/key.py"`, "a secret")
		w.equal("the project", w.tree(), before)
		seen := c.ask("GET sandboxes/box/changes").field("revision")
		c.review("box", "apply", `"paths":["src/",".envrc","lib","lib/a"],"confirmed":[".envrc"]`).is(200, `"done"`)
		w.try("stat -c %a src; cat src/main.c .envrc lib").prints("700", "code", "x", "file")
		for _, verb := range []string{"apply", "undo", "discard"} {
			c.ask("POST sandboxes/box/"+verb, `{"all":true,"revision":"`+seen+`"}`).is(409, "elsewhere")
		}
	})
}

func TestTheConsoleOpensWhatEarlierReleasesStored(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.sh(storedProject + "; echo more >> a.txt")
	w.restore("1")
	c := w.console()
	c.ask("GET sandboxes").is(200, `"name":"stored"`, `"applied":true`)
	c.ask("GET sandboxes/stored/changes").is(200, "1 commit on main", ".envrc")
	c.ask("GET sandboxes/stored/events").is(404, "kept none")
	c.ask("GET sandboxes/stored/receipt").is(200, "unproven")
	c.ask("GET sandboxes/stored/usage").is(200)
	usage, err := os.ReadFile("testdata/stored/usage/usage.jsonl.stored")
	w.must(err)
	w.write(fmt.Sprintf("%s/.local/state/paddock/sandboxes/%s/usage.jsonl", w.home, w.list()[0].ID), string(usage))
	c.ask("GET sandboxes/stored/usage").is(200, `"milli_cpus":1000,"memory":536870912`, `"received":3200`)
}

func TestATenantsConsoleShowsNothingOfAnothers(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	s := w.serve("--pool", "0", "--ask-command=touch", willWait)
	other, b := s.addKey("other", "--host", "--approves"), s.create("base")
	b.exec("echo 'alert(1)' > a.js").exits(0)
	held := b.begin("touch a")
	id := w.awaitRequests(1)[0].ID
	for _, part := range []string{"", "/usage", "/events", "/event", "/receipt", "/evidence/record.jsonl", "/changes", "/diff?path=a.js", "/file?path=/home/user/a.js"} {
		other.ask("GET sandboxes/" + b.id + part).is(404)
		other.ask("GET sandboxes/" + id[:8] + part).is(404)
		s.ask("GET sandboxes/" + b.id + strings.Replace(part, "=a.js", "=/home/user/a.js", 1)).is(200)
	}
	other.ask("GET sandboxes/" + other.create("base").id + "~" + id[:8]).is(404)
	other.ask("GET sandboxes").is(200).lacks(b.id)
	other.ask("GET inbox").is(200).lacks("touch")
	other.ask("POST sandboxes/" + b.id + "/stop").is(404)
	other.ask("POST requests/"+id, `{"answer":"once"}`).is(404)
	s.ask("POST requests/"+id, `{"answer":"once"}`).is(204)
	b.finish(held).exits(0)
	s.ask("POST sandboxes/"+b.id+"/apply", `{"all":true}`).is(409)

	// A sandbox's name never leads to the console, and its files are no scripts of the console's origin.
	s.send("GET", "/console/", "", "Host", "8000-"+b.id+".localhost").is(502).lacks("main.js")
	b.daemon("GET", "/files?path=a.js", "").is(200)
	b.daemon("GET", "/files?path=a.js", "", "Sec-Fetch-Site", "same-origin", "Sec-Fetch-Dest", "serviceworker").is(403)

	// Each boot has its own record.
	s.call("POST /sandboxes/"+b.id+"/pause", `{"memory":false}`).is(204)
	s.ask("GET sandboxes/"+b.id).is(200, `"state":"paused"`)
	s.call("POST /sandboxes/"+b.id+"/connect", `{"timeout":60}`).is(201)
	s.ask("GET sandboxes/"+b.id).is(200, b.id+"~"+id[:8])
	s.ask("GET sandboxes/"+b.id+"~"+id[:8]+"/receipt").is(200, "intact and complete", "in the console")
}
