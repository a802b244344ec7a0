package policy

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Canonical gives the whole policy, one setting a line, sorted. It says nothing of where a setting
// was made, and leaves out what may be secret: variables' values, commands and a proxy's password.
func (p Policy) Canonical() []byte {
	var l lines
	l.add(KeyIsolation, p.Isolation)
	l.add(KeyImage, p.Image)
	if p.Root {
		l.add(KeyRoot, "true")
	}
	l.add(KeyStrict, strconv.FormatBool(p.Strict))
	l.add(KeyWorkspace, string(p.Workspace))
	l.add(KeyNested, strconv.FormatBool(p.NestedNamespaces))
	for _, name := range control.Limits() {
		l.add(LimitKey(name), FormatLimit(name, p.Limits.Of(name)))
	}
	l.add(KeyRead, Paths(p.Read)...)
	l.add(KeyHide, Paths(p.Hide)...)
	l.add(KeyPersist, Paths(p.Persist)...)
	for _, variable := range p.Env {
		if variable.Passed {
			l.add(KeyEnvPass, variable.Name)
		} else {
			l.add(KeyEnvSet, variable.Name)
		}
	}
	l.addNetwork(p.Network)
	addEach(&l, KeyCommandAllow, p.Commands.Allow)
	addEach(&l, KeyCommandAsk, p.Commands.Ask)
	addEach(&l, KeyCommandDeny, p.Commands.Deny)
	l.addApproval(p.Approval)
	l.add(KeyTrace, strconv.FormatBool(p.Record.Trace))
	l.add(KeyStopOn, p.Record.StopOn...)
	if p.ScanOutput {
		l.add(KeyScanOutput, "true")
	}

	slices.Sort(l)
	var out []byte
	for _, line := range slices.Compact(l) {
		out = append(append(out, line...), '\n')
	}
	return out
}

type lines []string

func (l *lines) add(key Key, values ...string) {
	for _, value := range values {
		if value != "" {
			*l = append(*l, string(key)+" = "+text.Line(value))
		}
	}
}

func addEach[T fmt.Stringer](l *lines, key Key, entries []T) {
	for _, entry := range entries {
		l.add(key, entry.String())
	}
}

func (l *lines) addNetwork(n Network) {
	l.add(KeyMode, string(n.Mode))
	addEach(l, KeyAllow, n.Allow)
	addEach(l, KeyAsk, n.Ask)
	addEach(l, KeyDeny, n.Deny)
	addEach(l, "network.model", n.Model)
	addEach(l, KeyRule, n.Rules)
	addEach(l, KeyBudget, n.Budgets)
	addEach(l, KeyPublish, n.Publish)
	addEach(l, KeyNoProxy, n.Bypass)
	for _, secret := range n.Secrets {
		if secret.User != "" {
			l.add(KeySecret, secret.String()+", as "+secret.User)
		} else {
			l.add(KeySecret, secret.String())
		}
	}
	for i, file := range n.DenyFiles {
		if i < len(n.listDigests) {
			file.Path += " sha256:" + n.listDigests[i]
		}
		l.add(KeyDenyFiles, file.Path)
	}
	l.add(KeyProxy, withoutPassword(n.Proxy))
	l.add(KeyProxyKey, n.ProxyKey.Path)
	l.add(KeyCA, Paths(n.CA)...)
}

func (l *lines) addApproval(a Approval) {
	if a.Timeout != 0 {
		l.add(KeyApprovalTimeout, FormatLimit(control.Timeout, int64(a.Timeout)))
	}
	if a.Command != "" {
		l.add(KeyApprovalCommand, notShown)
	}
	for _, always := range a.Always {
		if !always.elsewhere {
			l.add(KeyAlways, always.Scope)
		}
	}
}
