package cli

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// hintIn is hintFor for a sandbox's own command.
func hintIn(box *sandbox.Sandbox, failure error) string {
	hint := hintFor(failure, string(box.Command[0]))
	if name := box.ImageName(); name != "" && hint != "" {
		return fmt.Sprintf("; it has the programs of the image %s, and not the host's", name)
	}
	return hint
}

// hintFor helps with a program that the host has and the sandbox does not.
func hintFor(failure error, program string) string {
	var refused *channel.Failure
	if !errors.As(failure, &refused) || refused.Status != channel.StatusNotFound {
		return ""
	}
	path, err := exec.LookPath(program)
	if errors.Is(err, exec.ErrNotFound) && !sandbox.IsInside() {
		return "; it is not on the host's PATH either"
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil || !filepath.IsAbs(path) {
		return ""
	}
	return fmt.Sprintf("; on the host it is %s; --read shows a folder, and --agent an agent's installation", path)
}
