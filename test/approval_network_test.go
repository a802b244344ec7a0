package test

import (
	"fmt"
	"strings"
	"testing"
)

const quietCurl = "fetch() { curl -sS --max-time 100 \"$@\" || echo failed; }\n"

func TestAConnectionWaitsForAPerson(t *testing.T) {
	inEachLab(t, func(l *lab) {
		server := l.web("", nil)
		l.point("live.test", privateAddress)
		flag := l.policy("[network]\nallow = ['ok.test']\nask = ['live.test']")
		p := l.background(quietCurl+`fetch http://live.test/a & fetch http://ok.test/; wait
			fetch http://live.test/b; fetch https://live.test/c; fetch https://live.test/d; fetch http://live.test/e`, flag, willWait)
		p.awaitOutput("hello from ok.test/")
		r := l.awaitRequests(1)[0]
		l.equal("the request", strings.Join([]string{r.Kind, r.Subject, r.Command[0], r.Folder, r.Scope}, "|"), "connection|live.test:80|curl|"+l.project+"|connect live.test:80")
		server.saw("GET ok.test/")
		l.equal("the name was looked up before the yes", l.lookedUp("live"), false)
		l.answerNext("approve")
		l.answerNext("deny", "not that page")
		l.answerNext("approve", "--sandbox")
		l.equal("the last request", l.answerNext("approve", "--always").Subject, "live.test:80")
		p.wait().exits(0).has("a person said no: not that page")
		server.saw("GET live.test/a", "GET live.test/c", "GET live.test/d", "GET live.test/e")
		l.run(quietCurl+"fetch http://live.test/f; fetch https://live.test/g", flag).prints("hello from live.test/f", "failed")
	})
}

func TestAYesByNameDoesNotOpenALinkLocalAddress(t *testing.T) {
	inLab(t, func(l *lab) {
		// The lab's own, on its loopback device.
		const linkLocal = "169.254.7.7"
		l.ip("address add dev lo " + linkLocal)
		server := l.web("", nil)
		l.point("inner.test", linkLocal)
		p := l.background(quietCurl+"fetch http://inner.test/; fetch http://outer.test/", "--network=ask", willWait)
		l.answerNext("approve")
		l.answerNext("approve")
		p.wait().exits(0).has("link-local")
		server.saw("GET outer.test/")
	})
}

func TestAnAddressThatANameLeadsToCanNeedAYes(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		p := l.background(quietCurl+"fetch http://ok.test/a; fetch http://ok.test/b", willWait, l.policy("[network]\nallow = ['ok.test']\nask = ['203.0.113.0/24']"))
		l.answerNext("deny")
		l.answerNext("approve")
		p.wait().exits(0).has("a person said no")
		server.saw("GET ok.test/b")
	})
}

func TestAnHTTPRequestWaitsForAPerson(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		flag := l.policy("[network]\nallow = ['git.test']\n[[network.rule]]\nhost = 'git.test'\nmethods = ['POST']\npath = '/**/git-receive-pack'\naction = 'ask'")
		for _, version := range []string{"--http1.1", "--http2"} {
			// One connection, so that a yes to a request is seen not to open it for the next.
			p := l.background(quietCurl+"fetch -d x "+version+" https://git.test/read https://git.test/a/git-receive-pack https://git.test/b/git-receive-pack", flag, willWait)
			r := l.awaitRequests(1)[0]
			l.equal("the request", r.Kind+"|"+r.Subject+"|"+r.Command[0], "request|POST /a/git-receive-pack on git.test:443|curl")
			server.saw("POST git.test/read")
			l.answerNext("approve")
			l.answerNext("deny", "--note", "open a pull request")
			p.wait().exits(0).has("hello from git.test/a/git-receive-pack", "open a pull request")
			server.saw("POST git.test/a/git-receive-pack")
		}
	})
}

func TestAConnectionsRequestGoesWithItsClient(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.tcp(":7000", echo)
		const client = `python3 -uc 'import socket
s = socket.create_connection(("db.test", 7000)); s.sendall(b"ping"); s.shutdown(socket.SHUT_WR); print(s.recv(9).decode())'`
		p := l.background(client+" & echo $! > /tmp/client; wait; until [ -e /tmp/go ]; do sleep 0.1; done; "+client, "--network=ask", willWait, "--name=box")
		l.awaitRequests(1)
		l.paddock("exec", "box", "sh", "-c", "kill $(cat /tmp/client)").exits(0)
		l.awaitRequests(0)
		server.sawNothing()
		l.paddock("exec", "box", "sh", "-c", "touch /tmp/go; sleep 1.5").exits(0)
		l.answerNext("approve")
		p.wait().prints("ping")
	})
}

func TestTheRecordHasEachLookUpConnectionAndRequest(t *testing.T) {
	inEachLab(t, func(l *lab) {
		l.web("", nil)
		l.run(quietCurl+`fetch -d hello 'http://ok.test/a?key=hush'; fetch https://ok.test/; fetch http://no.test/; fetch http://ok.test:81/`, "--allow=ok.test").exits(0)
		var got []string
		for _, e := range l.events("lookup,connect,request") {
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s %s:%d %s %s", e.Source, e.Verdict, e.Kind, e.Host, e.Port, e.Method, e.Path)))
		}
		l.equal("the events", strings.Join(got, "\n"), `host allow lookup ok.test:0
host allow connect ok.test:80
host allow request ok.test:80 POST /a
host allow lookup ok.test:0
host allow connect ok.test:443
host deny lookup no.test:0
host allow lookup ok.test:0
host deny connect ok.test:81`)
		closes := l.events("close")
		l.equal("the connections that ended", len(closes), 2)
		for _, e := range closes {
			l.equal("its bytes were counted", e.Sent > 50 && e.Received > 50 && e.Protocol != "", true)
		}
	})
}
