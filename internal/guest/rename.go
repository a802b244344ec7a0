package guest

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// An unprivileged overlay refuses to rename a folder that comes from a lower layer. So each
// rename first stops here, such a folder is lifted into the upper layer, and then the call
// goes on as the command made it. Nothing is allowed here, so it does not matter that the
// command can change the arguments after we have read them.

// liftFolders reports whether one has a mount below it, such as the project. The overlay's own
// answer would then have mv copy the folder, and delete all that is in that mount.
func (n *notification) liftFolders(call string, user *files.Owner) (busy bool) {
	return slices.ContainsFunc(n.movedPaths(call), func(o operand) bool { return liftIfFolder(o, user) })
}

// operand is a path of a rename, with the link in /proc to the folder that it starts from.
type operand struct{ start, path string }

func (n *notification) movedPaths(name string) []operand {
	if name == "rename" {
		return []operand{n.operand(unix.AT_FDCWD, n.args[0])}
	}
	operands := []operand{n.operand(int32(n.args[0]), n.args[1])}
	if name == "renameat2" && n.args[4]&unix.RENAME_EXCHANGE != 0 {
		operands = append(operands, n.operand(int32(n.args[2]), n.args[3]))
	}
	return operands
}

func (n *notification) operand(folder int32, address uint64) operand {
	name, _ := n.readString(address, unix.PathMax)
	if folder == unix.AT_FDCWD {
		return operand{fmt.Sprintf("/proc/%d/cwd", n.pid), name}
	}
	return operand{fmt.Sprintf("/proc/%d/fd/%d", n.pid, folder), name}
}

func liftIfFolder(o operand, user *files.Owner) (busy bool) {
	start, err := unix.Open(o.start, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(start)
	target := strings.TrimRight(o.path, "/")
	var status unix.Stat_t
	if unix.Fstatat(start, target, &status, unix.AT_SYMLINK_NOFOLLOW) != nil || status.Mode&unix.S_IFMT != unix.S_IFDIR {
		return false
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The command chose the path, so act with no more than its rights. The thread is
		// never unlocked, and so ends with this goroutine.
		runtime.LockOSThread()
		if user != nil {
			_, _ = unix.Setfsgid(user.GID), unix.Setfsuid(user.UID)
		}
		if unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]) != nil {
			return
		}
		folder, name := path.Split(target)
		parent, err := unix.Openat2(start, folder+".", &unix.OpenHow{
			Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS,
		})
		if err == nil {
			defer unix.Close(parent)
			busy = makeMovable(parent, name)
		}
	}()
	<-done
	return busy
}
