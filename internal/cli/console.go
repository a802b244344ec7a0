package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/stdio"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

func newConsole() *cobra.Command {
	var request tenant.ConsoleRequest
	command := &cobra.Command{
		Use:   "console",
		Short: "Watch, approve and review in a browser",
		Long: `Watch your sandboxes, answer their requests and review their changes in a browser.

It prints a link with a token, which is good until the command ends.`,
		Example: `  paddock console
  ssh -L 3902:localhost:3902 devbox paddock console`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if !command.Flags().Changed("open") {
				request.Open = stdio.IsTerminal(os.Stdout) && cmp.Or(os.Getenv("BROWSER"), os.Getenv("DISPLAY"), os.Getenv("WAYLAND_DISPLAY")) != ""
			}
			request.Program, err = os.Executable()
			if err := cmp.Or(err, checkDomain(request.Domain)); err != nil {
				return err
			}
			return invocation{}.becomeServer(tenant.ConsoleCommand, request, &runFlags{})
		},
	}
	set := command.Flags()
	set.SortFlags = false
	set.StringVar(&request.Address, "listen", "127.0.0.1:3902", "the `ADDRESS` to listen at; port 0 takes a free one")
	set.BoolVar(&request.Open, "open", false, "start a browser (default: on a terminal of a desktop); --open=false does not")
	set.StringVar(&request.Domain, "domain", "", "the `NAME[:PORT]` by which browsers reach it, if that is no address or localhost")
	addTLSFlags(set, &request.Listening)
	return command
}
