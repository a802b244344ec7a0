package test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// printStatus is a shell function, named status, that prints just the code of a reply.
const printStatus = "status() { fetch -o /dev/null -w '%{http_code} ' \"$@\"; }\n"

func TestRulesJudgeMethodsAndPathsInAnySpelling(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		flag := l.policy(`
			[network]
			allow = ["git.test", "git.test:8443"]
			[[network.rule]]
			host = "git.test"
			methods = ["post", "DELETE"]
			path = "/**/git-receive-pack"
			action = "deny"
			[[network.rule]]
			host = "docs.test"
			methods = ["GET"]
			path = "/public/**"
			action = "allow"`)
		attempts := []string{
			"-d x https://git.test/a/b.git/git-receive-pack", "-d x http://git.test/git-receive-pack?x", "-d x https://git.test:8443/a/git-receive-pack",
			"-d x https://git.test/a/git%2dreceive-pack", "-d x https://git.test/a/GIT-receive-pack/", "-d x 'https://git.test//a/git-receive-pack;v=1'",
			"-X post https://git.test/a/git-receive-pack/x/..", "-H 'X-HTTP-Method-Override: DELETE' https://git.test/a/git-receive-pack",
			"-d x https://docs.test/public/a", "https://docs.test/private", "https://docs.test/public/../private", "https://docs.test/public/%2e%2e%2fprivate",
			"'https://docs.test/public/..;/private'", "'https://docs.test/public/a?_method=PUT'",
			"'https://docs.test/public/a?_method=a&_method=b&_method=c&_method=d'",
		}
		l.curl(printStatus+"status --path-as-is "+strings.Join(attempts, "\nstatus --path-as-is "), flag).prints(strings.Repeat("403 ", len(attempts))).
			says("refused POST /a/b.git/git-receive-pack on git.test:443", "network.rule = deny POST,DELETE git.test/**/git-receive-pack", ".toml:4")
		server.saw()
		l.curl(printStatus+`status -d x https://git.test/a/git-upload-pack; status https://git.test/a/git-receive-pack; status 'https://docs.test/public/a%20b%2Fc|?d;e=%'`, flag).
			prints("200 200 200 ")
		server.saw("POST git.test/a/git-upload-pack", "GET git.test/a/git-receive-pack", "GET docs.test/public/a%20b%2Fc%7C?d;e=%")
	})
}

func TestAMethodInHTTP2IsOneWord(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.python(`s = socket.create_connection(("a.test", 80)); replies = s.makefile("rb")
def frame(kind, flags, stream, body): s.sendall(len(body).to_bytes(3, "big") + bytes([kind, flags, 0, 0, 0, stream]) + body)
s.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"); frame(4, 0, 0, b"")
for stream, method in (1, b"GET"), (3, b"POST "):
    fields = b":method", method, b":scheme", b"http", b":path", b"/", b":authority", b"a.test"
    frame(1, 5, stream, b"".join(b"\0" * (i % 2 == 0) + bytes([len(f)]) + f for i, f in enumerate(fields)))
    while (head := replies.read(9)) and (replies.read(int.from_bytes(head[:3], "big")), head[8], head[4] & 1)[1:] != (stream, 1): pass`,
			l.policy("network.allow = ['a.test']\n[[network.rule]]\nhost = 'a.test'\nmethods = ['POST']\naction = 'deny'")).exits(0).says("not one word")
		server.saw("GET a.test/")
	})
}

func TestRequestsThatAreGivenUpCannotPileUpConnections(t *testing.T) {
	inLab(t, func(l *lab) {
		silent := l.tcp(":443", func(conn halfCloser) { _, _ = io.Copy(io.Discard, conn) })
		l.write("give-up.py", `import socket, ssl
context = ssl.create_default_context(); context.set_alpn_protocols(["h2"])
s = context.wrap_socket(socket.create_connection(("a.test", 443)), server_hostname="a.test")
def frame(kind, flags, stream, body): s.sendall(len(body).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + body)
s.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"); frame(4, 0, 0, b"")
import time
s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1); replies = s.makefile("rb")
def catch_up(): # A slow gateway would read the requests in bursts, and refuse them for their number.
    frame(6, 0, 0, bytes(8)); head = bytes(9)
    while head[3] != 6: head = replies.read(9); replies.read(int.from_bytes(head[:3], "big"))
for stream in range(1, 800, 2):
    frame(1, 5, stream, b"\x82\x87\x84\x01\x06a.test"); catch_up(); time.sleep(0.005); frame(3, 0, stream, bytes([0, 0, 0, 8]))`)
		l.try(`ulimit -n 256; paddock run ` + l.policy("[[network.rule]]\nhost = 'a.test'\naction = 'allow'") + ` -- python3 give-up.py`).exits(0).says("too many connections to servers")
		l.equal("whether it dialled, and within its share", silent.connections.Load() > 20 && silent.connections.Load() < 200, true)
	})
}

func TestAHostWithRulesCarriesNoOtherProtocol(t *testing.T) {
	inLab(t, func(l *lab) {
		web, database := l.tcp(":443", echo), l.tcp(":3306", func(conn halfCloser) { fmt.Fprint(conn, "ready") })
		flag := l.policy("[[network.rule]]\nhost = 'git.test'\nmethods = ['GET']\naction = 'allow'")
		const talk = `def talk(port, opening):
    try: s = socket.create_connection(("git.test", port)); s.sendall(opening); print(s.recv(99).decode().strip())
    except OSError: print("cut")
talk(443, b"SSH-2.0-test\r\n")
`
		l.python(talk+`talk(3306, b"")`, flag, "--allow", "git.test", "--allow", "git.test:3306").prints("cut", "cut").says("--allow git.test:443", "give those the port")
		web.sawNothing()
		database.sawNothing()
		l.python(talk, flag, "--allow", "git.test:443").prints("SSH-2.0-test")
	})
}

func TestAServerThatSpeaksFirstIsNotDialledPastABudget(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.tcp(":25", func(conn halfCloser) { fmt.Fprint(conn, "ready") })
		l.python(`for _ in range(4):
    try: print(socket.create_connection(("mail.test", 25)).recv(9).decode())
    except OSError: print("cut")`, l.policy("[network]\nallow = ['mail.test:25']\nbudget = {requests = 2}")).prints("ready", "ready", "cut", "cut")
		l.equal("connections", server.connections.Load(), int64(2))
	})
}

func TestAClientKeepsWorkingAfterAFailedUpload(t *testing.T) {
	inLab(t, func(l *lab) {
		l.python(`import http.client
client = http.client.HTTPConnection("down.test")
for _ in range(3): client.request("POST", "/", "body"); reply = client.getresponse(); reply.read(); print(reply.status, reply.will_close)`, "--allow", "down.test").
			prints("502 True", "502 True", "502 True")
	})
}

func TestAPlainRequestAndItsReplyPassAsTheyAre(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Type"], w.Header()["Date"] = nil, nil
			w.Header().Set("Set-Cookie", "a=b")
			fmt.Fprint(w, "<html>")
		})
		// The client closes its half at once, as netcat does.
		l.python(`s = socket.create_connection(("ok.test", 80))
s.sendall(b"GET /a%2fb?c HTTP/1.1\r\nHost: ok.test\r\nCookie: c=d\r\nX-Forwarded-For: me\r\n\r\n"); s.shutdown(socket.SHUT_WR)
print(s.makefile().read())`, "--allow", "ok.test").prints("HTTP/1.1 200 OK", "Content-Length: 6", "Set-Cookie: a=b", "", "<html>")
		r := server.take()[0]
		l.equal("the request", fmt.Sprint(r.RequestURI, r.Header), "/a%2fb?cmap[Cookie:[c=d] X-Forwarded-For:[me]]")
	})
}

func TestRequestBudgetsAnswer429(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.tcp(":7", echo)
		flag := l.policy(`
			[network]
			allow = ["*.test", "db.test:7"]
			[[network.budget]]
			host = "a.test"
			requests_per_minute = 2
			[[network.budget]]
			requests = 5`)
		// The first three share one TLS connection. A connection that is not HTTP counts as one.
		l.curl(printStatus+`fetch -D /tmp/head https://a.test/1 https://a.test/2 https://a.test/3; grep -ci '^retry-after: [0-9]' /tmp/head
			bash -c 'exec 3<>/dev/tcp/db.test/7; echo PING >&3; head -1 <&3'
			status http://b.test/4; status https://c.test/5; fetch -i https://c.test/6`, flag).
			has("hello from a.test/2", "requests_per_minute 2 for a.test", "\n1\nPING\n200 200 HTTP/2 429", "retry-after: 60", "network.budget = requests 5").says("raise requests")
		server.saw("GET a.test/1", "GET a.test/2", "GET b.test/4", "GET c.test/5")
	})
}

func TestAnUploadBudgetCutsBeforeItIsPassed(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		sink := l.tcp(":9", func(conn halfCloser) { _, _ = io.Copy(io.Discard, conn) })
		flag := l.policy("[network]\nallow = ['ok.test', 'free.test', 'ok.test:9']\n[[network.budget]]\nhost = 'ok.test'\nupload = '100 KiB'")
		const big = "head -c 3000000 /dev/zero > /tmp/big; "
		for script, want := range map[string]string{
			"status -T /tmp/big http://ok.test/": "429", "status -H Expect: -T - http://ok.test/ < /tmp/big": "", "status -T /tmp/big https://ok.test/": "failed",
			"bash -c 'cat /tmp/big > /dev/tcp/ok.test/9' || true": "",
		} {
			l.curl(printStatus+big+script, flag).has(want).says("upload 100KiB for ok.test")
			l.equal("too much arrived", max(server.bytes.Load(), sink.bytes.Load()) > 100<<10, false)
			server.take()
		}
		l.curl(printStatus+big+"status -d small https://ok.test/; status -T /tmp/big https://free.test/", flag).prints("200 200 ")
	})
}

func TestABandwidthBudgetHoldsBytesBack(t *testing.T) {
	inLab(t, func(l *lab) {
		l.web("", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 2<<20)) })
		flag := l.policy("[network]\nallow = ['*.test']\n[[network.budget]]\nhost = 'slow.test'\nbandwidth = '20K/s'")
		// At that rate the body needs over a minute and a half, on however quick a machine.
		l.curl(`for url in https://slow.test http://slow.test; do curl -sN -m 1 $url | wc -c > /tmp/size; [ $(cat /tmp/size) -lt 1000000 ] && echo held; done
			fetch https://quick.test | wc -c`, flag).prints("held", "held", "2097152")
	})
}

func TestABudgetOfConnectionsCountsThoseThatAreOpen(t *testing.T) {
	inLab(t, func(l *lab) {
		l.tcp(":7", echo)
		l.python(`def connect():
    try:
        s = socket.create_connection(("db.test", 7)); s.sendall(b"\0")
        return s if s.recv(1) else None
    except OSError: return None
held = [connect() for _ in range(4)]
print([s is not None for s in held])
held[0].close()
while not connect(): pass
print("again")`, l.policy("[network]\nallow = ['db.test:7']\n[network.budget]\nconnections = 3")).prints("[True, True, True, False]", "again").says("connections 3")
	})
}

func TestAClientThatGaveUpGetsItsPlaceBack(t *testing.T) {
	inLab(t, func(l *lab) {
		left := make(chan bool)
		l.web("", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-r.Context().Done()
				close(left)
			}
			fmt.Fprintln(w, "served")
		})
		need(l.T, "curl")
		_, resume := l.pause(fetch+"fetch -m 2 http://ok.test/slow", "fetch http://ok.test/", l.policy("[network]\nallow = ['ok.test']\nbudget = {connections = 1}"))
		<-left
		resume().prints("failed", "paused", "served")
	})
}

func TestAnUploadOverHTTPIsDeliveredAfterTheEnd(t *testing.T) {
	inLab(t, func(l *lab) {
		arrived := make(chan int64, 1)
		l.web("", func(_ http.ResponseWriter, r *http.Request) {
			size, _ := io.Copy(io.Discard, r.Body)
			arrived <- size
		})
		l.python(`socket.create_connection(("ok.test", 80)).sendall(b"POST / HTTP/1.1\r\nHost: ok.test\r\nContent-Length: 200000\r\n\r\n" + bytes(200000))`,
			l.policy("[network]\nallow = ['ok.test']\nbudget = {bandwidth = '100K'}")).exits(0)
		l.equal("the bytes that arrived", <-arrived, int64(200000))
	})
}

func TestABudgetOfRefusalsStopsAScan(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		flag := l.policy("[network]\nallow = ['ok.test', '" + privateAddress + ":*']\n[[network.budget]]\nrefusals = 5")
		l.curl(printStatus+`status http://ok.test/before; status http://no.test/; status http://ok.test:81/
			for port in $(seq 76 80); do status http://`+privateAddress+`:$port/; done; status http://ok.test/after`, flag).
			prints("200 000 failed", "403 502 502 502 429 429 429 ").says("refusals 5")
		server.saw("GET ok.test/before")
	})
}
