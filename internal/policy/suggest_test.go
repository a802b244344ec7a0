package policy

import (
	"fmt"
	"strings"
	"testing"
)

const (
	byMode  = "network.mode = allowlist"
	byRules = "network.rule = allow GET docs.test/a (p.toml:1)"
)

func TestASuggestionHasEachSettingOnce(t *testing.T) {
	var all Refusals
	for _, r := range []Refusal{
		{Host: "b.test", Port: 443, Rule: byMode}, {Host: "B.test", Port: 80, Rule: byMode}, {Host: "a.test", Port: 5432, Rule: byMode},
		{Host: "docs.test", Port: 443, Method: "PUT", Path: "/a%20%22b/", Rule: byRules},
		{Rule: "built-in: git push", Scope: "command git push"}, {Rule: "built-in: git push", Scope: "command git push"},
	} {
		all.Add(r)
	}
	const want = `[commands]
allow = [
  "git push",
]

[network]
allow = [
  "a.test:5432",
  "b.test",
]

[[network.rule]]
host = "docs.test:443"
methods = ["PUT"]
path = "/a \"b"
action = "allow"
`
	if got := all.suggest(defaults(), Layer{}); got.TOML != want || len(got.LeftOut) > 0 {
		t.Errorf("got\n%s\nwithout %q", got.TOML, got.LeftOut)
	}
}

func TestWhatMustNotBeSuggestedIsExplained(t *testing.T) {
	const ceiling = "commands.allow = ['git', 'psql']"
	request := func(path string) []Refusal {
		return []Refusal{{Host: "docs.test", Port: 443, Method: "GET", Path: path, Rule: byRules}}
	}
	var ports []Refusal
	for port := range uint16(mostPorts + 1) {
		ports = append(ports, Refusal{Host: "db.test", Port: port + 1, Rule: byMode})
	}
	for want, refusals := range map[string][]Refusal{
		"a.test: it is denied by network.deny":         {{Host: "a.test", Rule: "network.deny = a.test (p.toml:1)"}},
		"denies since.test":                            {{Host: "since.test", Rule: byMode}},
		"curl x: it is denied by commands.deny":        {{Command: "curl x", Rule: "commands.deny = curl (p.toml:1)"}},
		"only a person's answer lifts commands.ask":    {{Scope: "command git push", Rule: "commands.ask = git push (p.toml:1)"}},
		"psql with unread SQL: a person said no":       {{Scope: "command psql with unread SQL", Rule: builtIn}, {Scope: "command psql with destructive SQL", Rule: builtIn, Declined: true}},
		"a.test:80: a person said no":                  {{Host: "a.test", Port: 80, Rule: byMode}, {Host: "a.test", Port: 443, Rule: byMode, Declined: true}},
		"more than the administrator allows":           {{Scope: "command npm publish", Rule: builtIn}},
		"169.254.169.254:80: it is a cloud's metadata": {{Host: "::ffff:169.254.169.254", Port: 80, Rule: byMode}},
		"metadata.google.internal: it is a cloud's":    {{Host: "metadata.google.internal", Rule: byMode}},
		"it leads to a loopback address":               {{Host: "a.test", Port: 80, Rule: addressClasses, Reason: "it leads to a loopback address"}},
		"bare addresses: the record flags port_scan":   {{Host: "10.0.0.1", Port: 22, Rule: byMode}},
		"names in tunnel.test: the record flags":       {{Host: "b.tunnel.test", Rule: byMode}},
		"db.test: more than 8 of its ports":            ports,
		"it is not a host's name":                      {{Host: "a.test\"]\nmode = \"public\x1b", Rule: byMode}},
		"would be read as a pattern":                   request("/%2a%2A"),
		"not in its plain form":                        request("/a/../b"),
	} {
		var all Refusals
		for _, r := range refusals {
			all.Add(r)
		}
		all.Flag("port_scan", "10.0.0.99")
		all.Flag("dns_tunnel", "a.tunnel.test")
		got := all.suggest(under(t, ceiling, "network.deny = ['since.test']"), layer(t, ceiling))
		if told := strings.Join(got.LeftOut, " "); got.TOML != "" || !strings.Contains(told, want) || strings.ContainsAny(told, "\n\x1b") {
			t.Errorf("got %q and %q, want %q", got.TOML, told, want)
		}
	}
}

func TestAFloodGivesABoundedSuggestion(t *testing.T) {
	var all Refusals
	for i := range mostRemembered + 5 {
		all.Add(Refusal{Host: fmt.Sprintf("h%d.test", i), Rule: byMode})
	}
	got := all.suggest(defaults(), Layer{})
	if len(layer(t, got.TOML).Settings) != mostSuggested || len(got.LeftOut) != 1 || all.Unread != 5 {
		t.Errorf("got %d bytes, %q and %d unread", len(got.TOML), got.LeftOut, all.Unread)
	}
}

func FuzzASuggestionOpensOnlyWhatWasTried(f *testing.F) {
	f.Add("a.test", "GET", "/a%22\"\n[network]")
	f.Fuzz(func(t *testing.T, host, method, path string) {
		var all Refusals
		all.Add(Refusal{Host: host, Port: 443, Method: method, Path: path, Rule: byRules})
		n := network(t, all.suggest(defaults(), Layer{}).TOML)
		if len(n.opened()) > 1 || n.Mode != ModeAllowlist || len(n.Rules) == 1 && (n.Rules[0].Host.wildcard || strings.Contains(n.Rules[0].Path, "*")) {
			t.Errorf("got %+v", n)
		}
	})
}
