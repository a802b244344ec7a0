package container

import (
	"bytes"
	"fmt"
	"os/exec"
	"os/user"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// subordinate is a block of further ids that the administrator has given an ordinary user.
type subordinate struct {
	first files.Owner
	// tools is the folder of newuidmap and newgidmap, which may map them.
	tools string
}

// findSubordinate gives nil if there is no whole block, or no way to use it.
func findSubordinate() *subordinate {
	names := []string{strconv.Itoa(files.Self().UID)}
	if self, err := user.LookupId(names[0]); err == nil {
		names = append(names, self.Username)
	}
	first := files.Owner{UID: firstOfBlock("/etc/subuid", names), GID: firstOfBlock("/etc/subgid", names)}
	// Not by PATH, in which a project may have a say.
	for _, tools := range []string{"/usr/bin", "/bin", "/run/wrappers/bin"} {
		if first.UID != 0 && first.GID != 0 && files.Exists(tools+"/newuidmap") && files.Exists(tools+"/newgidmap") {
			return &subordinate{first, tools}
		}
	}
	return nil
}

func firstOfBlock(table string, names []string) int {
	const largest = 64 << 20
	data, _ := files.Read(table, largest)
	for line := range strings.Lines(string(data)) {
		for _, name := range names {
			var first, count int
			if rest, isOurs := strings.CutPrefix(line, name+":"); isOurs {
				if _, err := fmt.Sscanf(rest, "%d:%d", &first, &count); err == nil && count >= blockSize-1 {
					return first
				}
			}
		}
	}
	return 0
}

// mapTo makes the user a new namespace's root, and the block its other users.
func (s *subordinate) mapTo(pid int) error {
	run := func(tool string, own, first int) error {
		command := exec.Command(s.tools+"/"+tool, strings.Fields(fmt.Sprint(pid, 0, own, 1, 1, first, blockSize-1))...)
		command.Env = []string{}
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", tool, err, bytes.TrimSpace(output))
		}
		return nil
	}
	self := files.Self()
	if err := run("newuidmap", self.UID, s.first.UID); err != nil {
		return err
	}
	return run("newgidmap", self.GID, s.first.GID)
}
