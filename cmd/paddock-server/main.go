// Paddock-server is `paddock serve`, `mcp` and `console`. It is installed beside paddock, and users never type its name.
package main

import (
	"os"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/mcpserver"
	"github.com/paddock-sandbox/paddock/internal/serve"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

func main() {
	err := companion.Dispatch(os.Args[1:], map[string]func([]string) error{
		tenant.ServeCommand:   serve.Command,
		tenant.ConsoleCommand: console.Command,
		tenant.MCPCommand:     mcpserver.Command,
	})
	if err != nil {
		frontend.Say("%v", err)
		os.Exit(1)
	}
}
