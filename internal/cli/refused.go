package cli

import (
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/gateway"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// sayRefused gives a line for each of the first few things that did not get through.
func sayRefused(refused gateway.Refused) {
	const most = 10
	shown, more := refused.List[:min(len(refused.List), most)], refused.More
	for _, refusal := range refused.List[len(shown):] {
		more += refusal.Count
	}
	for _, refusal := range shown {
		say("%s", text.Line(refusal.Error()))
	}
	if more > 0 {
		say("and %s; --report lists more", text.Count(more, "other attempt"))
	}
	// A look-up does not tell the port.
	if i := slices.IndexFunc(shown, func(r gateway.Refusal) bool { return r.Port == 0 && strings.HasPrefix(r.Fix, "--allow") }); i >= 0 {
		say("--allow HOST opens ports 80 and 443; name any other, as in --allow %s:22", shown[i].Host)
	}
}

// sayDenied is for the person: an agent may have kept the gate's own words to itself.
func sayDenied(denied sandbox.Denied, name string) {
	switch {
	case denied.Count == 1:
		say("`%s` did not run; `paddock why %s` tells why", denied.First, name)
	case denied.Count > 1:
		say("`%s` and %s did not run; `paddock why %s` tells why", denied.First, text.Count(denied.Count-1, "other command"), name)
	}
}
