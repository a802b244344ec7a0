package cli

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/channel"
)

// hintFor helps with a program that the host has and the sandbox does not.
func hintFor(failure error, program string) string {
	var refused *channel.Failure
	if !errors.As(failure, &refused) || refused.Status != channel.StatusNotFound {
		return ""
	}
	path, err := exec.LookPath(program)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil || !filepath.IsAbs(path) {
		return ""
	}
	return fmt.Sprintf("; on the host it is %s, and --read shows a folder", path)
}
