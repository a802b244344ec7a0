package gateway

import (
	"crypto/rand"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/secret"
)

// NestIn has the gateway obey a parent's policy as well as its own, and draw on the parent's
// budgets and bounds. It takes none of the parent's secrets, whose hosts then take no credential at all. It must come before Serve.
func (g *Gateway) NestIn(parent *Gateway) {
	g.Policy = parent.Policy.Around(g.Policy.Network)
	// The parent's last purse is the built-in one, and takes the place of ours.
	own := g.ledger.purses[:len(g.ledger.purses)-1]
	g.ledger = ledger{parent.ledger.mutex, slices.Concat(own, parent.ledger.purses)}
	g.requests, g.upstream, g.turningAway, g.splicing = parent.requests, parent.upstream, parent.turningAway, parent.splicing
	for _, outer := range slices.Concat(parent.Secrets, parent.withheld) {
		g.withheld = append(g.withheld, secret.Secret{Secret: outer.Secret, Placeholder: rand.Text()})
	}
}
