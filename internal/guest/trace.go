package guest

import (
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// fileArgument is where a call has a path, and the descriptor of the folder that it starts from, if any.
type fileArgument struct {
	access       string
	folder, path int
}

func fileArguments(call string, args [6]uint64) []fileArgument {
	const here = -1
	opening := func(flags uint64) string {
		if flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0 {
			return "write"
		}
		return "read"
	}
	switch call {
	case "open":
		return []fileArgument{{opening(args[1]), here, 0}}
	case "openat", "openat2":
		return []fileArgument{{opening(args[2]), 0, 1}}
	case "creat", "truncate", "truncate64":
		return []fileArgument{{"write", here, 0}}
	case "mkdir", "mknod":
		return []fileArgument{{"create", here, 0}}
	case "mkdirat", "mknodat":
		return []fileArgument{{"create", 0, 1}}
	case "symlink":
		return []fileArgument{{"create", here, 1}}
	case "symlinkat":
		return []fileArgument{{"create", 1, 2}}
	case "link":
		return []fileArgument{{"read", here, 0}, {"create", here, 1}}
	case "linkat":
		return []fileArgument{{"read", 0, 1}, {"create", 2, 3}}
	case "unlink", "rmdir":
		return []fileArgument{{"delete", here, 0}}
	case "unlinkat":
		return []fileArgument{{"delete", 0, 1}}
	case "rename":
		return []fileArgument{{"move from", here, 0}, {"move to", here, 1}}
	case "renameat", "renameat2":
		return []fileArgument{{"move from", 0, 1}, {"move to", 2, 3}}
	case "chmod", "chown", "chown32", "lchown", "lchown32", "utime", "utimes", "setxattr", "lsetxattr":
		return []fileArgument{{"modify", here, 0}}
	case "fchmodat", "fchmodat2", "fchownat", "utimensat", "utimensat_time64":
		return []fileArgument{{"modify", 0, 1}}
	}
	return nil
}

// trace tells of a call before it is made, and so not of how it went.
func (g *Guest) trace(call *notification, name string) {
	thread, args := int(call.pid), call.args
	if name == "openat2" {
		// Its flags are the start of a structure, and little-endian on all our machines.
		var flags [2]byte
		call.read(args[2], flags[:])
		args[2] = uint64(flags[0]) | uint64(flags[1])<<8
	}
	tell := func(traced channel.Traced) {
		g.rulings.tell(channel.Exec{Task: channel.Task{PID: processOf(thread)}, Traced: &traced})
	}
	arguments := fileArguments(name, args)
	if arguments == nil {
		tell(channel.Traced{Call: name})
	}
	for _, argument := range arguments {
		named, _ := call.readString(args[argument.path], unix.PathMax)
		if start := "cwd"; !path.IsAbs(named) {
			if argument.folder >= 0 && int32(args[argument.folder]) != unix.AT_FDCWD {
				start = "fd/" + strconv.Itoa(int(int32(args[argument.folder])))
			}
			named = path.Join(string(readLink(thread, start)), named)
		}
		tell(channel.Traced{Call: name, Access: argument.access, Path: text.Raw(named)})
	}
}
