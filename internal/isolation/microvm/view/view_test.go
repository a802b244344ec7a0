package view

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hugelgupf/p9/linux"
	"github.com/hugelgupf/p9/p9"
	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, what string, err error, want linux.Errno) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

// newFolder has sub/file, and lies beside outside/file.
func newFolder(t *testing.T) string {
	base := t.TempDir()
	for path, contents := range map[string]string{"shown/sub": "shown", "outside": "secret"} {
		must(t, os.MkdirAll(filepath.Join(base, path), 0o755), os.WriteFile(filepath.Join(base, path, "file"), []byte(contents), 0o644))
	}
	return filepath.Join(base, "shown")
}

// connect also checks that the server ends when the test hangs up.
func connect(t *testing.T, folder string, handles int64) net.Conn {
	client, server := net.Pipe()
	ended := make(chan error)
	go func() { ended <- serve(folder, server, handles) }()
	t.Cleanup(func() { must(t, client.Close(), <-ended) })
	return client
}

func attach(t *testing.T, folder string, handles int64) p9.File {
	client, err := p9.NewClient(connect(t, folder, handles))
	must(t, err)
	top, err := client.Attach("")
	must(t, err)
	return top
}

func walk(t *testing.T, from p9.File, path string) p9.File {
	t.Helper()
	_, file, err := from.Walk(strings.Split(path, "/"))
	must(t, err)
	return file
}

func read(file p9.File) (string, error) {
	if _, _, err := file.Open(p9.ReadOnly); err != nil {
		return "", err
	}
	contents, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
	return string(contents), err
}

func TestFilesAreShownAsTheyAre(t *testing.T) {
	folder, large := newFolder(t), strings.Repeat("0123456789", 100_000)
	must(t, os.WriteFile(folder+"/large", []byte(large), 0o600), os.Link(folder+"/large", folder+"/same"))
	top := attach(t, folder, mostHandles)
	if contents, err := read(walk(t, top, "large")); err != nil || contents != large {
		t.Errorf("read %d bytes: %v", len(contents), err)
	}
	qid, _, attributes, err := walk(t, top, "large").GetAttr(p9.AttrMaskAll)
	if err != nil || attributes.Mode != p9.ModeRegular|0o600 || attributes.Size != uint64(len(large)) || attributes.NLink != 2 {
		t.Errorf("got %v, %v", attributes, err)
	}
	for path, same := range map[string]bool{"same": true, "sub/file": false} {
		if other, _, _, err := walk(t, top, path).GetAttr(p9.AttrMaskAll); err != nil || (other.Path == qid.Path) != same {
			t.Errorf("%s has the number %d, and large has %d: %v", path, other.Path, qid.Path, err)
		}
	}
	_, _, err = top.Walk([]string{"none"})
	refused(t, "a missing file", err, linux.ENOENT)
}

func TestAFolderIsListedWholeInAnySteps(t *testing.T) {
	folder, want := newFolder(t), []string{".", "..", "file"}
	for i := range 700 {
		want = append(want, fmt.Sprint(strings.Repeat("n", i%200), i))
		must(t, os.WriteFile(filepath.Join(folder, "sub", want[len(want)-1]), nil, 0o644))
	}
	slices.Sort(want)
	sub := walk(t, attach(t, folder, mostHandles), "sub")
	_, _, err := sub.Open(p9.ReadOnly)
	must(t, err)
	list := func(after uint64, room uint32) (names []string) {
		for {
			entries, err := sub.Readdir(after, room)
			if must(t, err); len(entries) == 0 {
				return names
			}
			for _, entry := range entries {
				names, after = append(names, entry.Name), entry.Offset
			}
		}
	}
	names := list(0, 300)
	if !slices.Equal(slices.Sorted(slices.Values(names)), want) || !slices.Equal(list(0, 60_000), names) || !slices.Equal(list(500, 4096), names[500:]) {
		t.Errorf("the listings differ from the folder, or from each other; the first has %d of %d names", len(names), len(want))
	}
}

func TestNoLinkIsFollowed(t *testing.T) {
	folder := newFolder(t)
	must(t, os.Symlink("../outside", folder+"/out"), os.Symlink("sub/file", folder+"/in"))
	top := attach(t, folder, mostHandles)
	if target, err := walk(t, top, "out").Readlink(); target != "../outside" {
		t.Errorf("the link leads to %q: %v", target, err)
	}
	for _, names := range [][]string{{"out", "file"}, {"..", "outside"}, {"../outside"}, {"sub", "..", ".."}, {"sub\x00"}, {""}} {
		_, _, err := top.Walk(names)
		refused(t, fmt.Sprintf("walk %q", names), err, linux.EINVAL)
	}
	_, err := read(walk(t, top, "in"))
	refused(t, "open a link", err, linux.EINVAL)

	// Nor one that takes the place of what the client has already walked to.
	sub, first, second := walk(t, top, "sub"), walk(t, top, "sub/file"), walk(t, top, "sub/file")
	must(t, os.Remove(folder+"/sub/file"), os.Symlink("../../outside/file", folder+"/sub/file"))
	_, err = read(first)
	refused(t, "a file that became a link", err, linux.EACCES)
	must(t, os.RemoveAll(folder+"/sub"), os.Symlink("../outside", folder+"/sub"))
	_, err = read(second)
	refused(t, "a file in a folder that became a link", err, linux.ELOOP)
	_, _, err = sub.Walk([]string{"file"})
	refused(t, "a folder that became a link", err, linux.ELOOP)
}

func TestOnlyFilesAndFoldersAreOpened(t *testing.T) {
	folder := newFolder(t)
	must(t, unix.Mkfifo(folder+"/pipe", 0o666), unix.Mknod(folder+"/socket", unix.S_IFSOCK|0o666, 0))
	top := attach(t, folder, mostHandles)
	_, err := read(walk(t, top, "pipe"))
	refused(t, "a pipe", err, linux.EACCES)
	_, err = read(walk(t, top, "socket"))
	refused(t, "a socket", err, linux.EINVAL)
	_, err = read(walk(t, attach(t, "/dev", mostHandles), "null"))
	refused(t, "a device", err, linux.EACCES)
}

func TestNothingIsWritten(t *testing.T) {
	folder := newFolder(t)
	top := attach(t, folder, mostHandles)
	sub, file := walk(t, top, "sub"), walk(t, top, "sub/file")
	errs := map[string]error{
		"truncate": file.SetAttr(p9.SetAttrMask{Size: true}, p9.SetAttr{}), "link": sub.Link(file, "new"),
		"rename": sub.RenameAt("file", sub, "new"), "unlink": sub.UnlinkAt("file", 0),
	}
	_, _, errs["open to write"] = file.Open(p9.WriteOnly)
	_, _, errs["open for both"] = file.Open(p9.ReadWrite)
	_, _, _, errs["create"] = sub.Create("new", p9.WriteOnly, 0o644, 0, 0)
	_, errs["mkdir"] = sub.Mkdir("new", 0o755, 0, 0)
	_, errs["symlink"] = sub.Symlink("file", "new", 0, 0)
	_, errs["mknod"] = sub.Mknod("new", p9.ModeNamedPipe, 0, 0, 0, 0)
	_, _, err := file.Open(p9.ReadOnly | unix.O_TRUNC)
	must(t, err)
	_, errs["write"] = file.WriteAt([]byte("new"), 0)
	for what, err := range errs {
		refused(t, what, err, linux.EROFS)
	}
	entries, _ := os.ReadDir(folder + "/sub")
	if contents, err := read(walk(t, top, "sub/file")); contents != "shown" || len(entries) != 1 {
		t.Errorf("the folder has %v, and the file %q: %v", entries, contents, err)
	}
}

func TestHandlesAreBoundedAndGivenBack(t *testing.T) {
	top := attach(t, newFolder(t), 3)
	for range 5 {
		_, _, err := top.Walk([]string{"sub", "none"})
		refused(t, "a missing file", err, linux.ENOENT)
	}
	file := walk(t, top, "sub/file")
	_, _, err := top.Walk(nil)
	refused(t, "one too many", err, linux.ENFILE)
	must(t, file.Close())
	must(t, walk(t, top, "sub/file").Close())
}

func message(kind byte, tag uint16, body string) []byte {
	header := append(binary.LittleEndian.AppendUint32(nil, uint32(headerSize+len(body))), kind)
	return append(binary.LittleEndian.AppendUint16(header, tag), body...)
}

var greeting = message(tversion, 0xffff, "\x00\x00\x01\x00\x08\x009P2000.L")

func greet(t *testing.T) net.Conn {
	client := connect(t, newFolder(t), mostHandles)
	_, err := client.Write(greeting)
	_, readErr := io.ReadFull(client, make([]byte, len(greeting)))
	must(t, err, readErr)
	return client
}

func TestAClientThatReadsNoRepliesMustWait(t *testing.T) {
	const requests, replySize = 10 * mostPending, headerSize + 4
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		defer client.Close()
		screened, passed := newScreen(server), make(chan struct{}, requests)
		screened.started = true
		go func() {
			for tag := range uint16(requests) {
				_, _ = client.Write(message(tclunk, tag, "none"))
			}
		}()
		go func() {
			for range requests {
				_, _ = io.ReadFull(screened, make([]byte, headerSize+4))
				passed <- struct{}{}
			}
		}()
		for answered := range requests {
			if synctest.Wait(); len(passed) != min(answered+mostPending, requests) {
				t.Errorf("%d requests got through, with %d answered", len(passed), answered)
			}
			go screened.Write(message(rlerror, 0, "none")) //nolint:errcheck // The reply is read below.
			_, err := io.ReadFull(client, make([]byte, replySize))
			must(t, err)
		}
	})
}

func TestABrokenRequestEndsTheConnection(t *testing.T) {
	for name, request := range map[string][]byte{
		"too long":          message(twalk, 1, strings.Repeat("x", longestRequest)),
		"too short":         {1, 0, 0, 0, twalk, 1, 0},
		"a second greeting": greeting,
	} {
		client := greet(t)
		_, _ = client.Write(request)
		if reply, err := io.ReadAll(client); len(reply) != 0 || err != nil {
			t.Errorf("%s: got %q, %v", name, reply, err)
		}
	}
}
