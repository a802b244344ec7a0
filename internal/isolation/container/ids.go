package container

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

const (
	// Started by root, a guest gets a block of ids that neither useradd nor systemd hands out.
	blockStart = 0x70000000
	blockSize  = 1 << 16
	guestID    = 1000
	nobody     = 65534
)

// ids is how a guest's users relate to the host's.
type ids struct {
	isolation.Identity
	// privileged means that we are root and the guest is somebody else.
	privileged bool
	// block means that the guest has a whole block of ids, not just its own.
	block bool
	// subordinate, if set, gives an ordinary user's guest a block. Inside must be root.
	subordinate *subordinate
}

func (i ids) many() bool { return i.block || i.subordinate != nil }

// describe tells what the other users of a guest's root are.
func (i ids) describe() string {
	switch {
	case i.block:
		return fmt.Sprintf("its users are the host's ids from %d", blockStart)
	case i.subordinate != nil:
		return fmt.Sprintf("its other users are the subordinate ids from %d", i.subordinate.first.UID)
	}
	return "it has one id, so chown and changes of user are feigned"
}

// inside gives what a guest whose commands are root calls the owner of something that it wrote.
func (i ids) inside(host int) int {
	switch id := host - blockStart; {
	case !i.block || id == guestID:
		return 0
	case id == 0:
		return guestID
	default:
		return id
	}
}

func chooseIDs() ids {
	inside := files.Owner{UID: guestID, GID: guestID}
	self := files.Self()
	if self.UID != 0 {
		return ids{Identity: isolation.Identity{Inside: self, Outside: self}}
	}
	table, _ := files.ReadKernel("/proc/self/uid_map")
	has := func(id int) bool {
		for line := range strings.Lines(string(table)) {
			var first, outer, count int
			if _, err := fmt.Sscan(line, &first, &outer, &count); err == nil && first <= id && id < first+count {
				return true
			}
		}
		return false
	}
	as := func(id int) isolation.Identity {
		return isolation.Identity{Inside: inside, Outside: files.Owner{UID: id, GID: id}}
	}
	switch {
	case has(blockStart) && has(blockStart+blockSize-1):
		return ids{Identity: as(blockStart + guestID), privileged: true, block: true}
	case has(nobody):
		return ids{Identity: as(nobody), privileged: true}
	}
	// Root of a namespace with one id: to the host, an ordinary user.
	return ids{Identity: isolation.Identity{Inside: inside, Outside: self}}
}

// check refuses a guest that would be the host's root under another number. Even with no
// capabilities, that id may write to much of /proc and /sys.
func (i ids) check() error {
	info, err := os.Stat("/proc/sys")
	if err != nil {
		return fmt.Errorf("a sandbox needs /proc: %w", err)
	}
	// The host's root owns that folder; where it has no id, it shows as nobody.
	if root := files.OwnerOf(info).UID; root == i.Outside.UID && root != nobody {
		return errors.New("you are the host's root in a user namespace that has no other user for the sandbox; " +
			"run Paddock outside that namespace, or as an ordinary user")
	}
	return nil
}

// mapTo writes the id maps of a new user namespace, in which owner stands for the guest's host id.
func (i ids) mapTo(pid int, owner files.Owner) error {
	if i.subordinate != nil {
		return i.subordinate.mapTo(pid)
	}
	write := func(name, contents string) error {
		return files.Set(fmt.Sprintf("/proc/%d/%s", pid, name), contents)
	}
	if !i.privileged {
		if err := write("setgroups", "deny"); err != nil {
			return err
		}
	}
	return errors.Join(write("uid_map", i.table(owner.UID, i.Outside.UID)), write("gid_map", i.table(owner.GID, i.Outside.GID)))
}

// table maps own to outside. With a block, the other small ids keep their places in it, so
// that files of several owners or groups can still be copied up.
func (i ids) table(own, outside int) string {
	table := fmt.Sprintf("%d %d 1\n", own, outside)
	if !i.block {
		return table
	}
	span := func(from, to int) {
		if from < to {
			table += fmt.Sprintf("%d %d %d\n", from, blockStart+from, to-from)
		}
	}
	low, high := min(own, guestID), min(max(own, guestID), blockSize)
	span(0, low)
	span(low+1, high)
	span(high+1, blockSize)
	if own != guestID && own < blockSize {
		table += fmt.Sprintf("%d %d 1\n", guestID, blockStart+own)
	}
	return table
}

// openSources detaches a copy of each source for a guest that could not reach it by path. A
// source of the user's is id-mapped, so that the guest owns it without being its owner.
func (i ids) openSources(sources []source) (trees []*os.File, err error) {
	maps := map[files.Owner]*os.File{}
	defer func() {
		for _, namespace := range maps {
			_ = namespace.Close()
		}
		if err != nil {
			channel.CloseAll(trees)
		}
	}()
	for _, s := range sources {
		tree, err := cloneTree(unix.AT_FDCWD, s.Path)
		if err != nil {
			return trees, err
		}
		trees = append(trees, os.NewFile(uintptr(tree), s.Path))
		// Private, or a mount that the host makes later would appear in the guest.
		if err := setAttributes(tree, "", unix.MountAttr{Propagation: unix.MS_PRIVATE}); err != nil {
			return trees, err
		}
		if s.owner == nil {
			continue
		}
		if err := i.mapTree(tree, *s.owner, maps); err != nil && s.needsMap != nil {
			return trees, s.needsMap(fmt.Errorf("the file system of %s cannot be id-mapped, which a sandbox started by root needs (%w)", s.Path, err))
		}
	}
	return trees, nil
}

func (i ids) mapTree(tree int, owner files.Owner, maps map[files.Owner]*os.File) error {
	if _, ok := maps[owner]; !ok {
		namespace, err := i.newIDMap(owner)
		if err != nil {
			return err
		}
		maps[owner] = namespace
	}
	return setAttributes(tree, "", unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(maps[owner].Fd())})
}

// newIDMap gives a user namespace that serves only as a map. Making one takes a process.
func (i ids) newIDMap(owner files.Owner) (*os.File, error) {
	// The child opens it: for us that could take CAP_SYS_PTRACE, which root in a container lacks.
	plan := spawn.New()
	next := plan.Files()
	plan.Wait(0)
	plan.Call("open the id map", unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/ns/user", unix.O_RDONLY)
	plan.SendBack(next)
	child, err := plan.Start(unix.CLONE_NEWUSER)
	if err != nil {
		return nil, err
	}
	defer spawn.Reap(child.PID)
	if err := i.mapTo(child.PID, owner); err != nil {
		child.Cancel()
		return nil, err
	}
	var namespace *os.File
	err = child.Run(func(file *os.File) { namespace = file })
	return namespace, err
}
