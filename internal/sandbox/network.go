package sandbox

import (
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/gateway"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/secret"
	"github.com/paddock-sandbox/paddock/internal/trust"
)

// openGateway comes before the guest, so that a missing secret or a port in use stops the run early.
func (s *Sandbox) openGateway() (err error) {
	network := s.options.Policy.Network
	config := gateway.Config{Policy: network, Sandbox: s.ID, Ask: s.askForNetwork, Crowded: s.options.Bare != nil}
	if config.Secrets, err = secret.Load(network.Secrets, policy.Places{Home: s.manager.Host.Home, Base: s.Project}); err != nil {
		return err
	}
	if err := checkNotPassed(config.Secrets, s.options.Policy.Env, s.options.Command); err != nil {
		return err
	}
	if !network.Sealed() {
		if config.Trust, err = trust.FindHost(network.CA); err != nil {
			return err
		}
	}
	if network.OpensTLS() {
		config.Authority = sync.OnceValues(func() (*trust.Authority, error) { return trust.NewAuthority(s.ID) })
	}
	s.stores = &trust.Stores{Host: config.Trust, Authority: config.Authority}
	if s.gateway, err = gateway.New(config); err == nil {
		s.gateway.Policy.Egress = &s.egress
	}
	return err
}

// conceal takes the secrets out of what is carried over from the user's settings, such as a mirror's URL.
func (s *Sandbox) conceal(view *hostview.View) {
	for _, secret := range s.gateway.Secrets {
		if len(secret.Value) < policy.ShortestTelling {
			continue
		}
		for _, generated := range []map[string]string{view.Files, view.HomeFiles} {
			for path, contents := range generated {
				generated[path] = strings.ReplaceAll(contents, secret.Value, secret.Placeholder)
			}
		}
	}
}

// checkNotPassed refuses a secret that would enter the sandbox in an argument, or in a variable of another name.
func checkNotPassed(secrets []secret.Secret, env []policy.Variable, args []string) error {
	// A shorter key, such as a test's, may well be a word of the command.
	const shortestInCommand = 16
	for _, s := range secrets {
		if len(s.Value) >= shortestInCommand && strings.Contains(strings.Join(args, "\x00"), s.Value) {
			return s.Host.Origin.Errorf("the value of the secret %s is in the command, which the sandbox would see; have a shell inside fill it in: sh -c '... $%[1]s'", s.Variable)
		}
		for _, variable := range env {
			value := variable.Value
			if variable.Passed {
				value = os.Getenv(variable.Name)
			}
			if len(s.Value) >= policy.ShortestTelling && strings.Contains(value, s.Value) {
				return s.Host.Origin.Errorf("the value of the secret %s is also in %s, which the sandbox would get; make that a secret too, or drop it", s.Variable, variable.Name)
			}
		}
	}
	return nil
}

// withKeysHidden hides the files that hold the gateway's secrets, in case they lie in something that is shown.
func withKeysHidden(p policy.Policy) policy.Policy {
	p.Hide = slices.Concat(p.Hide, p.Network.KeyFiles())
	return p
}

// networkEnv gives the guest's variables for certificates and secrets.
func (s *Sandbox) networkEnv() []string {
	// What the policy sets for itself stays.
	env := slices.DeleteFunc(s.stores.Env(), func(entry string) bool {
		return slices.ContainsFunc(s.options.Policy.Env, func(v policy.Variable) bool { return strings.HasPrefix(entry, v.Name+"=") })
	})
	for _, secret := range s.gateway.Secrets {
		env = append(env, secret.Variable+"="+secret.Placeholder)
	}
	return env
}

// Published gives the ports that the host's loopback answers for.
func (s *Sandbox) Published() []policy.Publication { return s.gateway.Published }
