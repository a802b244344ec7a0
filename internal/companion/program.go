package companion

import "os"

// lean is set in a companion that supervises sandboxes.
var lean string

// StandInFor has this companion give its guests the paddock at a path, and not itself. It must come before any sandbox.
func StandInFor(paddock string) { lean = paddock }

// Program gives the path of paddock, which is process 1 of every guest.
func Program() (string, error) {
	if lean != "" {
		return lean, nil
	}
	return os.Executable()
}

// RunningProgram is Program for opening: in paddock it names the file that runs, even if its path has another by now.
func RunningProgram() string {
	if lean != "" {
		return lean
	}
	return "/proc/self/exe"
}
