// Exec32 runs its arguments. A test builds it for 32 bits.
package main

import (
	"os"
	"syscall"
)

func main() { panic(syscall.Exec(os.Args[1], os.Args[1:], nil)) }
