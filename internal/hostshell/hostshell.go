// Package hostshell runs the commands that a user's own policy names, on the host.
package hostshell

import (
	"context"
	"io"
	"os/exec"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Command prepares a script to run away from the project, whose files a sandbox may have written.
func Command(ctx context.Context, script, home, project string) *exec.Cmd {
	command := exec.CommandContext(ctx, "/bin/sh", "-c", script)
	command.Dir, command.WaitDelay = home, time.Second
	command.Env = append(command.Environ(), "PATH="+files.PathOutside(project))
	return command
}

// Output collects what a command prints, and fails once that is more than Most bytes.
type Output struct {
	Most int
	Data []byte
}

func (o *Output) Write(data []byte) (int, error) {
	if o.Data = append(o.Data, data...); len(o.Data) > o.Most {
		return 0, io.ErrShortWrite
	}
	return len(data), nil
}
