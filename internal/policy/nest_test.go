package policy

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/command"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func wishOf(source string) Wish {
	return Wish{Home: "/home/u", Project: "/p", Folder: "/p", Files: []WishedFile{{"wish.toml", []byte(source)}}}
}

func nestedIn(t *testing.T, parent, wish string) (Policy, string) {
	t.Helper()
	outer, err := Resolve(defaults(), Layer{}, layer(t, parent))
	if err != nil {
		t.Fatal(err)
	}
	wished, err := wishOf(wish).Resolve()
	if err != nil {
		t.Fatal(err)
	}
	child, cuts := outer.Nest(wished, func(_, path string) bool { return !strings.Contains(path, "key") })
	return child, strings.Join(cuts, "\n")
}

func TestANestedPolicyIsCutAloud(t *testing.T) {
	for _, c := range []struct{ parent, wish, has, lacks, cut string }{
		{`network.allow = ["a.test"]`, ``, "", "a.test", ""},
		{`network.allow = ["*.a.test"]`, `network.allow = ["x.a.test"]`, "network.allow = x.a.test", "*", ""},
		{`network.allow = ["x.a.test:443"]`, `network.allow = ["*.a.test"]`, "network.allow = x.a.test:443", "*", "*.a.test is cut"},
		{`network.allow = ["a.test"]`, `network.allow = ["b.test"]`, "", "b.test", "b.test stays closed"},
		{``, `network.mode = "public"`, "network.mode = allowlist", "public", "the mode public is cut"},
		{`limits.memory = "1G"`, `limits.memory = "2G"`, "limits.memory = 1G", "2G", "limits.memory is cut to 1G"},
		{`limits.memory = "1G"`, `limits.memory = "none"`, "limits.memory = 1G", "2G", "limits.memory is cut to 1G"},
		{`limits.memory = "2G"`, `limits.memory = "1G"`, "limits.memory = 1G", "2G", ""},
		{`files.read = ["/opt/a", "/opt/b"]`, `files.read = ["/opt/a/lib"]`, "files.read = /opt/a/lib", "/opt/b", ""},
		{`files.read = ["/opt/a"]`, `files.read = ["/opt"]`, "files.read = /opt/a", "/opt\n", "/opt is cut"},
		{`files.read = ["/opt/a"]`, `files.read = ["/opt/a/key"]`, "", "files.read", "/opt/a/key is not added"},
		{`env.pass = ["A"]`, "env.pass = [\"A\"]\nenv.set.B = \"b\"", "env.set = B", "= A", ""},
		{`files.persist = ["~/.cache/x"]`, ``, "", "persist", ""},
		{`record.trace = true`, `record.trace = false`, "record.trace = true", "trace = false", ""},
		{``, `process.nested_namespaces = true`, "nested_namespaces = false", "namespaces = true", "stays off"},
	} {
		child, cuts := nestedIn(t, c.parent, c.wish)
		if got := string(child.Canonical()); !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) ||
			!strings.Contains(cuts, c.cut) || (cuts == "") != (c.cut == "") {
			t.Errorf("%s inside %s gave\n%s\nwith the cuts %q", c.wish, c.parent, got, cuts)
		}
	}
}

func TestAWishCannotUseTheHost(t *testing.T) {
	for _, source := range []string{
		"[[secret]]\nenv = \"A\"\nhosts = [\"a.test\"]\ncommand = \"true\"", "[[secret]]\nenv = \"A\"\nhosts = [\"a.test\"]\nfile = \"~/key\"",
		`approval.command = "true"`, "[[always]]\nallow = [\"command git push\"]", `network.deny_files = ["/etc/hosts"]`, `network.ca = ["/a"]`,
		`network.proxy = "a.test:1"`, `network.proxy_key = "/a"`, `network.publish = [80]`, `files.persist = ["~/a"]`, `files.workspace = "direct"`,
	} {
		if _, err := wishOf(source).Resolve(); err == nil || !strings.Contains(err.Error(), "cannot be had in a nested sandbox") {
			t.Errorf("%s gave %v", source, err)
		}
	}
	for _, key := range append(allKeys(), "limits.nothing", "network.nothing", "") {
		for _, value := range []text.Raw{"", "a.test", "1", "true"} {
			wish := wishOf("")
			wish.Flags = []WishedFlag{{key, "--flag", value}}
			if _, err := wish.Resolve(); err == nil && (!slices.Contains(allKeys(), key) || tableParser(key) != nil) {
				t.Errorf("a flag set %q to %q", key, value)
			}
		}
	}
	if _, err := wishOf("network.deny = [" + strings.Repeat(`"a.test",`, mostWishedSettings+1) + "]").Resolve(); err == nil {
		t.Error("a wish has no bound")
	}
}

// randomPolicy draws from few hosts and commands, so that two policies often meet.
func randomPolicy(r *rand.Rand, secrets bool) Policy {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	host := func() string {
		return pick("a.test", "x.a.test", "*.a.test", "*.test", "localhost", "10.0.0.0/8", "10.1.2.3", "0.0.0.0/0", "169.254.0.9", "93.184.0.0/16") +
			pick("", "", ":443", ":22", ":20-90")
	}
	for {
		source := fmt.Sprintf("limits.pids = %q\nnetwork.mode = %q\n", pick("none", "64", "512"), pick("allowlist", "allowlist", "allowlist", "public", "ask"))
		for _, key := range []Key{KeyAllow, KeyAsk, KeyDeny} {
			if key == KeyAllow || r.IntN(3) == 0 {
				source += fmt.Sprintf("%s = [%q, %q]\n", key, host(), host())
			}
		}
		for _, key := range []Key{KeyCommandAllow, KeyCommandAsk, KeyCommandDeny} {
			if r.IntN(3) == 0 {
				source += fmt.Sprintf("%s = [%q]\n", key, pick("git push", "git", "npm publish", "git push origin"))
			}
		}
		for range r.IntN(3) {
			source += fmt.Sprintf("[[network.rule]]\nhost = %q\npath = %q\naction = %q\n", host(), pick("/a", "/**"), pick("allow", "ask", "deny"))
		}
		if secrets && r.IntN(3) == 0 {
			source += fmt.Sprintf("[[secret]]\nenv = \"A\"\nhosts = [%q]\n", pick("a.test", "x.a.test:22"))
		}
		if parsed, err := Parse("random.toml", []byte(source), Places{}); err == nil {
			if p, err := Resolve(Policy{}, Layer{}, parsed); err == nil {
				return p
			}
		}
	}
}

func TestWhateverANestedSandboxMayDoItsParentMay(t *testing.T) {
	allowed := 0
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 7))
		parent := randomPolicy(r, true)
		around := Stack{Network: parent.Network}
		for range 2 {
			wish := randomPolicy(r, false)
			child, _ := parent.Nest(wish, nil)
			inside := around.Around(child.Network)
			check := func(holds bool, what ...any) {
				if !holds {
					t.Fatalf("seed %d: %v\nparent:\n%s\nwish:\n%s\nchild:\n%s", seed, what, parent.Canonical(), wish.Canonical(), child.Canonical())
				}
			}
			most := parent.Limits.Of(control.Pids)
			check(most == 0 || child.Limits.Pids != 0 && child.Limits.Pids <= most, "pids")
			for _, line := range []string{"git push", "git push origin", "git push other", "git status", "npm publish", "ls"} {
				exec := command.Exec{Program: "/bin/" + strings.Fields(line)[0], Args: strings.Fields(line)}
				own, outer := child.Command(exec), parent.Command(exec)
				check(own.Action <= outer.Action || !child.Network.HasWayOut() && strings.HasPrefix(outer.Rule, builtIn), line)
			}
			for _, name := range []string{"a.test", "x.a.test", "y.a.test", "b.example", "localhost", "10.1.2.3", "169.254.0.9", "93.184.1.1"} {
				for _, port := range []uint16{22, 80, 443} {
					target, _ := ParseTarget(name, port)
					allowed += checkTarget(check, inside, around, wish.Network, target)
				}
			}
			parent, around = child, inside
		}
	}
	if allowed < 200 {
		t.Errorf("only %d connections were allowed, which proves little", allowed)
	}
}

// checkTarget follows a connection as the gateway does, and counts it if it is allowed.
func checkTarget(check func(bool, ...any), inside, around Stack, wish Network, target Target) int {
	own, outer, wished := inside.Connect(target), around.Connect(target), wish.Connect(target)
	check(own.Action <= min(outer.Action, wished.Action), "too much", target)
	check(own.Allowed() || !outer.Allowed() || !wished.Allowed(), "too little", target)
	check(!slices.Contains(inside.LocalPorts(), target.Port) || slices.Contains(around.LocalPorts(), target.Port), "the host's port", target)
	check(inside.Lookup(target.Name).Action <= around.Lookup(target.Name).Action, "look-up", target)
	if own.Action == Deny {
		return 0
	}
	check(inside.Guards(target) || !around.Guards(target), "guards", target)
	check(!inside.NamesPort(target) || around.NamesPort(target), "ssh", target)
	for _, path := range []string{"/a", "/b"} {
		get := []string{"GET"}
		check(inside.Request(target, get, path).Action <= min(around.Request(target, get, path).Action, wish.Request(target, get, path).Action), path, target)
	}
	if own.Action == Ask {
		own, outer = inside.Approved(own), approvedIfItCanAsk(around, outer)
	}
	check(own.TLSOnly || !outer.TLSOnly, "plain text", target)
	for _, address := range []string{"93.184.1.1", "10.1.2.3", "127.0.0.1", "169.254.0.9"} {
		at := netip.MustParseAddr(address)
		check(inside.Dial(own, at).Action <= around.Dial(outer, at).Action, "dial", target, address)
	}
	return 1
}

func approvedIfItCanAsk(s Stack, route Route) Route {
	if route.Action == Ask || s.some(func(n Network) bool { return anyGrants(n.ruled(Ask), route.Target) }) {
		return s.Approved(route)
	}
	return route
}
