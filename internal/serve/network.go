package serve

import (
	"cmp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

type network struct {
	Allow     []string `json:"allowOut"`
	Deny      []string `json:"denyOut"`
	Public    *bool    `json:"allowPublicTraffic"`
	MaskHost  string   `json:"maskRequestHost"`
	HTTPS     []uint16 `json:"httpsPorts"`
	Localhost *bool    `json:"exposeLocalhostPorts"`
	Resolvers []string `json:"dnsServers"`
	Rules     object   `json:"rules"`
	Proxy     object   `json:"egressProxy"`
}

func (n network) rules(internet *bool) (fleet.Network, error) {
	const mostPorts, longestHost = 128, 300
	var err error
	switch {
	case len(n.Rules) > 0:
		err = fleet.Unsupported("network rules that change headers", "a [[secret]] in the key's policy puts a credential into requests")
	case n.Proxy != nil:
		err = fleet.Unsupported("a sandbox's own egressProxy", "network.proxy in the key's policy sets one")
	case len(n.Resolvers) > 0:
		err = fleet.Unsupported("dnsServers", "the gateway answers a sandbox's look-ups itself")
	case isFalse(n.Localhost):
		err = fleet.Unsupported("exposeLocalhostPorts: false", "set allowPublicTraffic to false, and all ports ask for the token")
	case len(n.HTTPS) > mostPorts:
		err = fleet.Invalid("httpsPorts has at most %d entries", mostPorts)
	case len(n.MaskHost) > longestHost || !httpguts.ValidHostHeader(strings.ReplaceAll(n.MaskHost, portMark, "1")):
		err = fleet.Invalid("maskRequestHost must be a host, as in localhost:%s", portMark)
	}
	return fleet.Network{Allow: n.Allow, Deny: n.Deny, Internet: internet, Private: isFalse(n.Public), MaskHost: n.MaskHost, HTTPS: n.HTTPS}, err
}

func describeNetwork(n fleet.Network) object {
	described := object{"allowPublicTraffic": !n.Private}
	for key, list := range map[string][]string{"allowOut": n.Allow, "denyOut": n.Deny} {
		if len(list) > 0 {
			described[key] = list
		}
	}
	if n.MaskHost != "" {
		described["maskRequestHost"] = n.MaskHost
	}
	if len(n.HTTPS) > 0 {
		described["httpsPorts"] = n.HTTPS
	}
	return described
}

func setNetwork(c call, box *fleet.Box) error {
	var asked struct {
		network
		Internet *bool `json:"allow_internet_access"`
	}
	err := c.decode(&asked)
	_, unfit := asked.rules(nil)
	if err := cmp.Or(err, unfit); err != nil {
		return err
	}
	return web.Done(c.w, box.SetEgress(asked.Allow, asked.Deny, asked.Internet))
}
