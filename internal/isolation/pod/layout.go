package pod

import (
	"errors"
	"net"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// The containers share one volume. The workload has it read-only at isolation.OwnFolder, and the others at Shared.
const (
	Shared = "/shared"
	// Program and InitArgument start the workload's first process.
	Program      = isolation.OwnFolder + "/paddock"
	InitArgument = "be-the-pods-first-process"
)

// socket is abstract, since on gVisor one in a volume does not reach another container. Only this Pod can name it.
var socket = &net.UnixAddr{Net: "unix", Name: "@paddock-channel"}

// Writable lists the workload's own volumes. Its home is a folder in the first, so that it can own that.
func Writable() []string { return []string{filepath.Dir(hostview.BareHome), "/tmp"} }

// Given lists the workload's files that the supervisor writes. Each is mounted from SourceOf in the shared volume.
func Given() []string {
	return []string{"/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", hostview.ProfileFile, "/etc/paddock/ca-bundle.pem", "/etc/paddock/ca-extra.pem"}
}

// SourceOf gives a path within the shared volume.
func SourceOf(path string) string {
	if rest, ok := files.Below(isolation.OwnFolder, path); ok {
		return rest
	}
	return "given/" + filepath.Base(path)
}

// Furnish fills the shared volume, before the workload's container is made.
func Furnish(program string) error {
	from, err := files.Open(program)
	if err != nil {
		return err
	}
	defer from.Close()
	place := func(path string) string { return filepath.Join(Shared, SourceOf(path)) }
	errs := []error{
		files.Copy(place(Program), from, 0o755), os.Chmod(place(Program), 0o755),
		os.Mkdir(filepath.Dir(place(hostview.Sudo)), 0o755), os.Symlink(Program, place(hostview.Sudo)), os.Mkdir(filepath.Dir(place(Given()[0])), 0o755),
	}
	for _, path := range Given() {
		// For the supervisor, which is another user. The workload's mounts are read-only.
		errs = append(errs, files.Write(place(path), "", 0o666), os.Chmod(place(path), 0o666))
	}
	return errors.Join(errs...)
}
