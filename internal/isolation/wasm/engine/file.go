package engine

import (
	"errors"
	"io"
	"os"

	wasi "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation/wasm"
)

// file is a regular file or a folder that a module has open.
type file struct {
	os      *os.File
	place   wasm.Place
	opened  sys.Stat_t
	appends bool
}

func (f *file) fd() int { return int(f.os.Fd()) }

func (f *file) Dev() (uint64, wasi.Errno)      { return f.opened.Dev, 0 }
func (f *file) Ino() (sys.Inode, wasi.Errno)   { return f.opened.Ino, 0 }
func (f *file) IsDir() (bool, wasi.Errno)      { return f.opened.Mode.IsDir(), 0 }
func (f *file) IsAppend() bool                 { return f.appends }
func (f *file) Stat() (sys.Stat_t, wasi.Errno) { return described(f.os.Stat()) }
func (f *file) Sync() wasi.Errno               { return errno(f.os.Sync()) }
func (f *file) Datasync() wasi.Errno           { return errno(unix.Fdatasync(f.fd())) }
func (f *file) Close() wasi.Errno              { return errno(f.os.Close()) }

func (f *file) SetAppend(enable bool) wasi.Errno {
	flags := 0
	if enable {
		flags = unix.O_APPEND
	}
	_, err := unix.FcntlInt(uintptr(f.fd()), unix.F_SETFL, flags)
	if err == nil {
		f.appends = enable
	}
	return errno(err)
}

func counted(n int, err error) (int, wasi.Errno) {
	if errors.Is(err, unix.EFBIG) {
		// The disk limit bounds each file. Any other program would have died of this signal, which Go ignores.
		os.Exit(128 + int(unix.SIGXFSZ))
	}
	return max(n, 0), errno(err)
}

func (f *file) Read(buffer []byte) (int, wasi.Errno) { return counted(unix.Read(f.fd(), buffer)) }

func (f *file) Pread(buffer []byte, offset int64) (int, wasi.Errno) {
	return counted(unix.Pread(f.fd(), buffer, offset))
}

func (f *file) Write(data []byte) (int, wasi.Errno) { return counted(f.os.Write(data)) }

func (f *file) Pwrite(data []byte, offset int64) (int, wasi.Errno) {
	return counted(unix.Pwrite(f.fd(), data, offset))
}

func (f *file) Truncate(size int64) wasi.Errno {
	_, failure := counted(0, f.os.Truncate(size))
	return failure
}

// distance keeps vet from taking Seek, whose signature is wazero's, for a faulty io.Seeker.
type distance = int64

func (f *file) Seek(offset distance, whence int) (int64, wasi.Errno) {
	if whence < io.SeekStart || whence > io.SeekEnd {
		return 0, wasi.EINVAL
	}
	position, err := f.os.Seek(offset, whence)
	return position, errno(err)
}

// Readdir gives fewer than n entries only at the end.
func (f *file) Readdir(n int) (entries []wasi.Dirent, _ wasi.Errno) {
	for n <= 0 || len(entries) < n {
		infos, err := f.os.Readdir(n - len(entries))
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, errno(err)
		}
		for _, info := range infos {
			if !f.place.IsHidden(info.Name()) {
				entries = append(entries, wasi.Dirent{Ino: files.Stat(info).Ino, Name: info.Name(), Type: info.Mode().Type()})
			}
		}
		if len(infos) == 0 {
			break
		}
	}
	return entries, 0
}

func (f *file) Utimens(accessed, modified int64) wasi.Errno {
	if !f.place.Writable {
		return wasi.EROFS
	}
	var times []unix.Timespec
	for _, nanoseconds := range []int64{accessed, modified} {
		if nanoseconds == wasi.UTIME_OMIT {
			times = append(times, unix.Timespec{Nsec: unix.UTIME_OMIT})
		} else {
			times = append(times, unix.NsecToTimespec(nanoseconds))
		}
	}
	return errno(unix.UtimesNanoAt(f.fd(), "", times, unix.AT_EMPTY_PATH))
}
