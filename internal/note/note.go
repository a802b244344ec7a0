// Package note writes the few lines that tell an agent what its sandbox allows. They hold no secret's value, and no path of a policy.
package note

import (
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

type note struct{ strings.Builder }

func (n *note) line(words string) { n.WriteString("- " + text.Line(words) + "\n") }

// list writes nothing for an empty list.
func list[T any](n *note, lead string, entries []T, show func(T) string) {
	const most = 20
	var shown []string
	for _, entry := range entries {
		if words := "`" + show(entry) + "`"; len(shown) <= most && !slices.Contains(shown, words) {
			shown = append(shown, words)
		}
	}
	if len(shown) > most {
		shown[most] = "and more"
	}
	if len(shown) > 0 {
		n.line(lead + ": " + strings.Join(shown, ", ") + ".")
	}
}

// Write gives the note, in Markdown. The project is empty if there is none.
func Write(p policy.Policy, project string) string {
	var n note
	n.Grow(1 << 10)
	n.WriteString("# You are in a Paddock sandbox\n\n")
	if p.Isolation == policy.Process {
		n.line("You work on a copy of `" + project + "`, in the folder that you start in. Edit and commit freely: your changes are reviewed afterwards.")
		n.line("You can also write to $HOME and $TMPDIR, which are thrown away, but not to /tmp. There is no network, not even localhost.")
		n.commandsAndLimits(p)
		return n.String()
	}
	if p.Workspace == policy.Direct {
		n.line("The project is `" + project + "`. Your changes to it take effect at once.")
	} else if project != "" {
		n.line("The project is `" + project + "`. Edit and commit freely: your changes are reviewed afterwards.")
	}
	switch {
	case project == "":
		n.line("Work in the home folder. `sudo` makes a command seem to be root, and gives it no further rights.")
	case p.Root:
		n.line("You are root, and can write to the system too, which is thrown away. The user's keys are not here.")
	default:
		n.line("You can also write to the home folder and /tmp, which are thrown away. There is no root, and the user's keys are not here.")
	}
	n.network(p.Network)
	if p.Network.HasWayOut() {
		n.line("A person must approve pushes, publishing, migrations, destructive SQL and changes to infrastructure. Such a command waits, so give it time.")
	}
	n.commandsAndLimits(p)
	if project != "" {
		n.WriteString("`paddock run -- COMMAND` runs code that you do not trust in a further sandbox, with no network and none of your secrets.\n")
	}
	return n.String()
}

func (n *note) commandsAndLimits(p policy.Policy) {
	list(n, "Commands that need no approval", p.Commands.Allow, policy.CommandRule.String)
	list(n, "Commands that wait for a person's approval", p.Commands.Ask, policy.CommandRule.String)
	list(n, "Commands that are denied", p.Commands.Deny, policy.CommandRule.String)
	list(n, "Limits", slices.DeleteFunc(control.Limits(), func(name control.Name) bool { return p.Limits.Of(name) == 0 }), func(name control.Name) string {
		return fmt.Sprint(name, " ", policy.FormatLimit(name, p.Limits.Of(name)))
	})
	n.WriteString("\nA denied command exits with 126. `paddock why` explains the latest refusals. Do not work around one: say what you need, and why.\n")
}

func (n *note) network(network policy.Network) {
	switch {
	case network.Sealed():
		n.line("There is no network, apart from the sandbox's own localhost.")
		return
	case network.Mode == policy.ModePublic:
		n.line("HTTPS to public addresses is open. Any other connection is refused, unless it is named below.")
	case network.Mode == policy.ModeAsk:
		n.line("A connection to a host that is not named below waits for a person's approval.")
	default:
		n.line("Only the hosts named below can be reached, and only by TCP; other names do not resolve.")
	}
	list(n, "Allowed hosts (ports 80 and 443, unless one is named)", network.Allow, policy.Host.String)
	list(n, "Hosts that wait for a person's approval", network.Ask, policy.Host.String)
	list(n, "Denied hosts", network.Deny, policy.Host.String)
	list(n, "Rules for HTTP requests", network.Rules, policy.Rule.String)
	list(n, "These variables hold placeholders, which become the true keys on the way to their hosts", network.Secrets, func(s policy.Secret) string {
		return "$" + s.Variable + " for " + s.Host.String()
	})
}
