// Paddock runs an agent or a build in a sandbox, and lets its changes out after review.
package main

import (
	"os"

	"github.com/paddock-sandbox/paddock/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
