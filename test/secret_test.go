package test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
)

// realValue is made up.
const realValue = "made-up-9f8e7d6c5b4a39281706"

func (l *lab) withSecret() { l.env = append(l.env, "TOKEN="+realValue) }

func basicOf(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

// headers gives one header of each request since the last check.
func (m *mock) headers(name string) string {
	var values []string
	for _, r := range m.take() {
		values = append(values, r.Header.Get(name))
	}
	return strings.Join(values, "\n")
}

func TestASecretIsPutInItsHeaderInEachUsualScheme(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.withSecret()
		l.curl(`for scheme in 'Bearer ' 'token ' ''; do fetch -H "Authorization: $scheme$TOKEN" https://api.test/; done
			fetch --http1.1 -H "authorization: Token token=\"$TOKEN\"" https://api.test/
			fetch -u "x-access-token:$TOKEN" https://api.test/; fetch -u "$TOKEN:" https://api.test/; fetch https://api.test/`, "--secret", "TOKEN=api.test").lacks("paddock:")
		l.equal("what arrived", server.headers("Authorization"), strings.Join([]string{
			"Bearer " + realValue, "token " + realValue, realValue, `Token token="` + realValue + `"`,
			basicOf("x-access-token:" + realValue), basicOf(realValue + ":"), "",
		}, "\n"))

		l.curl(`fetch -H "X-Api-Key: $TOKEN" https://api.test/`, "--secret", "TOKEN=api.test").has("--secret TOKEN:X-Api-Key=api.test")
		server.sawNothing()
		l.curl(`fetch -H "x-api-key: $TOKEN" https://api.test/`, "--secret", "TOKEN:X-Api-Key=api.test").prints("hello from api.test/")
		l.equal("what arrived", server.headers("X-Api-Key"), realValue)
	})
}

func TestASecretGoesNowhereElse(t *testing.T) {
	inLab(t, func(l *lab) {
		var bodies syncBuffer
		server := l.web("", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&bodies, r.Body) })
		l.withSecret()
		flags := []string{"--secret", "TOKEN=api.test", "--secret", "SECOND=second.test", "--allow", "other.test"}
		l.env = append(l.env, "SECOND=another-made-up-value")
		l.curl(`for url in https://other.test http://other.test; do fetch -H "Authorization: Bearer $TOKEN" $url; done
			fetch -H "X-Note: $TOKEN" -d "$TOKEN" "https://api.test/$TOKEN?q=$TOKEN"`, flags...).prints()
		requests := server.take()
		l.equal("requests", len(requests), 3)
		for _, r := range requests {
			sent := fmt.Sprint(r.Header, r.URL, bodies.String())
			l.equal("the placeholder, and not the value, in "+sent, strings.Contains(sent, "placeholder") && !strings.Contains(sent, realValue), true)
		}
		l.curl(`auth="Authorization: Bearer $TOKEN"
			fetch -H "$auth" http://api.test/; fetch -H "$auth" https://second.test/; fetch -H "$auth" -H 'Host: other.test' https://api.test/
			fetch -k --connect-to ::other.test: https://api.test/; fetch -H 'Host: api.test' http://other.test/; fetch -X TRACE -H "$auth" https://api.test/`, flags...).
			has("over TLS only", "only the credential in $SECOND", "must be the same", "failed", "TRACE")
		server.sawNothing()

		l.curl(`fetch -H "Authorization: $TOKEN" http://api.test/`, "--secret", "TOKEN=http://api.test").prints()
		l.equal("over plain HTTP, when asked for", server.headers("Authorization"), realValue)

		// With the lab's authority unknown, the server cannot be verified, whatever the client thinks.
		l.env = append(l.env, "SSL_CERT_FILE=")
		l.curl(`fetch -k -H "Authorization: $TOKEN" https://api.test/`, flags...).has("unknown authority")
		server.saw()
	})
}

func TestASecretsHostTakesNoOtherCredential(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.withSecret()
		attempts := []string{
			`-H 'Authorization: Bearer strangers'`, `-u stranger:password`, `-u "$TOKEN:strangers"`, `-u "strangers-token-as-the-user-name:$TOKEN"`,
			`-H "$own" -H 'Authorization: Bearer strangers'`, `-H "$own, Bearer strangers"`, `-H "$own" -H 'X-Api-Key: strangers'`,
			`-H "$own" -H 'x_api_key: strangers'`, `-H 'Private-Token: strangers'`, `-H "$own" -b session=strangers`,
			`-G -d access_token=strangers`, `-G -d 'a=1;%6bey=strangers'`, `-H 'Sec-WebSocket-Protocol: api-key.strangers'`,
		}
		script := `own="Authorization: Bearer $TOKEN"`
		for _, attempt := range attempts {
			script += "\nfetch -o /dev/null -w '%{http_code} ' " + attempt + " https://api.test/upload"
		}
		l.curl(script, "--secret", "TOKEN=api.test").prints(strings.Repeat("403 ", len(attempts))).says("secret TOKEN (--secret)")
		server.sawNothing()
		l.curl(`fetch -H "Authorization: Bearer $TOKEN" -H 'Idempotency-Key: 1' -H 'X-Session-Id: 2' 'https://api.test/upload?page_token=3&max_tokens=4'`,
			"--secret", "TOKEN=api.test").prints("hello from api.test/upload")
	})
}

func TestAReplyThatRepeatsASecretIsMasked(t *testing.T) {
	inLab(t, func(l *lab) {
		l.web("", func(w http.ResponseWriter, r *http.Request) {
			sent := r.Header.Get("Authorization")
			if r.URL.Path == "/garbage" {
				conn, _, _ := http.NewResponseController(w).Hijack()
				fmt.Fprint(conn, realValue+"\r\n\r\n")
				_ = conn.Close()
				return
			}
			w.Header().Set("X-Early", sent)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Set-Cookie", "session=bought")
			w.Header().Set("Trailer", "X-Late")
			for _, piece := range []string{"body " + sent[:15], sent[15:] + " end\n"} {
				fmt.Fprint(w, piece)
				_ = http.NewResponseController(w).Flush()
			}
			w.Header().Set("X-Late", sent)
		})
		l.withSecret()
		stars := strings.Repeat("*", len(realValue))
		for _, version := range []string{"--http1.1", "--http2"} {
			l.curl(`fetch -D /tmp/head `+version+` -H "Authorization: Bearer $TOKEN" https://api.test/; tr A-Z a-z < /tmp/head
				fetch -i `+version+` -u "u:$TOKEN" https://api.test/; fetch --http1.1 https://api.test/garbage`, "--secret", "TOKEN=api.test").
				has("body Bearer "+stars+" end", "103", "x-early: bearer "+stars, "x-late: bearer "+stars, "could not reach").
				lacks(realValue, basicOf("u:" + realValue)[10:40], "bought")
		}
	})
}

func TestARealSecretIsNowhereInTheGuestOrInAnyLog(t *testing.T) {
	inEachLab(t, func(l *lab) {
		server := l.web("", nil)
		l.withSecret()
		l.env = append(l.env, "GOPROXY=https://mirror.test/"+realValue)
		l.write("key.txt", "\ufeff"+realValue+"-file\r\n")
		l.write("../command.txt", realValue+"-command\n")
		l.write("../.config/paddock/policy.toml", `
			[[secret]]
			env = "FROM_FILE"
			hosts = ["api.test"]
			file = "key.txt"
			[[secret]]
			env = "FROM_COMMAND"
			hosts = ["api.test"]
			command = "cat command.txt"
			[[secret]]
			env = "RENAMED"
			hosts = ["api.test"]
			from_env = "TOKEN"`)
		// The pattern does not match itself, which is in the command line. The last line shows that the search works.
		search := `grep -rlas 'made-up-9f8[e]' /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/mountinfo /etc /tmp /var /dev/shm ~ || true; `
		need(l.T, "curl")
		r, _ := l.reported(fetch + `for value in $FROM_FILE $FROM_COMMAND $RENAMED; do fetch -H "Authorization: $value" https://api.test/; done > /dev/null
			fetch https://no.test/ > /dev/null; env | grep -c placeholder; cat /etc/paddock/* | grep 'PRIVATE KEY' || true
			` + search + `printf 'made-up-9f8%s' e > /tmp/planted; ` + search)
		// In a container those two are one folder.
		r.stdout = strings.TrimSuffix(r.stdout, "/var/tmp/planted\n")
		r.prints("3", "/tmp/planted").lacks(realValue)
		l.equal("what arrived", server.headers("Authorization"), realValue+"-file\n"+realValue+"-command\n"+realValue)
		l.paddock("policy", "check", l.home+"/.config/paddock/policy.toml").exits(0).has("FROM_COMMAND").lacks(realValue)
		l.try(`grep -rl made-up-9f8e ~/.local/state ../../report.json`).exits(1)

		// Process 1 is out of the guest's reach, but not of the test's, if that is root.
		if os.Geteuid() == 0 {
			p, resume := l.pause("", "")
			// Under an engine it is no child of the supervisor's.
			for _, pid := range append(strings.Fields(l.sh(fmt.Sprintf("cat /proc/%d/task/*/children", p.Process.Pid))), fmt.Sprint(p.family()[0])) {
				l.equal("the value in process 1's memory", memoryHolds(l.T, pid, realValue), false)
			}
			l.equal("the value in the supervisor's memory", memoryHolds(l.T, fmt.Sprint(p.Process.Pid), realValue), true)
			resume().exits(0)
		}
	})
}

func memoryHolds(t *testing.T, pid, value string) bool {
	maps, err := os.ReadFile("/proc/" + pid + "/maps")
	memory, openErr := os.Open("/proc/" + pid + "/mem")
	if err != nil || openErr != nil {
		lacking(t, "cannot read a child's memory: %v, %v", err, openErr)
	}
	defer memory.Close()
	for line := range strings.Lines(string(maps)) {
		var from, to int64
		if _, err := fmt.Sscanf(line, "%x-%x rw", &from, &to); err == nil {
			if data, _ := io.ReadAll(io.NewSectionReader(memory, from, to-from)); strings.Contains(string(data), value) {
				return true
			}
		}
	}
	return false
}

func TestASecretThatCannotBeKeptOutStopsTheRun(t *testing.T) {
	inLab(t, func(l *lab) {
		l.withSecret()
		l.env = append(l.env, "COPY=x"+realValue)
		l.write("tracked.txt", realValue)
		l.repo()
		table := "[[secret]]\nenv = 'TOKEN'\nhosts = ['api.test']\n"
		for want, flags := range map[string][]string{
			"export it first":    {"--secret", "UNSET=api.test"},
			"write VAR=HOST":     {"--secret", "TOKEN=" + realValue},
			"also set or passed": {"--secret", "TOKEN=api.test", "--env", "TOKEN"},
			"is also in COPY":    {"--secret", "TOKEN=api.test", "--env", "COPY"},
			"git tracks":         {l.policy(table + "file = 'tracked.txt'")},
			"only your own file": {l.policy(table + "command = 'touch ~/ran'")},
			"no such file":       {l.policy(table + "file = 'missing'")},
		} {
			l.run("echo ran", flags...).exits(125).says(want).lacks("ran\n", realValue)
		}
		l.try(`paddock run --secret TOKEN=api.test -- echo $TOKEN`).exits(125).says("is in the command").lacks(realValue)
		l.try(`TOKEN=localstack paddock run --secret TOKEN=api.test -- echo localstack_test.py`).prints("localstack_test.py")
		l.sh("test ! -e ~/ran")
		l.write("paddock.toml", table)
		l.run("echo ran").exits(125).says("widens", "TOKEN, from the variable TOKEN, in the Authorization header to api.test")
		l.paddock("policy", "trust").exits(0)
		l.run(`echo "${TOKEN%-*}"`).prints("paddock-placeholder")
	})
}

func TestHTTP2StreamsAndWebSocketsPassAnOpenedHost(t *testing.T) {
	inLab(t, func(l *lab) {
		proceed := make(chan bool)
		server := l.web("", func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			switch r.URL.Path {
			case "/events":
				// The second event waits until the client has seen the first.
				w.Header().Set("Content-Type", "text/event-stream")
				fmt.Fprint(w, "data: first\n\n")
				_ = control.Flush()
				<-proceed
				fmt.Fprintf(w, "data: %s\n\n", r.Proto)
			case "/proceed":
				proceed <- true
			case "/duplex":
				_ = control.EnableFullDuplex()
				for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
					fmt.Fprintln(w, lines.Text())
				}
			case "/socket":
				websocket.Handler(func(conn *websocket.Conn) {
					fmt.Fprint(conn, "hello "+r.Header.Get("Authorization"))
					_, _ = io.Copy(conn, conn)
				}).ServeHTTP(w, r)
			case "/broken":
				fmt.Fprint(w, "half")
				_ = control.Flush()
				panic(http.ErrAbortHandler)
			}
		})
		l.withSecret()
		flags := []string{"--secret", "TOKEN=api.test", "--allow", "plain.test"}
		for client, proto := range map[string]string{
			"--http1.1 https://api.test": "HTTP/1.1", "--http2 https://api.test": "HTTP/2.0",
			"http://plain.test": "HTTP/1.1", "--http2-prior-knowledge http://plain.test": "HTTP/2.0",
		} {
			l.curl(`fetch -N `+client+`/events | { read first; echo $first; fetch http://plain.test/proceed; grep data; }; fetch `+client+`/broken | tail -c 7`, flags...).
				prints("data: first", "data: "+proto, "failed")
		}
		server.take()
		// Each message ends as the secret starts, and must not be held back for that.
		l.run(`probe websocket wss://api.test/socket "Bearer $TOKEN" one-m two-mad; probe websocket ws://plain.test/socket none three`, flags...).
			prints("hello Bearer "+strings.Repeat("*", len(realValue)), "one-m", "two-mad", "hello none", "three")
		l.equal("what arrived", server.headers("Authorization"), "Bearer "+realValue+"\nnone")
		l.run(`probe duplex https://api.test/duplex a b; probe duplex http://plain.test/duplex c d`, flags...).prints("a", "b", "c", "d")
	})
}

func TestWithNoVariablesOnTheHostTheExtraFileHoldsBothAuthorities(t *testing.T) {
	inLab(t, func(l *lab) {
		l.web("", nil)
		l.withSecret()
		l.env = append(l.env, "SSL_CERT_FILE=")
		l.curl(`grep -c BEGIN $NODE_EXTRA_CA_CERTS; for host in api plain; do fetch --cacert $NODE_EXTRA_CA_CERTS https://$host.test/; done`,
			l.policy("[network]\nallow = ['plain.test']\nca = ['"+l.caFile+"']"), "--secret", "TOKEN=api.test").
			prints("2", "hello from api.test/", "hello from plain.test/")
	})
}
