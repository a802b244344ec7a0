package test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/trust"
)

// The password has characters that a URL must escape.
const (
	proxyPassword = "made-up p@ss/word"
	proxyLogin    = "me:made-up%20p%40ss%2Fword@"
	proxyURL      = "http://" + proxyLogin + "proxy.test:3128"
)

// beyondProxy is where the mock proxies lead every name. The lab's DNS leads none there.
func beyondProxy(target string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(target)
	return net.Dial("tcp", net.JoinHostPort(otherAddress, port))
}

// companyProxy serves at proxy.test: in the clear on port 3128, and with TLS on 3129. It refuses
// blocked.test, and any tunnel to port 80. Given intercept, it opens each tunnel's TLS.
func (l *lab) companyProxy(intercept func(host string) (*tls.Certificate, error)) *mock {
	l.point("proxy.test", privateAddress)
	m := &mock{lab: l}
	quiet := log.New(io.Discard, "", 0)
	dial := func(_ context.Context, _, target string) (net.Conn, error) { return beyondProxy(target) }
	forwarder := &httputil.ReverseProxy{ErrorLog: quiet, Rewrite: func(*httputil.ProxyRequest) {},
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial}}
	server := &http.Server{ErrorLog: quiet, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen := r.Clone(r.Context())
		seen.RequestURI = r.URL.Path
		m.mutex.Lock()
		m.requests = append(m.requests, seen)
		m.mutex.Unlock()
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+proxyPassword)):
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodTrace:
			_ = r.Header.Write(w)
		case r.URL.Hostname() == "quoting.test":
			http.Error(w, "you sent "+r.Header.Get("Proxy-Authorization"), http.StatusBadGateway)
		case r.URL.Hostname() == "blocked.test" || r.Method == http.MethodConnect && r.URL.Port() == "80":
			w.WriteHeader(http.StatusForbidden)
		case r.Method == http.MethodConnect:
			serveTunnel(w, r, intercept)
		default:
			forwarder.ServeHTTP(w, r)
		}
	})}
	certificate, err := l.authority.Issue("proxy.test")
	l.must(err)
	secure := tls.NewListener(m.listen(privateAddress+":3129"), &tls.Config{Certificates: []tls.Certificate{*certificate}})
	go server.Serve(m.listen(privateAddress + ":3128")) //nolint:errcheck // It ends with the process.
	go server.Serve(secure)                             //nolint:errcheck // So does this.
	return m
}

func serveTunnel(w http.ResponseWriter, r *http.Request, intercept func(string) (*tls.Certificate, error)) {
	server, err := beyondProxy(r.Host)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	client, _, _ := http.NewResponseController(w).Hijack()
	defer client.Close()
	answer := []byte("HTTP/1.1 200 OK\r\n\r\n")
	if r.URL.Port() == "25" {
		// In one packet with the answer, where a reader with a buffer would lose it.
		greeting := make([]byte, 100)
		n, _ := server.Read(greeting)
		answer = append(answer, greeting[:n]...)
	}
	_, _ = client.Write(answer)
	if intercept != nil {
		client = tls.Server(client, &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return intercept(hello.ServerName) }})
		server = tls.Client(server, &tls.Config{InsecureSkipVerify: true})
	}
	splice(client, server)
}

// socksProxy serves SOCKS 5 at proxy.test:1080, for names only and with a password.
func (l *lab) socksProxy() *mock {
	l.point("proxy.test", privateAddress)
	return l.tcp(privateAddress+":1080", func(conn halfCloser) {
		read := func(size byte) []byte {
			data := make([]byte, size)
			_, _ = io.ReadFull(conn, data)
			return data
		}
		read(read(2)[1])
		fmt.Fprint(conn, "\x05\x02")
		if user, password := read(read(2)[1]), read(read(1)[0]); string(user) != "me" || string(password) != proxyPassword {
			fmt.Fprint(conn, "\x01\x01")
			return
		}
		fmt.Fprint(conn, "\x01\x00")
		name, port := read(read(5)[4]), read(2)
		if server, err := beyondProxy(string(name) + ":" + strconv.Itoa(int(port[0])<<8|int(port[1]))); err == nil {
			fmt.Fprint(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
			splice(conn, server)
		}
	})
}

// threeWays makes a request on each of the gateway's paths, under opensOneHost.
const threeWays = `fetch https://relayed.test/; fetch https://opened.test/; fetch http://relayed.test/plain`

var threeHellos = []string{"hello from relayed.test/", "hello from opened.test/", "hello from relayed.test/plain"}

func TestTheProxysLoginDoesNotComeBackInItsOwnReplies(t *testing.T) {
	inLab(t, func(l *lab) {
		l.companyProxy(nil)
		l.web(otherAddress, nil)
		l.env = append(l.env, "HTTP_PROXY="+proxyURL)
		l.curl(`fetch http://a.test; fetch -X TRACE http://a.test; fetch http://quoting.test`, "--allow", "*.test").
			has("hello from a.test", "TRACE would", "you sent Basic ****").lacks(basicOf("me:" + proxyPassword)[:16])
	})
}

// Field case 25.
func TestAllowedTrafficGoesThroughTheHostsProxyAndDeniedTrafficNowhere(t *testing.T) {
	inLab(t, func(l *lab) {
		proxy, direct, beyond := l.companyProxy(nil), l.web(publicAddress, nil), l.web(otherAddress, nil)
		// Behind a proxy, outside names often do not resolve.
		l.point("relayed.test")
		env, flag := l.env, l.policy(opensOneHost)
		for _, variables := range [][]string{
			{"HTTPS_PROXY=" + proxyURL, "HTTP_PROXY=" + proxyURL},
			{"https_proxy=" + proxyURL, "http_proxy=" + proxyLogin + "proxy.test:3128"},
			{"HTTPS_PROXY=" + proxyURL},
			{"ALL_PROXY=https://" + proxyLogin + "proxy.test:3129"},
		} {
			l.env = append(env, variables...)
			l.curl(threeWays, flag).prints(threeHellos...).lacks("paddock:")
			proxy.saw("CONNECT relayed.test:443", "CONNECT opened.test:443", "GET relayed.test/plain")
			for _, r := range beyond.take() {
				l.equal("the proxy's password at the server", r.Header.Get("Proxy-Authorization"), "")
			}
		}
		l.env = append(env, "HTTPS_PROXY="+proxyURL, "HTTP_PROXY="+proxyURL, "no_proxy=inner.test")
		l.point("inner.cdn.test", privateAddress)
		l.curl(`for url in https://no.test http://no.test https://relayed.test:8443 https://opened.test/forbidden https://`+otherAddress+` \
			http://inner.cdn.test https://inner.cdn.test; do fetch $url; done; fetch -H 'Host: no.test' http://relayed.test/
			fetch --proxy http://proxy.test:3128 https://no.test/; fetch --proxy http://`+privateAddress+`:3128 https://no.test/`, flag, "--allow", "*.cdn.test").
			exits(0).lacks("hello").says("refused no.test", "refused GET /forbidden", "a private address", "refused proxy.test")
		proxy.sawNothing()
		beyond.sawNothing()
		direct.sawNothing()
		l.run(`env | grep -i _proxy || echo none; `+searchHome, flag).exits(0).has("none\n").lacks("made-up", "proxy.test")
	})
}

// Field case 25.
func TestThePolicyAndNoProxyChooseWhatUsesTheProxy(t *testing.T) {
	inLab(t, func(l *lab) {
		proxy, server := l.companyProxy(nil), l.web("", nil)
		env := l.env
		const proxied, direct = otherAddress, publicAddress
		for _, c := range []struct{ variables, settings, a, b string }{
			{"HTTPS_PROXY=" + proxyURL + " NO_PROXY=other.test,.corp.test", "", direct, proxied},
			{"HTTPS_PROXY=" + proxyURL + " no_proxy=*", "", direct, direct},
			{"HTTPS_PROXY=" + proxyURL, "no_proxy = ['b.test']", proxied, direct},
			{"HTTPS_PROXY=" + proxyURL, "proxy = 'none'", direct, direct},
			{"HTTPS_PROXY=http://proxy.test:1 NO_PROXY=*", "proxy = '" + proxyURL + "'", proxied, proxied},
			{"", "proxy = '" + proxyURL + "'\nno_proxy = ['*.corp.test']", direct, proxied},
		} {
			l.env = append(env, strings.Fields(c.variables)...)
			flag := l.policy("[network]\nallow = ['a.corp.test', 'b.test', 'localhost:8080']\n" + c.settings)
			l.run(`for url in https://a.corp.test http://a.corp.test https://b.test http://b.test http://localhost:8080; do probe get $url; done`, flag).exits(0)
			server.sawAt(c.a+":443", c.a+":80", c.b+":443", c.b+":80", "127.0.0.1:8080")
			l.equal("the requests at the proxy", len(proxy.take()), 2*strings.Count(c.a+c.b, proxied))
		}
		// Passing the proxy by allows nothing.
		l.curl(`fetch https://b.test/`, l.policy("[network]\nallow = ['a.test']\nno_proxy = ['b.test']")).prints("failed")
		server.sawNothing()

		l.write("paddock.toml", "[network]\nproxy = '"+proxyURL+"'")
		l.paddock("policy", "check").exits(0).has("proxy.test").lacks("made-up")
		l.run(`echo RAN`).exits(125).says("proxy.test", "policy trust").lacks("made-up", "RAN")
	})
}

func TestEachKindOfProxyCarriesTheWebAndAServerThatSpeaksFirst(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		proxy, socks, direct := l.companyProxy(nil), l.socksProxy(), l.web(publicAddress, nil)
		l.web(otherAddress, nil)
		l.tcp(otherAddress+":25", func(conn halfCloser) {
			fmt.Fprint(conn, "220 ready\n")
			said, _ := io.ReadAll(conn)
			fmt.Fprintf(conn, "250 %s", said)
		})
		l.write("mail.py", `import socket
s = socket.create_connection(("mail.test", 25)); lines = s.makefile(); print(lines.readline(), end="")
s.sendall(b"HELO"); s.shutdown(socket.SHUT_WR); print(lines.read())`)
		env, flags := l.env, []string{l.policy(opensOneHost), "--allow", "mail.test:25"}
		for address, used := range map[string]*mock{proxyURL: proxy, "https://" + proxyLogin + "proxy.test:3129": proxy, "socks5://" + proxyLogin + "proxy.test": socks} {
			l.env = append(env, "HTTPS_PROXY="+address, "HTTP_PROXY="+address)
			l.curl(`fetch https://no.test/; fetch https://mail.test/`, flags...).prints("failed", "failed")
			used.sawNothing()
			l.curl(threeWays+`; python3 -S mail.py`, flags...).prints(append(threeHellos, "220 ready", "250 HELO")...)
			l.equal("the connections to "+address, used.connections.Load(), int64(4))
			used.take()
		}
		direct.sawNothing()
	})
}

func TestNoConnectionThroughSOCKSIsCutAfterItsDial(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		l.socksProxy()
		l.tcp(otherAddress+":25", func(conn halfCloser) {
			fmt.Fprint(conn, "!")
			echo(conn)
		})
		l.write("mail.py", `import socket, concurrent.futures
def talk(_):
    with socket.create_connection(("mail.test", 25)) as s:
        greeting = s.recv(1); s.sendall(b"\0"); return greeting + s.recv(1)
print(list(concurrent.futures.ThreadPoolExecutor(2).map(talk, range(3000))).count(b"!\0"))`)
		l.env = append(l.env, "HTTPS_PROXY=socks5://"+proxyLogin+"proxy.test")
		l.run(`python3 -S mail.py`, "--allow", "mail.test:25").prints("3000")
	})
}

func TestAProxyThatFailsIsExplainedWithoutItsPasswordAndNotPassedBy(t *testing.T) {
	inLab(t, func(l *lab) {
		l.companyProxy(nil)
		l.socksProxy()
		l.tcp(privateAddress+":22", func(conn halfCloser) {
			fmt.Fprint(conn, "SSH-2.0-mock\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
		})
		server := l.web("", nil)
		l.point("gone.test")
		need(l.T, "curl")
		env := l.env
		for address, reason := range map[string]string{
			proxyURL: "answered 403 Forbidden",
			"http://me:made-up-wrong@proxy.test:3128":           "answered 407 Proxy Authentication Required; check the user and password",
			"socks5://me:made-up-wrong@proxy.test:1080":         "failed: username/password authentication failed",
			"http://" + proxyLogin + "proxy.test:1":             "failed: connect: connection refused",
			"socks5://" + proxyLogin + "proxy.test:1":           "failed: connect: connection refused",
			"http://" + proxyLogin + "gone.test:3128":           "has a name that cannot be resolved",
			"http://" + proxyLogin + "proxy.test:22":            "failed: its answer is not HTTP",
			"https://" + proxyLogin + privateAddress + ":3129/": "has a certificate that is not trusted",
		} {
			l.env = append(env, "HTTPS_PROXY="+address, "HTTP_PROXY="+address)
			r, report := l.reported(fetch+`fetch https://blocked.test/; fetch http://blocked.test/`, "--allow", "blocked.test")
			r.has("failed\n").says("could not reach blocked.test:443: the host's proxy "+reason).lacks("made-up", "proxy.test", privateAddress)
			r.check(!strings.Contains(fmt.Sprint(report), "made-up"), "want no password in the report")
		}
		l.env = append(env, "HTTPS_PROXY=ftp://"+proxyLogin+"proxy.test")
		l.run(`echo RAN`, "--allow", "ok.test").exits(125).says("HTTPS_PROXY: not a proxy's URL").lacks("made-up", "RAN")
		l.run(`echo RAN`, l.policy("[network]\nproxy = 'http://me:made-up/word@proxy.test'")).exits(125).says("not a proxy's URL").lacks("made-up", "RAN")
		// A sandbox without a network has no use for it.
		l.run(`echo RAN`).prints("RAN")
		server.sawNothing()
	})
}

func TestAProxyThatFailsIsExplainedForPlainHTTPToo(t *testing.T) {
	inLab(t, func(l *lab) {
		l.companyProxy(nil)
		server := l.web("", nil)
		for address, reason := range map[string]string{"proxy.test:1": "failed: connect: connection refused", "proxy.test:3128": "answered 407"} {
			want := "could not reach ok.test:80: the host's proxy " + reason
			l.curl(`fetch http://ok.test/`, l.policy("[network]\nallow = ['ok.test']\nproxy = 'me:made-up@"+address+"'")).has(want).says(want).lacks("made-up")
		}
		server.sawNothing()
	})
}

func TestAnInterceptingProxyIsTrustedThroughNetworkCA(t *testing.T) {
	inLab(t, func(l *lab) {
		company, err := trust.NewAuthority("of the company")
		l.must(err)
		l.companyProxy(company.Issue)
		server := l.web(otherAddress, nil)
		l.env = append(l.env, "HTTPS_PROXY="+proxyURL)
		l.curl(`fetch https://relayed.test/; fetch https://opened.test/`, l.policy(opensOneHost)).has("failed\n", "unknown authority").lacks("hello")
		server.saw()

		key, _ := pem.Decode([]byte(l.keyAndCertificate("unused.test")))
		contents := string(pem.EncodeToMemory(key)) + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: company.DER}))
		l.write("../company.pem", contents)
		const ca = "[network]\nca = ['~/company.pem']"
		flag := l.policy(strings.Replace(opensOneHost, "[network]", ca, 1))
		l.curl(threeWays, flag).prints(threeHellos...)
		l.curl(`fetch https://relayed.test/`, l.policy(ca), "--allow", "relayed.test").prints("hello from relayed.test/")

		// The certificate is found where the key is not.
		find := func(text string) result {
			return l.run(`grep -rlsF -e '`+text+`' /etc/paddock /etc/ssl/certs /tmp ~/ || echo nowhere`, flag)
		}
		find(base64.StdEncoding.EncodeToString(company.DER)[:64]).has("/etc/ssl/certs/")
		find(base64.StdEncoding.EncodeToString(key.Bytes)[:64]).prints("nowhere")
		l.write("../company.pem", string(pem.EncodeToMemory(key)))
		l.run(`echo RAN`, flag).exits(125).says("holds no certificate").lacks("RAN", "PRIVATE")
	})
}

func TestTheProxyLearnsWhichSandboxAsksFromASignedHeader(t *testing.T) {
	inLab(t, func(l *lab) {
		const key, header = "made-up-key-0123456789abcdef0123456789", "Paddock-Sandbox"
		proxy, server := l.companyProxy(nil), l.web("", nil)
		l.write("../keys/proxy", key+"\n")
		l.write("../keys/beside", "visible\n")
		settings := "[network]\nproxy = '" + proxyURL + "'\nproxy_key = '~/keys/proxy'\nno_proxy = ['direct.test']"
		flag := l.policy(strings.Replace(opensOneHost, "[network]", settings, 1))
		need(l.T, "curl")
		r, report := l.reported(fetch+`fetch https://relayed.test/
			for url in https://opened.test/ http://relayed.test/plain http://direct.test/; do fetch -H '`+header+`: forged' $url; done`, flag, "--allow", "direct.test")
		r.prints(append(threeHellos, "hello from direct.test/")...)
		requests := proxy.take()
		l.equal("the requests at the proxy", len(requests), 3)
		for i, target := range []string{"relayed.test:443", "opened.test:443", "relayed.test:80"} {
			parts := strings.Split(strings.Join(requests[i].Header.Values(header), "."), ".")
			l.equal("the parts of the token", len(parts), 3)
			signature := hmac.New(sha256.New, []byte(key))
			signature.Write([]byte(parts[0] + "." + parts[1]))
			l.equal("its signature", parts[2], base64.RawURLEncoding.EncodeToString(signature.Sum(nil)))
			var token struct {
				Alg, Iss, Sub, Aud string
				Iat, Exp           int64
			}
			for _, part := range parts[:2] {
				decoded, err := base64.RawURLEncoding.DecodeString(part)
				l.must(err)
				l.must(json.Unmarshal(decoded, &token))
			}
			l.equal("its claims", fmt.Sprintln(token.Alg, token.Iss, token.Sub, token.Aud, token.Exp-token.Iat), fmt.Sprintln("HS256 paddock", report.ID, target, 60))
		}
		for _, r := range server.take() {
			l.equal("the header at "+r.Host, r.Header.Get(header), "")
		}

		for _, flag := range []string{flag, l.policy(settings)} {
			l.run(`cat ~/keys/* || true; `+searchHome, flag, "--read", l.home+"/keys").exits(0).has("visible").lacks("made-up")
		}
		l.write("../keys/proxy", "made-up-short\n")
		l.run(`echo RAN`, flag).exits(125).says("at least 32 characters").lacks("RAN", "made-up")
	})
}

// Field case 25.
func TestTinyproxyCarriesAllowedTraffic(t *testing.T) {
	inLab(t, func(l *lab) {
		program, w := l.toolPiece("daemons")+"/usr/bin/tinyproxy", l.serverWorld()
		server := l.web("", nil)
		// It connects from an address of its own, and like most proxies tunnels to port 443 only.
		w.write("settings", "Listen 127.0.0.1\nPort 3128\nBind "+otherAddress+"\nConnectPort 443\nBasicAuth me made-up\n")
		w.daemon("127.0.0.1:3128", program, "-d", "-c", "settings")
		l.write("../key", "made-up-key-0123456789abcdef0123456789")
		l.env = append(l.env, "HTTPS_PROXY=http://me:made-up@127.0.0.1:3128")
		flags := []string{l.policy(strings.Replace(opensOneHost, "[network]", "[network]\nproxy_key = '~/key'", 1)), "--allow", "relayed.test:8443"}
		l.curl(`fetch https://no.test/; fetch https://relayed.test:8443/`, flags...).prints("failed", "failed").says("refused no.test", "proxy answered 403")
		server.sawNothing()
		l.curl(threeWays, flags...).prints(threeHellos...)
		for _, r := range server.take() {
			l.equal("where "+r.Host+" was called from", strings.Split(r.RemoteAddr, ":")[0], otherAddress)
			l.equal("the headers meant for the proxy", r.Header.Get("Paddock-Sandbox")+r.Header.Get("Proxy-Authorization"), "")
		}
	})
}
