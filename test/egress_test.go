package test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

// fetch is a shell function. It prints a body or, if there is no answer, "failed".
const fetch = "fetch() { curl -s --max-time 60 \"$@\" || echo failed; }\n"

func (l *lab) curl(script string, flags ...string) result {
	l.Helper()
	need(l.T, "curl")
	return l.run(fetch+script, flags...)
}

func (l *lab) python(script string, flags ...string) result {
	l.Helper()
	need(l.T, "python3")
	return l.paddock(append(append([]string{"run"}, flags...), "python3", "-c", "import socket, ssl, time\n"+script)...)
}

func TestAWildcardAllowsTheNamesBelowItAndDenyBeatsAllow(t *testing.T) {
	inEachLab(t, func(l *lab) {
		server := l.web("", nil)
		flags := []string{"--allow", "*.cdn.test", "--deny", "bad.cdn.test", "--deny", "*.ads.cdn.test", "--deny", "half.cdn.test:80"}
		l.curl(`fetch https://a.cdn.test/; fetch http://A.B.Cdn.Test./; fetch https://half.cdn.test/`, flags...).
			prints("hello from a.cdn.test/", "hello from A.B.Cdn.Test./", "hello from half.cdn.test/")
		server.take()
		l.curl(`for host in cdn.test evilcdn.test bad.cdn.test BAD.cdn.test. x.ads.cdn.test; do fetch https://$host/; done`, flags...).
			prints("failed", "failed", "failed", "failed", "failed").says("network.deny = bad.cdn.test (--deny)", "--allow evilcdn.test")
		l.curl(`fetch http://half.cdn.test/`, flags...).has("network.deny = half.cdn.test:80")
		server.sawNothing()
	})
}

func TestADenyListIsReadFromAHostsFile(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.write("../blocked", "\ufeff# a list\r\n127.0.0.1 localhost\r\n0.0.0.0 Ads.test tracker.test # both\r\nlone.test\r\n0.0.0.0 *.wild.test\r0.0.0.0 0.0.0.0\n")
		flag := l.policy("[network]\nmode = 'public'\ndeny_files = ['~/blocked']")
		l.curl(`for host in ads tracker lone a.wild; do fetch https://$host.test/; done`, flag).prints("failed", "failed", "failed", "failed").says("blocked:3")
		server.sawNothing()
		l.equal("a listed name was looked up", l.lookedUp(".test"), false)
		l.curl(`fetch https://fine.test/`, flag).prints("hello from fine.test/")
	})
}

func TestThePublicModeOpensOnlyHTTPSToPublicAddresses(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.point("inner.test", privateAddress)
		l.point("self.test", "127.0.0.1")
		l.curl(`fetch https://any.test/; fetch https://`+publicAddress+`/`, "--network", "public").prints("hello from any.test/", "hello from "+publicAddress+"/")
		server.take()
		l.curl(`for url in https://inner.test https://self.test https://`+privateAddress+` https://any.test:8443 https://localhost; do fetch $url; done`, "--network", "public").
			prints("failed", "failed", "failed", "failed", "failed").says("a private address", "a loopback address")
		l.curl(`fetch http://any.test/; fetch http://any.test:443/`, "--network", "public").has("only HTTPS to public", "only HTTPS is open").lacks("hello")
		server.sawNothing()
	})
}

func TestWhatNeedsApprovalIsRefusedWhileThereIsNobodyToAsk(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		flag := l.policy("[network]\nmode = 'ask'\nallow = ['ok.test', '*.db.test']\nask = ['live.db.test']")
		l.curl(`fetch http://other.test/; fetch http://live.db.test/`, flag).has("nobody to ask", "network.mode = ask", "network.ask = live.db.test")
		server.sawNothing()
		l.equal("a name was looked up before a yes", l.lookedUp(".test"), false)
		l.curl(`fetch http://ok.test/; fetch http://trial.db.test/`, flag).prints("hello from ok.test/", "hello from trial.db.test/")
	})
}

func TestOnlyAnExactNameOrARangeLeadsToAPrivateAddress(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.point("git.corp.test", privateAddress)
		l.point("mapped.corp.test", "::ffff:"+privateAddress)
		l.point("zero.corp.test", "0.0.0.0")
		l.curl(`fetch http://git.corp.test/; fetch http://mapped.corp.test/; fetch http://zero.corp.test/`, "--allow", "*.corp.test").
			has("a private address", "--allow git.corp.test", "a reserved address").lacks("hello", privateAddress)
		l.curl(`fetch http://git.corp.test/`, "--allow", "git.corp.test", "--deny", "10.0.0.0/8").has("a rule denies its address")
		l.curl(`fetch http://`+privateAddress+`/`, "--allow", "git.corp.test").has("no rule allows it")
		server.sawNothing()
		l.curl(`fetch http://git.corp.test/`, "--allow", "git.corp.test").prints("hello from git.corp.test/")
		l.curl(`fetch http://git.corp.test/; fetch https://`+privateAddress+`/`, "--allow", "*.corp.test", "--allow", "10.9.0.0/24").
			prints("hello from git.corp.test/", "hello from "+privateAddress+"/")

		// Of a name's addresses, only the one that passes is dialled.
		server.take()
		l.point("both.corp.test", privateAddress, publicAddress)
		l.curl(`fetch http://both.corp.test/`, "--allow", "*.corp.test").prints("hello from both.corp.test/")
		l.equal("the address dialled", fmt.Sprint(server.take()[0].Context().Value(http.LocalAddrContextKey)), publicAddress+":80")
	})
}

func TestASharedAddressOpensNoOtherName(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		flags := []string{"--allow", "ok.test", "--allow", "ok.test:8080", "--allow", "ok.test:8443", "--allow", publicAddress}
		l.curl(`fetch --connect-to ::ok.test: https://evil.test/; fetch --connect-to ::`+publicAddress+`: https://evil.test/
			fetch -H 'Host: evil.test' http://ok.test/; fetch --request-target http://evil.test/ http://ok.test/
			fetch --proxytunnel --proxy http://ok.test:80 https://ok.test/`, flags...).
			lacks("hello").says("the TLS server name on a connection to ok.test", "the Host header", "a tunnel could lead anywhere")
		l.python(`context = ssl._create_unverified_context()
try: context.wrap_socket(socket.create_connection(("ok.test", 443)))
except ssl.SSLError as error: print(error.reason)`, flags...).prints("TLSV1_ALERT_ACCESS_DENIED").says("names no server")
		server.sawNothing()
		l.curl(`fetch --connect-to ::ok.test: https://evil.test:8443/; fetch -H 'Host: evil.test' http://ok.test:8080/`, flags...).lacks("hello")
		server.sawNoBytes()

		// Each request of a connection is judged, and an upgrade to HTTP/2 would hide the later ones.
		l.curl(`fetch --http2 http://ok.test/first --next -H 'Host: evil.test' http://ok.test/second`, flags...).has("hello from ok.test/first", "refused GET /second")
		requests := server.take()
		l.equal("requests", len(requests), 1)
		l.equal("its upgrade", requests[0].Header.Get("Upgrade"), "")

		// Nor does a client get by that is too slow to be recognised.
		l.python(`s = socket.create_connection(("ok.test", 8080))
try:
    for piece in [b"\r\nG", b"ET / HT", b"TP/1.1\r\nHost: evil.test\r\n\r\n"]: time.sleep(.4); s.sendall(piece)
    print(s.recv(100))
except OSError: print("cut")`, flags...).prints("cut").says("too slowly")
		server.saw()

		l.curl(`fetch --connect-to ::ok.test: https://also.test/`, append(flags, "--allow", "also.test")...).prints("hello from also.test/")
	})
}

func TestAnyTCPProtocolIsCarriedWhole(t *testing.T) {
	inEachLab(t, func(l *lab) {
		l.tcp(":7", echo)
		l.tcp(":25", func(conn halfCloser) {
			fmt.Fprint(conn, "220 ready\n")
			echo(conn)
		})
		l.tcp(":9", func(conn halfCloser) {
			digest := sha256.New()
			_, _ = io.Copy(digest, conn)
			fmt.Fprintf(conn, "%x", digest.Sum(nil))
		})
		l.python(`import hashlib, os
for opening in [b"x", b"PING\r\n", b"GET key\r\n", b"\0\0\0\x08", b"\x16", b"no newline here", b"a" * 100]:
    s = socket.create_connection(("db.test", 7)); s.sendall(opening)
    assert s.recv(len(opening), socket.MSG_WAITALL) == opening
for _ in range(2):
    s = socket.create_connection(("db.test", 25)); assert s.recv(10, socket.MSG_WAITALL) == b"220 ready\n"
    s.sendall(b"HELO\n"); assert s.recv(5, socket.MSG_WAITALL) == b"HELO\n"
data = b"\0" + os.urandom(40 << 20)
s = socket.create_connection(("db.test", 9)); s.sendall(data); s.shutdown(socket.SHUT_WR)
assert s.makefile().read() == hashlib.sha256(data).hexdigest()
print("whole")`, "--allow", "db.test:1-25").prints("whole").lacks("paddock:")
	})
}

func TestWhatACommandSendsAsItsLastActArrives(t *testing.T) {
	inEachLab(t, func(l *lab) {
		sink := l.tcp(":9", func(conn halfCloser) { _, _ = io.Copy(io.Discard, conn) })
		for range 10 {
			l.paddock("run", "--allow", publicAddress+":9", "bash", "-c", "echo last > /dev/tcp/"+publicAddress+"/9").prints()
		}
		l.eventually(func() bool { return sink.bytes.Load() == 50 }, "all ten lines")
	})
}

func TestAnUploadThatIsCutAtTheEndDoesNotLookWhole(t *testing.T) {
	inEachLab(t, func(l *lab) {
		ended := make(chan error, 1)
		l.tcp(":9", func(conn halfCloser) {
			_, err := io.Copy(io.Discard, conn)
			ended <- err
		})
		send := `socket.create_connection(("db.test", 9)).sendall(bytes(%d))`
		flag := l.policy("[network]\nallow = ['db.test:9']\nbudget = {bandwidth = '2K'}")
		l.python(fmt.Sprintf(send, 100_000), flag).exits(0).says("were not taken within 5s")
		l.equal("the server saw a reset", errors.Is(<-ended, syscall.ECONNRESET), true)
		l.python(fmt.Sprintf(send, 300), flag).exits(0).lacks("paddock:")
		l.must(<-ended)
	})
}

func TestLocalhostBringsInOneServiceOfTheHost(t *testing.T) {
	inEachLab(t, func(l *lab) {
		server := l.web("127.0.0.1", nil)
		l.curl(`fetch http://localhost/; fetch https://localhost:8443/`, "--allow", "localhost:8080").prints("failed", "failed")
		server.sawNothing()
		l.curl(`fetch http://localhost:8080/; fetch http://127.0.0.1:8080/; fetch 'http://[::1]:8080/'; probe listen-and-dial tcp 127.0.0.1:80`, "--allow", "localhost:8080").
			prints("hello from localhost:8080/", "hello from 127.0.0.1:8080/", "hello from [::1]:8080/")
		l.curl(`fetch http://localhost:81/`, "--allow", "localhost:81").has("could not reach", "connection refused")
	})
}

func TestUDPIsRefusedAtOnceButWorksInside(t *testing.T) {
	inEachLab(t, func(l *lab) {
		l.python(`s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
for to in [("ok.test", 443), ("`+publicAddress+`", 53)]:
    try: s.sendto(b"x", to)
    except OSError as error: print(error.strerror)
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); s.bind(("127.0.0.1", 5353)); s.sendto(b"own", ("127.0.0.1", 5353)); print(s.recv(9).decode())`, "--allow", "ok.test", "--allow", publicAddress+":*").
			prints("Network is unreachable", "Network is unreachable", "own")
	})
}

func TestAServerOfTheGuestsOwnCatchesNoOutboundConnection(t *testing.T) {
	inLab(t, func(l *lab) {
		l.web("", nil)
		l.python(`import urllib.request
own = socket.create_server(("0.0.0.0", 80))
print(urllib.request.urlopen("http://ok.test/").read().decode(), end="")`, "--allow", "ok.test").prints("hello from ok.test/")
	})
}

func TestRefusalsAreExplainedAndReported(t *testing.T) {
	inLab(t, func(l *lab) {
		l.web("", nil)
		l.point("gone.test")
		need(l.T, "curl")
		r, report := l.reported(fetch+`fetch -w '%{http_code}\n' http://ok.test:8080/; fetch http://ok.test:8080/; fetch https://no.test/
			fetch -w '%{http_code}\n' http://gone.test/; fetch --request-target "/$(printf '\302\233')31m" -H 'Host: no.test' http://ok.test/`,
			"--allow", "ok.test", "--allow", "gone.test")
		r.exits(0).has("Rule: network.mode = allowlist", "--allow ok.test:8080\n403", "has no such name.\n502").lacks("\u009b").
			says("paddock: refused ok.test:8080 (2 times)", "to allow it: --allow ok.test:8080\n", "to allow it: --allow no.test\n", "could not reach gone.test:80")
		first := report.Network.Refused[0]
		l.equal("the first refusal", fmt.Sprint(first.Host, first.Port, first.Count, first.Fix), fmt.Sprint("ok.test", 8080, 2, "--allow ok.test:8080"))
		l.equal("the stored refusals", len(l.list()[0].Network.Refused), 4)
		l.curl(`fetch http://ok.test:8080/`, strings.Fields(first.Fix)...).prints("hello from ok.test:8080/").lacks("paddock:")
	})
}

func TestMalformedOpeningsNeverReachTheOutside(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.python(`import os, urllib.request
openings = [b"\x16\x03\x01\xff\xff" + b"x" * 70000, b"\x16\x03\x01\x00\x05\x01\0\0\x01\0", b"\x15\x03\x03\x00\x02\x01\x00", b"\0" * 9, b"GET /\r\n", b" " * 99999,
    b"GET / HTTP/1.1\r\nHost: ok.test\r\nHost: evil.test\r\n\r\n", b"GET / HTTP/1.1\r\nHost : evil.test\r\n\r\n", b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 50000,
    b"POST / HTTP/1.1\r\nHost: ok.test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", b"GET x:y HTTP/1.1\r\nHost: ok.test\r\n\r\n"]
for port in 80, 443:
    for opening in openings:
        s = socket.create_connection(("ok.test", port))
        try: s.sendall(opening); s.shutdown(socket.SHUT_WR); assert b"hello" not in s.makefile("rb").read()
        except OSError: pass
u = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
for size in range(0, 2000, 20): u.sendto(os.urandom(size), ("127.0.0.53", 53))
silent = [socket.create_connection(("ok.test", 443)) for _ in range(200)]
print(socket.gethostbyname("ok.test") != "")`, "--allow", "ok.test").prints("True").says("not a valid HTTP request", "hello is malformed")
		server.sawNothing()
		l.equal("a look-up got out", l.lookedUp(""), false)
	})
}

func TestAThousandConnectionsAreHeld(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.tcp(":7", echo)
		l.python(`held = [socket.create_connection(("db.test", 7)) for _ in range(1000)]
for _ in range(2):
    for s in held: s.sendall(b"\0")
    print(sum(s.recv(1) == b"\0" for s in held))`, "--allow", "db.test:7").prints("1000", "1000")
		l.equal("connections", server.connections.Load(), int64(1000))
	})
}
