package gateway

import "slices"

// NestIn has the gateway obey a parent's policy as well as its own, and draw on the parent's
// budgets and bounds. It takes none of the parent's secrets. It must come before Serve.
func (g *Gateway) NestIn(parent *Gateway) {
	g.Policy = parent.Policy.Around(g.Policy.Network)
	// The parent's last purse is the built-in one, and takes the place of ours.
	own := g.ledger.purses[:len(g.ledger.purses)-1]
	g.ledger = ledger{parent.ledger.mutex, slices.Concat(own, parent.ledger.purses)}
	g.requests, g.turningAway, g.splicing = parent.requests, parent.turningAway, parent.splicing
}
