package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// becomeCompanion has a companion take this process's place. It returns only if that fails.
func becomeCompanion(program, subcommand string, request any, env []string) error {
	encoded, err := json.Marshal(request)
	if err != nil {
		return err
	}
	command, err := companion.CommandOf(program, subcommand, string(encoded))
	if err != nil {
		return fmt.Errorf("%w; %s", err, companion.Fix)
	}
	return fmt.Errorf("cannot run %s: %w; %s", command.Path, syscall.Exec(command.Path, command.Args, env), companion.Fix)
}

func (s invocation) typedFlags(run *runFlags) (flags []tenant.Flag) {
	for _, typed := range run.settings {
		flags = append(flags, tenant.Flag{Key: typed.key, Name: typed.flag, Value: typed.value, Folder: s.Folder})
	}
	return flags
}

// becomeServer is becomeCompanion for the one that listens.
func (s invocation) becomeServer(subcommand string, request any, run *runFlags) error {
	flags, err := json.Marshal(s.typedFlags(run))
	if err != nil {
		return err
	}
	return becomeCompanion(companion.Server, subcommand, request, hostview.SetEnv(os.Environ(), tenant.FlagsVariable+"="+string(flags)))
}

func addTLSFlags(set *pflag.FlagSet, listening *tenant.Listening) {
	set.StringVar(&listening.Certificate, "tls-cert", "", "serve HTTPS with the certificate chain in `FILE`")
	set.StringVar(&listening.CertificateKey, "tls-key", "", "the `FILE` of that certificate's private key")
}
