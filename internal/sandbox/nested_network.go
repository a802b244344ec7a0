package sandbox

import (
	"sync"

	"github.com/paddock-sandbox/paddock/internal/trust"
)

// nestGateway puts a nested sandbox's gateway under its parent's, whose rules may need TLS opened.
func (s *Sandbox) nestGateway() error {
	if s.gateway.NestIn(s.parent().gateway); s.gateway.Policy.OpensTLS() {
		s.gateway.Authority = sync.OnceValues(func() (*trust.Authority, error) { return trust.NewAuthority(s.ID) })
		s.stores.Authority = s.gateway.Authority
	}
	return nil
}
