// Package command reads a program's arguments as the program would, so that a rule such as
// "git push" catches each way of spelling it. It is pure.
package command

// Exec is a program as the kernel has loaded it.
type Exec struct {
	// Program is the file, with links resolved. For a script that is its interpreter, and then Args
	// start with the interpreter and the script. Under a debugger it is the script itself.
	Program string
	Args    []string
	Dir     string
	// Read gives the start of a file as the program would see it, or for Stdin of its input. It may be nil.
	Read func(path string) Contents
}

// Stdin is the path by which Read is asked for standard input.
const Stdin = "-"

// MostRead is the most that Read gives.
const MostRead = 1 << 20

// Contents is what could be read. A missing file and a terminal are empty, and not Cut.
type Contents struct {
	Text string
	// Cut says that there is more: the file is larger, or the pipe is still open.
	Cut bool
}
