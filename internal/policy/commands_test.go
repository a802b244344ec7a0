package policy

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/command"
)

const wayOut = "network.allow = ['git.test']\n"

func under(t *testing.T, ceiling, source string) Policy {
	t.Helper()
	p, err := Resolve(defaults(), layer(t, ceiling), layer(t, source))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func execOf(line string) command.Exec {
	args := strings.Fields(line)
	return command.Exec{Program: args[0], Args: args, Dir: "/project"}
}

func outcome(v Verdict) string {
	if v.Fixed {
		v.Scope += ", fixed"
	}
	return strings.TrimSpace(v.Action.String() + " " + v.Scope)
}

func TestDenyBeatsAskBeatsAllow(t *testing.T) {
	for _, c := range []struct{ ceiling, source, line, want string }{
		{"", "", "git push", "allow"},
		{"", wayOut, "git push", "ask command git push"},
		{"", wayOut, "git status", "allow"},
		{"", "network.mode = 'public'", "npx prisma migrate deploy", "ask command prisma migrate deploy"},
		{"", wayOut + "commands.allow = ['git push']", "git push", "allow"},
		{"", wayOut + "commands.allow = ['git push']\ncommands.ask = ['git push --force']", "git push -f", "ask command git push --force"},
		{"", wayOut + "commands.ask = ['git push --force']", "git push -f", "ask command git push and command git push --force"},
		{"", wayOut + "commands.ask = ['/usr/bin/git  push']", "git push", "ask command git push"},
		{"", "commands.ask = ['git push']\ncommands.deny = ['git push -f']", "git push --force", "deny"},
		{"", "commands.ask = ['python manage.py migrate']", "./manage.py migrate", "ask command manage.py migrate"},
		{"", "commands.deny = ['cur*']", "curl x", "deny"},
		{"", wayOut + "commands.allow = ['*']", "rm -rf /", "deny"},
		{"commands.ask = ['curl']", "commands.ask = ['curl']", "curl x", "ask command curl, fixed"},
		{"commands.deny = ['curl']", "", "curl x", "deny"},
		{"commands.allow = ['git']", wayOut, "git push", "ask command git push"},
		{"commands.allow = ['git']", wayOut, "npm publish", "ask command npm publish, fixed"},
	} {
		p, e := under(t, c.ceiling, c.source), execOf(c.line)
		verdict := p.Command(e)
		if got := outcome(verdict); got != c.want || !verdict.Allowed() && (verdict.Rule == "" || verdict.Reason == "" || verdict.Fix == "") {
			t.Errorf("%s under %q: got %+v, want %s", c.line, c.ceiling+c.source, verdict, c.want)
		}
		watched := func(name string) bool { return slices.Contains(p.Watched(), name) }
		if !verdict.Allowed() && !watched(command.Any) && !slices.ContainsFunc(command.Names(e), watched) {
			t.Errorf("%s is not watched under %q", c.line, c.source)
		}
	}
}

func TestTheModelAloneIsNoWayOut(t *testing.T) {
	for source, want := range map[string]bool{
		"": false, "network.allow = ['model.test']": false, "[[secret]]\nenv = 'K'\nhosts = ['model.test']": false,
		"network.allow = ['model.test:22']": true, "network.allow = ['localhost:5432']": true, "network.ask = ['db.test']": true, "network.mode = 'ask'": true,
	} {
		p := under(t, "", source)
		p.Network.Model = []Host{{name: "model.test"}}
		if p.Network.HasWayOut() != want || p.HasCommandRules() != want || slices.Contains(p.Watched(), "git") != want {
			t.Errorf("%q: want a way out = %v", source, want)
		}
	}
}

func TestAMistakeInCommandsOrApprovalsNamesItsLine(t *testing.T) {
	for source, want := range map[string]string{
		"[commands]\nasks = []":                               `:2: unknown key "commands.asks"; did you mean "commands.ask"?`,
		"[command]":                                           `did you mean "commands"?`,
		"timeout = '5m'":                                      `"approval.timeout" or "limits.timeout"`,
		"[commands]\nask = 'git push'":                        ":2: commands.ask is a list",
		"[commands]\ndeny = [\n'git push | cat']":             ":3: commands.deny",
		"[commands]\nallow = ['make test']":                   "allow only lifts a built-in rule",
		"[commands]\nallow = ['git status']":                  "allow only lifts a built-in rule",
		"[commands]\nallow = ['git push']\nask = ['git']":     ":2: commands.allow = git push has no effect, because p.toml:3 asks about git",
		"[commands]\nask = ['git push -f']\ndeny = ['git *']": "because p.toml:3 denies git *",
		"[approval]\ntimeout = 5":                             "with its unit",
		"[approval]\ntimeout = 'none'":                        "with its unit",
		"[approval]\ncommand = ' '":                           "empty",
		"[record]\nstop_on = ['portscan']":                    `did you mean "port_scan"?`,
		"[[always]]\nproject = '/p'":                          "it needs allow",
		"[[always]]\nallow = 'git push'":                      `such as "command git push"`,
		"[[always]]\nallow = 'connect *.a.test:443'":          "one host and its port",
		"[[always]]\nallow = 'command x'\nproject = 'p'":      ":3: always: project",
	} {
		parsed, err := Parse("p.toml", []byte(source), places)
		if err == nil {
			_, err = Resolve(defaults(), Layer{}, parsed)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", source, err, want)
		}
	}
}

func TestACeilingSetsTheApproverAndTheLongestWait(t *testing.T) {
	const ceiling = "approval.timeout = '5m'\napproval.command = 'notify'\n"
	if got := under(t, ceiling, "approval.timeout = '1 min'").Approval; got.Timeout != time.Minute || got.Command != "notify" {
		t.Errorf("got %+v", got)
	}
	for _, source := range []string{"approval.timeout = '6m'", "approval.command = 'echo once'"} {
		if _, err := Resolve(defaults(), layer(t, ceiling), layer(t, source)); err == nil {
			t.Errorf("%s passes the ceiling", source)
		}
	}
	if _, err := Resolve(defaults(), layer(t, "[[always]]\nallow = 'command curl'")); err == nil {
		t.Error("a ceiling can answer for the user")
	}
}

func TestAlwaysAnswersOneScopeInItsProject(t *testing.T) {
	approval := under(t, "", "[[always]]\nproject = '~/a/'\nallow = 'Command python manage.py  migrate'\n[[always]]\nallow = 'connect DB.test:5432'").Approval
	for _, c := range []struct {
		project string
		verdict Verdict
		line    int
	}{
		{"/home/u/a", Verdict{Action: Ask, Scope: "command manage.py migrate"}, 1},
		{"/home/u/b", Verdict{Action: Ask, Scope: "connect db.test:5432"}, 4},
		{"/home/u/a/b", Verdict{Action: Ask, Scope: "command manage.py migrate"}, 0},
		{"/home/u/a", Verdict{Action: Ask, Scope: "command manage.py migrate and command python"}, 0},
		{"/home/u/a", Verdict{Action: Ask, Scope: "command manage.py migrate", Fixed: true}, 0},
		{"/home/u/a", Verdict{Action: Deny, Scope: "command manage.py migrate"}, 0},
	} {
		if origin, ok := approval.Answered(c.project, c.verdict); origin.Line != c.line || ok != (c.line != 0) {
			t.Errorf("%+v in %s: got %v, %v", c.verdict, c.project, origin, ok)
		}
	}
}

func TestAYesOpensThatTargetAndNoMore(t *testing.T) {
	n := network(t, "[network]\nmode = 'ask'\nask = ['localhost:5432', '10.2.0.0/16:5432']\ndeny = ['bad.test', '10.3.0.0/16']")
	for _, c := range []struct{ host, address, want string }{
		{"db.test", "10.1.0.1", "allow"}, {"10.2.0.1", "10.2.0.1", "allow"}, {"localhost", "::1", "allow"},
		{"db.test", "10.2.0.1", "ask connect 10.2.0.1:5432"},
		{"db.test", "10.3.0.1", "deny"}, {"db.test", "169.254.169.254", "deny"}, {"db.test", "fe80::1", "deny"}, {"0.0.0.0", "0.0.0.0", "deny"},
	} {
		target, _ := ParseTarget(c.host, 5432)
		asked := n.Connect(target)
		route := n.Approved(asked)
		if got := outcome(n.Dial(route, netip.MustParseAddr(c.address))); got != c.want || !route.Allowed() || outcome(asked.Verdict) != "ask connect "+target.String() {
			t.Errorf("%s at %s: got %s after %+v, want %s", c.host, c.address, got, asked, c.want)
		}
	}
	if n.Approved(n.Connect(Target{Name: "bad.test", Port: 443})).Allowed() {
		t.Error("a yes beats a deny")
	}
}

func TestARequestNamesEachRuleThatAsks(t *testing.T) {
	const rule = "[[network.rule]]\nhost = 'git.test'\naction = 'ask'\n"
	n := network(t, "network.ask = ['git.test']\n"+rule+"methods = ['POST']\npath = '/**/git-receive-pack'\n"+rule+"path = '/admin/**'")
	for path, want := range map[string]string{
		"/a":                       "ask connect git.test:443",
		"/a/git-receive-pack":      "ask request POST git.test/**/git-receive-pack",
		"/a/git-receive-pack/x/..": "ask request POST git.test/**/git-receive-pack",
		"/admin/git-receive-pack":  "ask request * git.test/admin/** and request POST git.test/**/git-receive-pack",
	} {
		if got := outcome(n.Request(Target{Name: "git.test", Port: 443}, []string{"POST"}, path)); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestTheCanonicalTextHasEverySettingAndNoSecret(t *testing.T) {
	settings := []string{
		"image = 'old:1'", "root = true", "strict = true", "files.workspace = 'copy'", "files.read = ['/a']", "files.hide = ['/b']", "files.persist = ['~/c']", "env.pass = ['A']",
		"env.set.B = 'hunter2'", "process.nested_namespaces = true", "limits.cpus = 1", "network.mode = 'ask'", "network.allow = ['a.test']",
		"network.ask = ['b.test']", "network.deny = ['c.test']", "network.deny_files = ['/d']", "network.publish = [80]", "network.no_proxy = ['d.test']",
		"network.proxy = 'http://me:hunter2@proxy.test'", "network.proxy_key = '/k'", "network.ca = ['/ca']", "network.budget = [{requests = 1}]",
		"network.rule = [{host = 'e.test', action = 'ask'}]", "secret = [{env = 'S', hosts = ['f.test'], command = 'echo hunter2'}]",
		"commands.allow = ['git push']", "commands.ask = ['curl']", "commands.deny = ['wget']", "approval.timeout = '1m'", "approval.command = 'notify hunter2'",
		"always = [{allow = 'command curl'}, {allow = 'command x', project = '/hunter2'}]", "scan.output = true", "record.trace = true", "record.stop_on = ['mining']",
	}
	whole := string(under(t, "", strings.Join(settings, "\n")).Canonical())
	for _, key := range allKeys() {
		if !strings.Contains("\n"+whole, "\n"+string(key)+" = ") {
			t.Errorf("%s is missing", key)
		}
	}
	slices.Reverse(settings)
	if again := string(under(t, "", strings.Join(settings, "\n")).Canonical()); again != whole || strings.Contains(whole, "hunter2") {
		t.Errorf("got\n%s\nand in reverse\n%s", whole, again)
	}
}

func BenchmarkCanonicalAndWatched(b *testing.B) {
	p := defaults()
	for b.Loop() {
		p.Canonical()
		p.Watched()
	}
}
