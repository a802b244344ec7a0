package container

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// stewardName is the argv[0] by which Paddock's program knows that it is a steward.
const stewardName = "paddock-steward"

// steward does for a supervisor what needs the rights to all of a guest's ids. Root has those. An ordinary user
// cannot even list what a subordinate id has written, and so has a process in a user namespace with the same ids.
type steward struct {
	ids ids
	// mutex is held during an errand. socket is nil without a process.
	mutex  sync.Mutex
	socket *channel.Socket
	pid    int
}

// errand has one of Measure, Reclaim and Pack. The stream for Pack comes with it.
type errand struct {
	Measure, Reclaim []string
	Pack             string
	// Since, in nanoseconds, has Pack leave out the files that have not changed after it.
	Since int64
}

type errandResult struct {
	Bytes int64
	Error string
}

func startSteward(i ids) (*steward, error) {
	s := &steward{ids: i}
	if i.subordinate == nil {
		return s, nil
	}
	socket, theirs, err := channel.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	plan := spawn.New()
	plan.Files(int(theirs.Fd()), int(theirs.Fd()), int(theirs.Fd()))
	plan.ResetSignals()
	plan.Wait(0)
	// Ctrl-C is for the supervisor, whose end closes the socket.
	plan.Call("leave the terminal", unix.SYS_SETSID)
	plan.Exec(companion.RunningProgram(), []string{stewardName}, nil)
	child, err := plan.Start(unix.CLONE_NEWUSER)
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	s.socket, s.pid = socket, child.PID
	if err = i.subordinate.mapTo(child.PID); err != nil {
		child.Cancel()
	} else {
		err = child.Run(nil)
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *steward) stop() {
	if s != nil && s.socket != nil {
		_ = s.socket.Close()
		spawn.Reap(s.pid)
	}
}

func isSteward() bool { return len(os.Args) == 1 && os.Args[0] == stewardName }

func serveAsSteward() error {
	socket, err := channel.FromFile(os.Stdin)
	for err == nil {
		var e errand
		var streams []*os.File
		if streams, err = socket.ReceiveFiles(&e); err == nil {
			var result errandResult
			var failure error
			if result.Bytes, failure = e.carryOut(append(streams, nil)[0], files.Owner{}, func(id int) int { return id }); failure != nil {
				result.Error = failure.Error()
			}
			channel.CloseAll(streams)
			err = socket.Send(result)
		}
	}
	return err
}

// do closes the stream.
func (s *steward) do(e errand, stream ...io.ReadWriteCloser) (int64, error) {
	if s.socket == nil {
		defer channel.CloseAll(stream)
		return e.carryOut(append(stream, nil)[0], s.ids.Outside, s.ids.inside)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var result errandResult
	err := s.socket.Send(e, stream...)
	if err == nil {
		err = channel.Take(s.socket, &result)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("the process with the subordinate ids has ended: %w", err)
	case result.Error != "":
		return result.Bytes, errors.New(result.Error)
	}
	return result.Bytes, nil
}

// carryOut is told who the guest's root is to this process, and what the guest calls each id.
func (e errand) carryOut(to io.Writer, root files.Owner, inside func(id int) int) (bytes int64, err error) {
	if e.Pack != "" {
		packer := archive.NewPacker(to)
		packer.Layer, packer.Amend = true, func(header *tar.Header) { header.Uid, header.Gid = inside(header.Uid), inside(header.Gid) }
		packer.Unlock, packer.Choose = true, func(_ string, info fs.FileInfo) archive.Choice {
			if info.Mode().IsRegular() && files.Stat(info).Ctim.Nano() <= e.Since {
				return archive.Leave
			}
			return archive.Take
		}
		return 0, cmp.Or(packer.AddTree(e.Pack), packer.Close())
	}
	for _, folder := range e.Reclaim {
		err = errors.Join(err, reclaim(folder, root))
	}
	bytes, measureErr := files.Usage(e.Measure...)
	return bytes, errors.Join(err, measureErr)
}

// reclaim gives a tree of any depth to an owner. It follows no link, even if another sandbox is writing there.
func reclaim(top string, owner files.Owner) error {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	// Only the innermost folder is open.
	type level struct {
		inode uint64
		names []string
	}
	folder, err := unix.Open(top, flags, 0)
	if files.Missing(err) {
		return nil
	}
	defer func() { unix.Close(folder) }()
	move := func(name string) (status unix.Stat_t, err error) {
		next, err := unix.Openat(folder, name, flags, 0)
		if err == nil {
			unix.Close(folder)
			folder, err = next, unix.Fstat(next, &status)
		}
		return status, err
	}
	for way := []level{{names: []string{"."}}}; err == nil; {
		here := &way[len(way)-1]
		if len(here.names) == 0 {
			if way = way[:len(way)-1]; len(way) == 1 {
				return nil
			}
			var status unix.Stat_t
			if status, err = move(".."); err == nil && status.Ino != way[len(way)-1].inode {
				err = errors.New("a folder in it was moved meanwhile")
			}
			continue
		}
		name := here.names[0]
		here.names = here.names[1:]
		var status unix.Stat_t
		if err = unix.Fstatat(folder, name, &status, unix.AT_SYMLINK_NOFOLLOW); err == nil && owner != (files.Owner{UID: int(status.Uid), GID: int(status.Gid)}) {
			err = unix.Fchownat(folder, name, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
		}
		if err == nil && status.Mode&unix.S_IFMT == unix.S_IFDIR {
			if status, err = move(name); err == nil {
				way = append(way, level{inode: status.Ino})
				way[len(way)-1].names, err = files.Names(folder)
			}
		}
		if name != "." && (files.Missing(err) || errors.Is(err, unix.ELOOP)) {
			err = nil
		}
	}
	return fmt.Errorf("cannot take %s back from the sandbox's users: %w", top, err)
}
