package test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// Field case 24.
func TestClientsThatIgnoreProxyVariablesReachAnAllowedHost(t *testing.T) {
	inLab(t, func(l *lab) {
		l.useSystemTools("node", "ssh")
		server, sshd := l.web("", nil), l.serveSSH()
		// Node has its own list of authorities, and the lab's is not on it.
		const script = `bare() { program=$(command -v $1); shift; env -i "$program" "$@" || echo failed; }
			bare node -e 'fetch("http://ok.test/node").then(r => r.text()).then(t => console.log(t.trim()))'
			bare probe get https://ok.test/go
			bare git -c core.sshCommand="ssh -F $PWD/ssh/config" clone -q git@ok.test:repo.git /tmp/clone
			cat /tmp/clone/served 2>/dev/null || true`
		l.run(script, "--allow", "other.test", "--allow", "other.test:22").prints("failed", "failed", "failed").says("refused ok.test")
		server.sawNothing()
		sshd.sawNothing()
		l.run(script, "--allow", "ok.test", "--allow", "ok.test:22").prints("hello from ok.test/node", "hello from ok.test/go", "from the server")
	})
}

// javaGet prints the body at each URL, or "failed", through both of Java's clients.
const javaGet = `import java.net.URI;
import java.net.http.*;

class Get {
    public static void main(String[] urls) throws Exception {
        for (String url : urls) {
            try {
                System.out.write(URI.create(url).toURL().openStream().readAllBytes());
                var request = HttpRequest.newBuilder(URI.create(url)).build();
                System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
            } catch (java.io.IOException error) {
                error.printStackTrace();
                System.out.println("failed");
            }
        }
    }
}`

// Field case 24.
func TestAJVMWithNoEnvironmentReachesAnAllowedHost(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		l.useSystemTools("java")
		l.write("Get.java", javaGet)
		l.point("no.test", otherAddress)
		l.web(publicAddress, nil)
		denied := l.web(otherAddress, nil)
		l.run(`env -i "$(command -v java)" Get.java https://ok.test/ https://no.test/ http://`+otherAddress+`/`, "--allow", "ok.test").
			prints("hello from ok.test/", "hello from ok.test/", "failed", "failed")
		denied.sawNothing()
	})
}

// Field case 26.
func TestACommandWhoseFirstActIsARequestIsServedEveryTime(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		for _, host := range []string{"ok.test:8080", "localhost:8080"} {
			for range 50 {
				l.paddock("run", "--allow", host, "probe", "get", "http://"+host+"/").prints("hello from " + host + "/")
			}
			l.equal("the requests to "+host, len(server.take()), 50)
		}
	})
}

// opensOneHost has the gateway open the TLS of opened.test, and relay that of relayed.test.
const opensOneHost = `[network]
allow = ['opened.test', 'relayed.test']
[[network.rule]]
host = 'opened.test'
path = '/forbidden'
action = 'deny'
`

// Field case 27.
func TestOnlyAHostWithRulesIsOpenedAndItsCertificatePassesStrictChecks(t *testing.T) {
	inEachLab(t, func(l *lab) {
		l.useSystemTools("openssl")
		server := l.web("", nil)
		// A common name holds at most 64 characters.
		long := strings.Repeat("a", 60) + ".secret.test"
		l.env = append(l.env, "TOKEN="+madeUpToken)
		r := l.run(`check() { openssl s_client -x509_strict -verify_return_error -purpose sslserver -auth_level 2 "$@" < /dev/null > /tmp/out
				grep -q 'Verify return code: 0 (ok)' /tmp/out; sed -n 's/^issuer=CN *= *//p' /tmp/out; }
			for host in relayed.test opened.test `+long+`; do check -connect $host:443 -verify_hostname $host; done
			check -connect `+publicAddress+`:443 -verify_ip `+publicAddress,
			l.policy(opensOneHost), "--secret", "TOKEN="+long, "--secret", "TOKEN="+publicAddress).exits(0)
		issuers := strings.Split(r.output(), "\n")
		r.check(len(issuers) == 4 && strings.HasSuffix(issuers[0], "of the lab"), "want the lab's certificate for the host without rules")
		for _, issuer := range issuers[1:] {
			r.check(strings.HasPrefix(issuer, "Paddock sandbox ") && issuer != issuers[0], "want the sandbox's certificate, not %q", issuer)
		}
		l.curl(`fetch https://opened.test/forbidden`, l.policy(opensOneHost)).has("refused GET /forbidden")
		server.saw()
	})
}

// Field case 27.
func TestClientsTrustOpenedAndRelayedHostsWithNoFlags(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		l.useSystemTools("curl", "node", "python3")
		l.needPip()
		routes := http.NewServeMux()
		routes.Handle("/repo.git/", l.gitOverHTTP())
		routes.Handle("/simple/", pipIndex())
		routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.URL.Path, r.Host) })
		l.web("", routes.ServeHTTP)
		l.run(`urls() { echo https://opened.test/$1 https://relayed.test/$1; }
			curl -sS $(urls curl)
			for url in $(urls go); do probe get $url; done
			node -e '(async () => { for (url of process.argv.slice(1)) console.log((await (await fetch(url)).text()).trim()) })()' $(urls node)
			python3 -c 'import sys, urllib.request as u; [print(u.urlopen(url).read().decode(), end="") for url in sys.argv[1:]]' $(urls python)
			for url in $(urls repo.git); do git ls-remote $url main | cut -f2; done
			pip3 download -q -d /tmp/wheels -i https://opened.test/simple https://relayed.test/simple/second-1.0-py3-none-any.whl first; ls /tmp/wheels`,
			l.policy(opensOneHost)).
			prints("/curl opened.test", "/curl relayed.test", "/go opened.test", "/go relayed.test", "/node opened.test", "/node relayed.test",
				"/python opened.test", "/python relayed.test", "refs/heads/main", "refs/heads/main", "first-1.0-py3-none-any.whl", "second-1.0-py3-none-any.whl").
			lacks("paddock:")
	})
}

// Field case 27.
func TestJavaTrustsOpenedAndRelayedHostsWithNoFlags(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		l.useSystemTools("java", "javac", "jlink", "keytool")
		l.write("Get.java", javaGet)
		l.sh(`javac Get.java`)
		l.web("", nil)
		const script = `java Get https://opened.test/ https://relayed.test/`
		hellos := []string{"hello from opened.test/", "hello from opened.test/", "hello from relayed.test/", "hello from relayed.test/"}
		l.run(script, l.policy(opensOneHost)).prints(hellos...)

		home := l.home + "/.sdkman/candidates/java/own"
		l.sh(`jlink --add-modules java.net.http,jdk.crypto.ec --output ` + home)
		l.putOnPath(home + "/bin")
		makeStore := `store=` + home + `/lib/security/cacerts; rm $store
			keytool -importcert -noprompt -storetype PKCS12 -keystore $store -storepass changeit -file "$SSL_CERT_FILE" `
		l.sh(makeStore)
		l.run(`command -v java; `+script, l.policy(opensOneHost)).prints(append([]string{home + "/bin/java"}, hellos...)...)

		// Since Java 18 a store has no password. Here it alone holds the company's authority.
		l.sh(makeStore + `-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -J-Dkeystore.pkcs12.macAlgorithm=NONE`)
		l.env = append(l.env, "SSL_CERT_FILE=")
		l.run(`java Get https://relayed.test/ https://opened.test/forbidden`, l.policy(opensOneHost)).
			prints("hello from relayed.test/", "hello from relayed.test/", "failed").says("response code: 403")
	})
}

// Field case 27.
func TestAGzipBodyPassesAnOpenedHostUnchanged(t *testing.T) {
	inLab(t, func(l *lab) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		// Packing the body again would lose this.
		packer.Comment = "as the server made it"
		for i := range 50_000 {
			fmt.Fprintln(packer, i*i)
		}
		l.must(packer.Close())
		server := l.web("", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = w.Write(packed.Bytes())
		})
		l.env = append(l.env, "TOKEN="+madeUpToken)
		want := fmt.Sprintf("%x gzip", sha256.Sum256(packed.Bytes()))
		for _, flags := range [][]string{{l.policy(opensOneHost)}, {"--secret", "TOKEN=opened.test"}} {
			l.curl(`for version in --http1.1 --http2; do for accept in '' gzip; do
					encoding=$(fetch $version -H "Accept-Encoding: $accept" -o /tmp/body -w '%header{content-encoding}' https://opened.test/)
					echo $(sha256sum < /tmp/body | cut -c-64) $encoding; rm /tmp/body
				done; done`, flags...).prints(want, want, want, want)
			var accepted []string
			for _, r := range server.take() {
				accepted = append(accepted, r.Header.Get("Accept-Encoding"))
			}
			l.equal("the encodings asked for", strings.Join(accepted, ","), ",gzip,,gzip")
		}
	})
}

// sawAt checks the addresses at which the requests since the last check arrived.
func (m *mock) sawAt(want ...string) {
	m.lab.Helper()
	var got []string
	for _, r := range m.take() {
		got = append(got, fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)))
	}
	m.lab.equal("the addresses dialled", strings.Join(got, " "), strings.Join(want, " "))
}

// Field case 28.
func TestADualStackNameIsServedOnAHostWithoutIPv6(t *testing.T) {
	inLab(t, func(l *lab) {
		l.ip("address delete dev lo " + publicAddress6 + "/128")
		server := l.web("", nil)
		l.point("dual.test", publicAddress6, publicAddress)
		l.point("six.test", publicAddress6)
		flags := []string{"--allow", "dual.test", "--allow", "six.test"}
		// Prompt, since a client is offered no address on which it could wait.
		l.python(`print({family.name for family, *_ in socket.getaddrinfo("dual.test", 443)})`, flags...).prints("{'AF_INET'}")
		l.curl(`fetch https://dual.test/; probe get http://dual.test/`, flags...).prints("hello from dual.test/", "hello from dual.test/").lacks("paddock:")
		server.sawAt(publicAddress+":443", publicAddress+":80")
		l.curl(`fetch http://six.test/`, flags...).has("could not reach six.test:80").lacks("timeout", publicAddress6)
		server.sawNothing()
	})
}

// Field case 28.
func TestIPv6IsFilteredLikeIPv4(t *testing.T) {
	inLab(t, func(l *lab) {
		const neighbour, private = "2001:db8:1::20", "fd00:9::5"
		l.ip("address add dev lo " + neighbour + " nodad")
		l.ip("address add dev lo " + private + " nodad")
		server := l.web("", nil)
		l.point("six.test", publicAddress6)
		l.point("inner.corp.test", private)
		l.point("self.corp.test", "::1")
		const bare = "[" + publicAddress6 + "]"
		for _, c := range []struct{ url, refusedBy, allowedBy, at string }{
			{"https://six.test/", "--allow other.test", "--allow six.test", bare + ":443"},
			{"https://six.test/", "--allow six.test --deny 2001:db8::/64", "--allow six.test --deny 2001:db8:1::/64", bare + ":443"},
			{"http://" + bare + "/", "--allow six.test", "--allow " + publicAddress6, bare + ":80"},
			{"https://" + bare + ":8443/", "--allow " + bare + ":443", "--allow " + bare + ":8443", bare + ":8443"},
			{"https://[" + neighbour + "]/", "--allow 2001:db8::/64", "--allow 2001:db8::/32", "[" + neighbour + "]:443"},
			{"https://" + bare + "/", "--allow 2001:db8::/32 --deny " + publicAddress6, "--allow 2001:db8::/32 --deny " + neighbour, bare + ":443"},
			{"https://inner.corp.test/", "--allow *.corp.test", "--allow *.corp.test --allow fd00:9::/64", "[" + private + "]:443"},
			{"https://self.corp.test/", "--allow *.corp.test", "--allow self.corp.test", "[::1]:443"},
			{"https://[" + private + "]/", "--network public", "--allow " + private, "[" + private + "]:443"},
			{"http://[::ffff:" + otherAddress + "]/", "--allow 203.0.113.0/24 --deny " + otherAddress, "--allow 203.0.113.0/24", otherAddress + ":80"},
		} {
			l.curl(`fetch '`+c.url+`'`, strings.Fields(c.refusedBy)...).lacks("hello").says("paddock: refused")
			server.sawNothing()
			l.curl(`fetch '`+c.url+`'`, strings.Fields(c.allowedBy)...).has("hello from")
			server.sawAt(c.at)
		}
	})
}

// Field case 29.
func TestAChangedDNSAnswerIsFollowed(t *testing.T) {
	inLab(t, func(l *lab) {
		need(l.T, "curl")
		server := l.web("", nil)
		// The last client keeps the address that it was first given, as a JVM may.
		const script = `fetch https://relayed.test/; fetch https://opened.test/; fetch --resolve relayed.test:80:$kept http://relayed.test/`
		_, resume := l.pause(fetch+"kept=$(getent ahostsv4 relayed.test | awk 'NR == 1 { print $1 }')\n"+script, script, l.policy(opensOneHost))
		server.sawAt(publicAddress+":443", publicAddress+":443", publicAddress+":80")
		l.point("relayed.test", otherAddress)
		l.point("opened.test", otherAddress)
		resume().exits(0).lacks("failed")
		server.sawAt(otherAddress+":443", otherAddress+":443", otherAddress+":80")

		// The new address is judged afresh.
		_, resume = l.pause(fetch+`fetch http://a.cdn.test/`, `fetch http://a.cdn.test/`, "--allow", "*.cdn.test")
		server.sawAt(publicAddress + ":80")
		l.point("a.cdn.test", privateAddress)
		resume().has("a private address")
		server.sawNothing()
	})
}

// Field case 30.
func TestADeniedNameIsLoggedAndNeverShownToTheHostsResolver(t *testing.T) {
	inEachLab(t, func(l *lab) {
		l.useSystemTools("curl", "node")
		server := l.web("", nil)
		flags := []string{"--allow", "ok.test", "--allow", "*.cdn.test", "--deny", "*.bad.cdn.test"}
		r, report := l.reported(fetch+`for name in stolen.evil.test stolen.ok.test stolen.bad.cdn.test; do getent hosts $name || echo unknown; done
			fetch --connect-to ::ok.test: https://stolen.sni.test/
			node -e 'for (type of ["TXT", "MX", "SRV"]) dns.resolve(`+"`stolen.${type}.test`"+`, type, error => console.log(error.code))'`, flags...)
		r.prints("unknown", "unknown", "unknown", "failed", "ENOTFOUND", "ENOTFOUND", "ENOTFOUND")
		l.equal("the host's resolver was asked", l.lookedUp(""), false)
		server.sawNothing()
		for _, name := range []string{"evil", "ok", "bad.cdn", "sni", "txt", "mx", "srv"} {
			name = "stolen." + name + ".test"
			r.check(strings.Contains(fmt.Sprint(report.Network.Refused), "{"+name+" "), "want %s in the report: %v", name, report.Network.Refused)
		}
		r.says("paddock: refused stolen.evil.test", "--allow stolen.evil.test")

		l.curl(`getent hosts stolen.evil.test || echo unknown`).prints("unknown").says("paddock: refused stolen.evil.test")
		l.equal("the host's resolver was asked with no rules", l.lookedUp(""), false)
		l.curl(`fetch https://ok.test/`, flags...).prints("hello from ok.test/")
		l.equal("the allowed name was looked up", l.lookedUp("ok.test"), true)
	})
}

// Field case 31.
func TestARuleForOnePortOpensNoOtherPortAndNoBareAddress(t *testing.T) {
	inEachLab(t, func(l *lab) {
		server, other := l.web("", nil), l.tcp(":22", echo)
		l.point("ok.test", publicAddress, publicAddress6)
		need(l.T, "curl")
		// The allowed request comes first, since a firewall would learn the address from it.
		_, resume := l.pause(fetch+`fetch https://ok.test/`, `
			for url in http://ok.test http://ok.test:8080 https://ok.test:8443 telnet://ok.test:22 https://sub.ok.test https://`+publicAddress+` 'https://[`+publicAddress6+`]'; do
				curl -fs $url < /dev/null || true
			done
			fetch --resolve ok.test:443:`+publicAddress+` https://ok.test/`, "--allow", "ok.test:443")
		server.saw("GET ok.test/")
		resume().prints("hello from ok.test/", "paused", "failed").says("refused ok.test:80:", "refused ok.test:8080", "refused ok.test:8443",
			"refused ok.test:22", "refused sub.ok.test", "refused "+publicAddress+":443", "refused ["+publicAddress6+"]:443")
		server.sawNothing()
		other.sawNothing()
	})
}

// Field case 31.
func TestAnEmptyOrAbsentListAllowsNothing(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		const script = `for host in ok.test ` + publicAddress + ` '[` + publicAddress6 + `]' localhost; do probe get https://$host/ || echo failed; done`
		l.run(script).prints("failed", "failed", "failed", "failed")
		for _, policy := range []string{"", "[network]", "[network]\nallow = []", "[network]\nmode = 'allowlist'", "[network]\ndeny = ['other.test']"} {
			l.run(script, l.policy(policy)).prints("failed", "failed", "failed", "failed")
		}
		l.run(script, l.policy("[network]\nallow = ['']")).exits(125)
		l.run(script, "--allow", "").exits(125)
		server.sawNothing()
		l.equal("a name was looked up", l.lookedUp(""), false)
		l.run(script, l.policy("[network]\nallow = ['ok.test']")).prints("hello from ok.test/", "failed", "failed", "failed")
	})
}
