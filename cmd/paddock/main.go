// Paddock runs an agent or a build in a sandbox, and lets its changes out after review.
//
// The settings below spare each start some system calls of the Go runtime.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
//go:debug decoratemappings=0
package main

import (
	"os"

	"github.com/paddock-sandbox/paddock/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
