package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/command"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
)

var (
	someHosts    = []string{`["a.test"]`, `["*.a.test", "b.test:22"]`, `["x.a.test:20-90"]`, `["10.0.0.0/8"]`, `["10.1.2.3:22"]`, `["localhost:80"]`, `[]`}
	somePaths    = []string{`["/a"]`, `["/a/b"]`, `["/ab", "/c"]`, `[]`}
	someCommands = []string{`["git push"]`, `["git push origin"]`, `["npm publish"]`, `[]`}
	eitherWay    = []string{"true", "false"}
	// choices are few, so that layers often meet.
	choices = map[Key][]string{
		KeyIsolation: {`"process"`, `"container"`, `"gvisor"`, `"microvm"`, `"docker"`}, KeyImage: {`"host"`, `"one"`, `"two"`},
		KeyRoot: eitherWay, KeyStrict: eitherWay, KeyNested: eitherWay, KeyTrace: eitherWay, KeyScanOutput: eitherWay,
		KeyWorkspace: {`"overlay"`, `"copy"`, `"direct"`}, KeyRead: somePaths, KeyPersist: somePaths, KeyHide: {`["/h"]`, `["/a/b"]`},
		KeyEnvPass: {`["A"]`, `["A", "B"]`, `[]`}, KeyMode: {`"allowlist"`, `"public"`, `"ask"`},
		KeyAllow: someHosts, KeyAsk: someHosts, KeyDeny: someHosts, KeyNoProxy: someHosts, KeyPublish: {`[3000]`, `["8080:3000"]`, `[]`},
		KeyProxy: {`"none"`, `"http://p.test:1"`, `"http://q.test:1"`}, KeyProxyKey: {`"/k"`, `"/l"`}, KeyCA: somePaths,
		KeyCommandAllow: someCommands, KeyCommandAsk: someCommands, KeyCommandDeny: someCommands,
		KeyApprovalTimeout: {`"1m"`, `"5m"`}, KeyApprovalCommand: {`"yes"`, `"no"`}, KeyStopOn: {`["mining"]`, `["upload"]`},
		"limits.memory": {`"1G"`, `"6G"`, `"none"`}, "limits.pids": {`64`, `9999`, `"none"`}, "limits.cpus": {`1`, `2`, `"none"`},
		"limits.disk": {`"1G"`, `"90G"`, `"none"`}, "limits.disk_io": {`"1M"`, `"9M"`, `"none"`},
		"limits.timeout": {`"1m"`, `"9d"`, `"none"`}, "limits.cpu_time": {`"1m"`, `"1h"`, `"none"`},
	}
	someTables = []string{
		"[[secret]]\nenv = \"S\"\nhosts = [\"x.a.test\"]", "[[network.rule]]\nhost = \"a.test\"\npath = \"/a\"\naction = \"allow\"",
		"[[network.rule]]\nhost = \"b.test\"\npath = \"/a\"\naction = \"ask\"", "[[network.rule]]\nhost = \"*.test\"\npath = \"/a\"\naction = \"deny\"",
	}
)

// randomLayer has about so many keys.
func randomLayer(t *testing.T, r *rand.Rand, keys int) (Layer, string) {
	var source strings.Builder
	for _, key := range allKeys() {
		if values := choices[key]; values != nil && r.IntN(len(choices)) < keys {
			fmt.Fprintf(&source, "%s = %s\n", key, values[r.IntN(len(values))])
		}
	}
	if r.IntN(6) == 0 {
		source.WriteString(someTables[r.IntN(len(someTables))] + "\n")
	}
	return layer(t, source.String()), source.String()
}

func TestNoStackOfLayersWidensACeiling(t *testing.T) {
	var passed, refused int
	for seed := range uint64(6000) {
		r := rand.New(rand.NewPCG(seed, 9))
		ceiling, told := randomLayer(t, r, 8)
		var layers []Layer
		for range 1 + r.IntN(3) {
			next, source := randomLayer(t, r, 2)
			layers, told = append(layers, next), told+"--- a layer:\n"+source
		}
		p, err := Resolve(defaults(), ceiling, layers...)
		if err != nil {
			refused++
			continue
		}
		passed++
		if excess := excessOver(ceiling, p); excess != nil {
			t.Fatalf("seed %d: %v beyond the ceiling:\n%s", seed, excess, told)
		}
	}
	if min(passed, refused) < 1000 {
		t.Errorf("%d stacks passed and %d were refused, which proves little", passed, refused)
	}
}

// excessOver is the table of ceilings in docs/policy.md. It judges the result, and shares no code with Layer.forbids.
func excessOver(ceiling Layer, p Policy) (excess []string) {
	most := Policy{origins: map[Key]Origin{}}
	for _, s := range ceiling.Settings {
		most.set(s)
	}
	names := func(key Key) bool {
		_, isList := ceiling.lists[key]
		_, isSet := most.origins[key]
		return isList || isSet
	}
	outside := func(own, allowed []Path) bool {
		return slices.ContainsFunc(own, func(path Path) bool { return !files.WithinAny(Paths(allowed), path.Path) })
	}
	stronger := map[string][]string{Process: {Container, GVisor, MicroVM}, Container: {GVisor, MicroVM}, GVisor: {MicroVM}}
	wider := map[Key]bool{
		KeyIsolation: p.Isolation != most.Isolation && !slices.Contains(stronger[most.Isolation], p.Isolation), KeyImage: p.Image != most.Image,
		KeyRoot: p.Root && !most.Root, KeyNested: p.NestedNamespaces && !most.NestedNamespaces, KeyWorkspace: p.Workspace == Direct && most.Workspace != Direct,
		KeyStrict: most.Strict && !p.Strict, KeyTrace: most.Record.Trace && !p.Record.Trace, KeyScanOutput: most.ScanOutput && !p.ScanOutput,
		KeyRead: outside(p.Read, most.Read), KeyPersist: outside(p.Persist, most.Persist), KeyHide: outside(most.Hide, p.Hide),
		KeyEnvPass: !isSubset(p.Env, most.Env), KeyStopOn: !isSubset(most.Record.StopOn, p.Record.StopOn),
		KeyMode: p.Network.Mode != ModeAllowlist && p.Network.Mode != most.Network.Mode, KeyProxy: p.Network.Proxy != most.Network.Proxy,
		KeyProxyKey: p.Network.ProxyKey.Path != most.Network.ProxyKey.Path, KeyCA: !isSubset(Paths(p.Network.CA), Paths(most.Network.CA)),
		KeyPublish:         !isSubset(strings.Fields(strings.Trim(fmt.Sprint(p.Network.Publish), "[]")), strings.Fields(strings.Trim(fmt.Sprint(most.Network.Publish), "[]"))),
		KeyApprovalCommand: p.Approval.Command != most.Approval.Command,
		KeyApprovalTimeout: p.Approval.Timeout > most.Approval.Timeout || p.Approval.Timeout == 0,
	}
	for _, name := range control.Limits() {
		own, limit := p.Limits.Of(name), most.Limits.Of(name)
		wider[LimitKey(name)] = limit != 0 && (own == 0 || own > limit)
	}
	for _, name := range []string{"a.test", "x.a.test", "b.test", "c.example", "localhost", "10.1.2.3", "10.9.9.9"} {
		for _, port := range []uint16{22, 80, 443} {
			target, _ := ParseTarget(name, port)
			reached := p.Network.Connect(target).Action != Deny
			_, denied := most.Network.denies(target)
			listed := anyGrants(most.Network.Allow, target)
			wider[KeyDeny] = wider[KeyDeny] || reached && denied
			wider[KeyAllow] = wider[KeyAllow] || reached && !listed && !names(KeyMode)
			wider[KeyRule] = wider[KeyRule] || most.Network.Guards(target) && p.Network.Request(target, []string{"GET"}, "/a").Action != Deny
		}
	}
	for _, line := range []string{"git push", "git push origin", "npm publish"} {
		exec := command.Exec{Program: "/bin/" + strings.Fields(line)[0], Args: strings.Fields(line)}
		own, bound := p.Command(exec), Policy{Commands: Commands{Ask: most.Commands.Ask, Deny: most.Commands.Deny}}.Command(exec)
		wider[KeyCommandDeny] = wider[KeyCommandDeny] || bound.Action == Deny && own.Action != Deny
		wider[KeyCommandAsk] = wider[KeyCommandAsk] || bound.Action == Ask && (own.Allowed() || own.Action == Ask && !own.Fixed)
		lifted := Policy{Commands: Commands{Allow: most.Commands.Allow}, Network: p.Network}.Command(exec)
		wider[KeyCommandAllow] = wider[KeyCommandAllow] || own.Allowed() && !lifted.Allowed()
	}
	for _, key := range allKeys() {
		if wider[key] && names(key) {
			excess = append(excess, string(key))
		}
	}
	return excess
}

func isSubset[T comparable](some, all []T) bool {
	return !slices.ContainsFunc(some, func(one T) bool { return !slices.Contains(all, one) })
}
