package policy

import (
	"reflect"
	"strings"
	"testing"
)

func network(t *testing.T, source string) Network {
	t.Helper()
	p, err := Resolve(defaults(), Layer{}, layer(t, source))
	if err != nil {
		t.Fatal(err)
	}
	return p.Network
}

func TestHostsAreReadAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		" API.Example.com. ": "api.example.com", "*.Example.com:8000-8999": "*.example.com:8000-8999", "bücher.example": "xn--bcher-kva.example",
		"10.0.0.0/8:*": "10.0.0.0/8:*", "10.1.2.3:22": "10.1.2.3:22", "[FD00::1]:22": "[fd00::1]:22", "fd00::/8": "[fd00::/8]", "fd00::1": "[fd00::1]", "[fd00::/8]:1": "[fd00::/8]:1",
		"127.0.0.1:5432": "localhost:5432", "[::1]": "localhost", "::ffff:10.0.0.0/104": "10.0.0.0/8",
	} {
		if host, err := ParseHost(typed); err != nil || host.String() != want {
			t.Errorf("%q gives %q, %v; want %q", typed, host, err, want)
		}
	}
}

func TestAMistakeInTheNetworkNamesItsLineAndTheFix(t *testing.T) {
	const rule, secret = "[[network.rule]]\nhost = 'a.test'\n", "[[secret]]\nenv = 'A'\nhosts = ['a.test']\n"
	allow := func(entry string) string { return "[network]\nallow = ['" + entry + "']" }
	for source, want := range map[string]string{
		allow("https://me:hunter2@a.test:8443/x"): ":2: network.allow: write a host and not a URL: a.test:8443",
		allow("*"): `use the mode "public"`, allow("a.*.test"): "only at the start", allow(".a.test"): "is written *.example.com",
		allow("a.test/v1"): "paths go in a [[network.rule]]", allow("a.test,b.test"): "on its own", allow("a.test:http"): "a port is a number",
		allow("10.1.2.3/8"): "did you mean 10.0.0.0/8?", allow("010.0.0.1"): "not a name or an address", allow(""): "not a name", allow("localhost:*"): "at most 100",
		allow("a.x.test") + "\ndeny = ['*.x.test']":  ":2: network.allow = a.x.test has no effect, because p.toml:3 denies *.x.test",
		allow("localhost:80") + "\npublish = [80]":   "both published and brought in",
		"[network]\nalow = []":                       `did you mean "network.allow"?`,
		"[network]\nmode = 'open'":                   "allowlist, public, ask",
		"[network]\npublish = ['0.0.0.0:80:80']":     "loopback only",
		"[network]\nproxy = 'ftp://me:hunter2@p'":    "not a proxy's URL",
		"[[network.rules]]":                          `did you mean "network.rule"?`,
		"[[secrets]]":                                `did you mean "secret"?`,
		rule:                                         ":1: [[network.rule]]: it needs host and action; add action",
		rule + "acton = 'deny'":                      `:3: unknown key "acton" in [[network.rule]]; did you mean "action"?`,
		rule + "action = 'deny'\nmethods = ['PSOT']": `did you mean "post"?`,
		rule + "action = 'deny'\npath = '/" + strings.Repeat("{a,a,a,a}", 5) + "'": "1000 spellings",
		rule + "action = 'deny'\nmethods = []":                                     "no effect",
		allow("::1:8080"):                                                          "write [::1]:8080",
		rule + "action = 'deny'\npath = '/admin/'":                                 "add **",
		rule + "action = 'deny'\npath = 'v1'":                                      "must start with /",
		rule + "action = 'deny'\npath = '/a?b'":                                    "has a query",
		rule + "action = 'deny'\npath = '/a/../b'":                                 "plain form",
		rule + "action = 'deny'\npath = ['/a']":                                    "single value",
		secret + "value = 'hunter2'":                                               `unknown key "value"`,
		secret + "file = 'a'\ncommand = 'b'":                                       "one source",
		secret + "header = 'Authorization: hunter2'":                               "cannot carry a secret",
		"[[network.budget]]\nhost = 'a.test'":                                      "bounds nothing",
		"[[network.budget]]\nupload = 10":                                          "a size with its unit",
		"[[network.budget]]\nrequests_per_minute = -1":                             "a whole number from 1",
	} {
		parsed, err := Parse("p.toml", []byte(source), places)
		if err == nil {
			_, err = Resolve(defaults(), Layer{}, parsed)
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot  %v\nwant %s", source, err, want)
		}
	}
}

func TestTablesCanBeWrittenInlineAndInAnyCase(t *testing.T) {
	describe := func(source string) (lines []string) {
		for _, s := range layer(t, source).Settings {
			lines = append(lines, s.String())
		}
		return lines
	}
	want := []string{
		"secret = A, from the variable A, in the X-Key header to a.test", "secret = A, from the variable A, in the X-Key header to http://b.test:81",
		"network.rule = deny PUT a.test/**", "network.budget = upload 1MiB",
	}
	for _, source := range []string{
		"\ufeff[[Secret]]\r\nENV = 'A'\r\nheader = 'x-key'\r\nhosts = ['https://A.test/', 'http://b.test:81']\r\n" +
			"[[network.rule]]\r\nhost = 'a.test'\r\nmethods = 'put'\r\naction = 'Deny'\r\n[network.budget]\r\nupload = '1 MB'",
		"secret = [{env = 'A', header = 'X-Key', hosts = ['a.test', 'http://b.test:81']}]\n" +
			"[network]\nrule = [{host = 'a.test', methods = ['PUT'], action = 'deny'}]\nbudget = {upload = '1M'}",
	} {
		if got := describe(source); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func ruleOf(action, host, path string) string {
	return "\n[[network.rule]]\naction = '" + action + "'\nhost = '" + host + "'\npath = '" + path + "'\n"
}

func TestDenyBeatsAskBeatsAllowAmongRules(t *testing.T) {
	n := network(t, ruleOf("allow", "a.test", "/v1/**")+ruleOf("ask", "a.test", "/v1/*/pay/**")+ruleOf("deny", "a.test", "/v1/*/pay/all")+ruleOf("ask", "b.test", "/x"))
	for request, want := range map[string]Action{
		"a.test /v1": Allow, "a.test /v1/a%2Fb/caf%C3%A9/": Allow, "a.test /v2": Deny, "a.test /V1/a": Deny, "a.test /v1/a/pay/1": Ask,
		"a.test /v1/a/pay/all": Deny, "a.test /v1/a%2fb/pay/%61ll": Deny, "a.test /v1/a/pay/%2561ll": Deny, `a.test /v1/a/pay\all`: Deny,
		"a.test /v1/a/pay/all%00": Deny, "a.test /v1/" + strings.Repeat("a/", 5000): Deny, "b.test /x": Ask, "b.test /y": Deny,
	} {
		host, path, _ := strings.Cut(request, " ")
		if got := n.Request(Target{Name: host, Port: 443}, []string{"GET"}, path); got.Action != want {
			t.Errorf("%.60s: got %v, want %v", request, got, want)
		}
	}
}

func TestAskBeatsAllowOnEveryPortAndOpensNothing(t *testing.T) {
	n := network(t, "[network]\nallow = ['*.x.test:*']\nask = ['live.x.test', 'other.test']")
	for target, want := range map[Target]Action{
		{Name: "live.x.test", Port: 5432}: Ask, {Name: "trial.x.test", Port: 5432}: Allow, {Name: "other.test", Port: 443}: Ask, {Name: "other.test", Port: 22}: Deny,
	} {
		if got := n.Connect(target).Action; got != want {
			t.Errorf("%s: got %v, want %v", target, got, want)
		}
	}
}

func TestARuleThatAsksOpensItsPortToNoOtherRequest(t *testing.T) {
	n := network(t, ruleOf("allow", "a.test", "/**")+ruleOf("ask", "a.test:8080", "/pay"))
	for port, want := range map[uint16]Action{443: Allow, 8080: Deny} {
		if got := n.Request(Target{Name: "a.test", Port: port}, []string{"GET"}, "/read"); got.Action != want {
			t.Errorf("port %d: got %v, want %v", port, got, want)
		}
	}
}

func TestADenyListTakesBareIPv6Addresses(t *testing.T) {
	var n Network
	if err := n.addDenyList("list", "2001:db8::6810:1234\n"); err != nil || n.Deny[0].String() != "[2001:db8::6810:1234]" {
		t.Errorf("got %v, %v", n.Deny, err)
	}
}

func TestAProjectMayNarrowTheNetworkButNotWidenIt(t *testing.T) {
	granted, err := Resolve(defaults(), Layer{}, layer(t, "[network]\nallow = ['a.test', '*.w.test', 'r.test']"+ruleOf("allow", "r.test", "/x")))
	if err != nil {
		t.Fatal(err)
	}
	for source, widens := range map[string]bool{
		"allow = ['a.test:443', '*.sub.w.test']": false, "deny = ['b.test']\ndeny_files = ['x']": false, "ask = ['live.w.test']": false,
		"mode = 'allowlist'": false, "budget = {requests = 1}": false, ruleOf("deny", "b.test", "/"): false, ruleOf("allow", "a.test", "/x"): false,
		"allow = ['r.test:443']": true, "allow = ['b.test']": true, "allow = ['a.test:22']": true, "allow = ['inner.w.test']": true, "ask = ['b.test']": true,
		"mode = 'public'": true, "mode = 'ask'": true, "publish = [80]": true, "proxy = 'none'": true, "no_proxy = ['a.test']": true,
		"ca = ['x']": true, "proxy_key = 'x'": true, ruleOf("allow", "r.test", "/y"): true, ruleOf("ask", "b.test", "/"): true,
		"[[secret]]\nenv = 'A'\nhosts = ['a.test']": true,
	} {
		if got := len(granted.Widenings(layer(t, "[network]\n"+source))) > 0; got != widens {
			t.Errorf("%s: widens is %v", source, got)
		}
	}
}

func TestNoLayerPassesACeilingOnTheNetwork(t *testing.T) {
	ceiling := layer(t, "[network]\nallow = ['*.corp.test', '10.0.0.0/8:5432']\ndeny = ['hr.corp.test']\npublish = []\nproxy = 'proxy.test:3128'")
	for source, passes := range map[string]bool{
		"allow = ['git.corp.test', '10.1.0.0/16:5432']": true, "mode = 'allowlist'": true, ruleOf("deny", "x.test", "/"): true,
		"allow = ['x.test']": false, "allow = ['git.corp.test:22']": false, "allow = ['hr.corp.test']": false, "allow = ['0.0.0.0/0:5432']": false,
		"ask = ['x.test']": false, "mode = 'public'": false, "mode = 'ask'": false, "publish = [80]": false, "proxy = 'none'": false,
		"no_proxy = ['*.corp.test']": false, ruleOf("allow", "x.test", "/"): false, "[[secret]]\nenv = 'A'\nhosts = ['x.test']": false,
	} {
		if _, err := Resolve(defaults(), ceiling, layer(t, "[network]\n"+source)); (err == nil) != passes {
			t.Errorf("%s: %v", source, err)
		}
	}
	if p, err := Resolve(defaults(), ceiling); err != nil || !p.Network.Sealed() || p.Network.Proxy != "proxy.test:3128" {
		t.Errorf("a ceiling alone gives %+v, %v", p.Network, err)
	}
}

func TestHostsThatAnyoneCanWriteToAreWarnedOf(t *testing.T) {
	for entry, warns := range map[string]bool{
		"pastebin.com": true, "gist.github.com": true, "*.workers.dev": true, "*.com": true, "0.0.0.0/0": true,
		"mine.workers.dev": false, "*.example.com": false, "*.test": false, "10.0.0.0/8": false, "notpastebin.com": false,
	} {
		if advice := network(t, "[network]\nallow = ['"+entry+"']").Advice(); (len(advice) > 0) != warns {
			t.Errorf("%s: %q", entry, advice)
		}
	}
}

func FuzzParseHost(f *testing.F) {
	for _, seed := range []string{"a.test", "*.a.test:1-2", "[fd00::/8]:*", "::ffff:1.2.3.4/100", "https://u@a:1/", "bücher.example"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		host, err := ParseHost(typed)
		if err != nil {
			return
		}
		if again, err := ParseHost(host.String()); err != nil || again != host || !host.covers(host) {
			t.Errorf("%q gives %#v, and that gives %#v, %v", typed, host, again, err)
		}
	})
}

func FuzzDenyList(f *testing.F) {
	f.Add("0.0.0.0 A.test b # c\r\n*.d.test\n10.0.0.0/8:1\ne.test\n")
	f.Fuzz(func(t *testing.T, contents string) {
		n := Network{Mode: ModeAsk}
		if n.addDenyList("list", contents) != nil {
			return
		}
		for name := range n.listed {
			if normal, _ := NormalName(name); normal != name || n.Lookup(name).Action != Deny {
				t.Errorf("%q is listed, and not denied", name)
			}
		}
	})
}

func FuzzPathRule(f *testing.F) {
	for _, seed := range []string{"/", "/%2e%2e/%252f", "/a;b/..\\c", "/%"} {
		f.Add(seed)
	}
	host, _ := ParseHost("a.test")
	n := Network{Rules: []Rule{{Host: host, Path: "/**", Action: Allow}, {Host: host, Path: "/admin/**", Action: Deny}}}
	f.Fuzz(func(t *testing.T, rest string) {
		if n.Request(Target{Name: "a.test", Port: 443}, []string{"GET"}, "/%61dmin/"+rest).Allowed() {
			t.Errorf("%q gets past the rule", rest)
		}
	})
}
