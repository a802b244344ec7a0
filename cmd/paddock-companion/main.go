// Paddock-companion does for paddock what needs heavy libraries. It is installed beside it, and users never type its name.
package main

import (
	"fmt"
	"os"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/command"
	"github.com/paddock-sandbox/paddock/internal/isolation/microvm"
	"github.com/paddock-sandbox/paddock/internal/isolation/microvm/assemble"
	"github.com/paddock-sandbox/paddock/internal/isolation/microvm/attend"
	"github.com/paddock-sandbox/paddock/internal/isolation/wasm"
	"github.com/paddock-sandbox/paddock/internal/isolation/wasm/engine"
	"github.com/paddock-sandbox/paddock/internal/scan"
	"github.com/paddock-sandbox/paddock/internal/scan/secrets"
)

func main() {
	err := companion.Dispatch(os.Args[1:], map[string]func([]string) error{
		scan.SecretsCommand:     findSecrets,
		image.Command:           command.Run,
		wasm.CompileCommand:     engine.Compile,
		wasm.RunCommand:         engine.Run,
		microvm.AssembleCommand: assemble.Command,
		microvm.AttendCommand:   attend.Command,
	})
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", companion.Name, err)
		os.Exit(channel.StatusSetupFailed)
	}
}

func findSecrets([]string) error {
	rules, err := secrets.Load()
	if err != nil {
		return err
	}
	return scan.ServeSecrets(rules, os.Stdin, os.Stdout)
}
