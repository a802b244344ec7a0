package fleet

import (
	"net/netip"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

const mostRules = 1000

// Network is a client's own rules, in E2B's terms.
type Network struct {
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
	// Internet is nil if the client has not said. False denies all that Allow does not have.
	Internet *bool `json:"internet,omitempty"`
	// Private has its ports ask for the traffic token. MaskHost is the Host that they see, and HTTPS lists those that speak TLS.
	Private  bool     `json:"private,omitempty"`
	MaskHost string   `json:"mask_host,omitempty"`
	HTTPS    []uint16 `json:"https,omitempty"`
}

const everything = "0.0.0.0/0"

func parseRule(field, typed string) (policy.Host, error) {
	// E2B takes any address of a range for its start.
	if prefix, err := netip.ParsePrefix(strings.TrimSpace(typed)); err == nil {
		typed = prefix.Masked().String()
	}
	host, err := policy.ParseHost(typed)
	switch {
	case err != nil:
		return host, Invalid("%s: %v", field, err)
	case host.HasPort():
		return host, Invalid("%s: %q has a port, and these rules are for hosts; the key's policy says which ports are open", field, typed)
	}
	return host, nil
}

// egress gives nil if the rules take nothing away.
func (n Network) egress() (*policy.Egress, error) {
	if len(n.Allow)+len(n.Deny) > mostRules {
		return nil, Invalid("allowOut and denyOut can have %d entries in all", mostRules)
	}
	var egress policy.Egress
	for _, typed := range n.Allow {
		host, err := parseRule("allowOut", typed)
		if err != nil {
			return nil, err
		}
		egress.Allow = append(egress.Allow, host)
	}
	denied := n.Deny
	if n.Internet != nil && !*n.Internet {
		denied = append([]string{everything}, denied...)
	}
	for _, typed := range denied {
		host, err := parseRule("denyOut", typed)
		if err != nil {
			return nil, err
		}
		if !host.IsRange() {
			return nil, Invalid("denyOut: %q is a name, and only addresses and ranges can be denied; deny %s, and list names in allowOut", typed, everything)
		}
		egress.Deny = append(egress.Deny, host)
	}
	if len(egress.Deny) == 0 {
		return nil, nil //nolint:nilnil // That is what a gateway takes for no rules.
	}
	return &egress, nil
}

// within also refuses to seem to allow what the ceiling keeps closed.
func (n Network) within(ceiling policy.Network) (*policy.Egress, error) {
	egress, err := n.egress()
	if err != nil {
		return nil, err
	}
	for _, typed := range n.Allow {
		if host, _ := parseRule("", typed); !ceiling.Reaches(host) {
			return nil, forbidden("allowOut: this key's policy does not let a sandbox reach %s; the server's operator can allow it, as with --allow %[1]s", host)
		}
	}
	return egress, nil
}

// SetEgress replaces the rules for what a running sandbox can reach.
func (b *Box) SetEgress(allow, deny []string, internet *bool) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if err := b.checkRunning(); err != nil {
		return err
	}
	rules := b.state.Network
	rules.Allow, rules.Deny, rules.Internet = allow, deny, internet
	egress, err := rules.within(b.run.Policy().Network)
	if err == nil {
		b.state.Network = rules
		b.run.Narrow(egress)
	}
	return err
}
