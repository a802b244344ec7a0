package container

import (
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// sendOverrides sends the paths of each, with its contents as a file: as JSON they would take milliseconds.
func sendOverrides(socket *channel.Socket, overrides []isolation.Override) error {
	var paths [][]text.Raw
	var contents []io.ReadWriteCloser
	defer func() { channel.CloseAll(contents) }()
	for _, override := range overrides {
		fd, err := unix.MemfdCreate("override", unix.MFD_CLOEXEC)
		if err != nil {
			return os.NewSyscallError("memfd_create", err)
		}
		file := os.NewFile(uintptr(fd), override.Path)
		contents = append(contents, file)
		if err := override.Write(file); err != nil {
			return err
		}
		paths = append(paths, text.Convert[text.Raw](append([]string{override.Path}, override.Replaces...)))
	}
	return socket.Send(paths, contents...)
}

// receiveOverrides is for after the change of root, when no path leads to the host.
func receiveOverrides(socket *channel.Socket) error {
	var paths [][]text.Raw
	contents, err := socket.ReceiveFiles(&paths)
	defer channel.CloseAll(contents)
	if err != nil {
		return err
	}
	for i, places := range paths {
		own := string(places[0])
		if err := withParents(own, func() error { return copyTo(own, contents[i]) }); err != nil {
			return during("write "+own, err)
		}
		for _, place := range places[1:] {
			// What the sandbox does not show needs no replacing.
			if unix.Access(string(place), unix.F_OK) == nil {
				if err := bindReadOnly(own, string(place)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func copyTo(path string, from *os.File) error {
	to, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	for offset := int64(0); ; {
		if n, err := unix.Sendfile(to, int(from.Fd()), &offset, 1<<30); n <= 0 {
			return err
		}
	}
}
