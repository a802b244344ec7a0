// Package attend runs Firecracker in a jail, and gives it what QEMU has built in: the channel on standard
// input and output, and a server of the host's files. The guest reaches each over vsock.
package attend

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation/microvm"
	"github.com/paddock-sandbox/paddock/internal/isolation/microvm/view"
)

// Command is the companion's microvm.AttendCommand. It ends with the machine.
func Command(args []string) error {
	if len(args) != 2 && len(args) != 3 {
		return errors.New("it takes Firecracker, its configuration, and perhaps a folder to show")
	}
	// When the supervisor has died, the machine must go on until it has written out its cache.
	signal.Ignore(syscall.SIGPIPE)
	const configuration = microvm.VsockPath + ".json"
	if err := files.Write(configuration, args[1], 0o600); err != nil {
		return err
	}
	if err := answerOnce(microvm.ChannelPort, relayChannel); err != nil {
		return err
	}
	if len(args) == 3 {
		if err := answerOnce(microvm.ViewPort, func(guest io.ReadWriteCloser) error { return view.Serve(args[2], guest) }); err != nil {
			return err
		}
	}
	firecracker := exec.Command(args[0], "--no-api", "--config-file", configuration, "--level", "Error")
	firecracker.Stdout, firecracker.Stderr = os.Stderr, os.Stderr
	return firecracker.Run()
}

// answerOnce serves the first connection to a port. That is process 1's, made before any command runs.
func answerOnce(port int, serve func(io.ReadWriteCloser) error) error {
	listener, err := net.Listen("unix", fmt.Sprintf("%s_%d", microvm.VsockPath, port))
	if err != nil {
		return err
	}
	go func() {
		guest, err := listener.Accept()
		if _ = listener.Close(); err == nil {
			err = serve(guest)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}()
	return nil
}

// relayChannel hangs up on each side when the other has gone.
func relayChannel(guest io.ReadWriteCloser) error {
	go func() {
		_, _ = io.Copy(guest, os.Stdin)
		_ = guest.Close()
	}()
	_, _ = io.Copy(os.Stdout, guest)
	_ = guest.Close()
	return os.Stdout.Close()
}
