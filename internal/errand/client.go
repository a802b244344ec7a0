package errand

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// ErrUnfinished is in the error of an errand that died, as at a limit, and ErrIsFolder in that of Open for a folder.
var (
	ErrUnfinished       = errors.New("the sandbox could not")
	ErrIsFolder   error = syscall.EISDIR
)

// Runner is a live sandbox.
type Runner interface {
	Start(channel.Command) (*channel.Process, error)
	Wait(*channel.Process) (channel.Exited, error)
}

// Client sends errands to a sandbox. An error is an *Error, unless the errand did not run to its end.
type Client struct {
	Runner
	// Dir is where relative paths start.
	Dir string
}

// Bounds on what a guest can make the host hold.
const (
	longestReply = 16 << 20
	mostReplied  = 64 << 20
	longestPath  = 4095
)

// Stream is an errand under way. Reading gives the bytes after its reply, and ends with an error if the errand failed.
type Stream struct {
	ctx context.Context
	out *bufio.Reader
	// ended waits for the errand, and tells why it failed.
	ended func() error
	stop  func()
}

func (c Client) open(ctx context.Context, verb, path string, o Options, input io.Reader) (*Stream, error) {
	if len(path) > longestPath || len(o.To) > longestPath || strings.Contains(path+o.To, "\x00") {
		return nil, &Error{fmt.Sprintf("a path has at most %d bytes, and no null byte", longestPath), syscall.EINVAL}
	}
	args := []string{isolation.OwnFolder + "/paddock", Word, verb, path}
	if !reflect.ValueOf(o).IsZero() {
		options, _ := json.Marshal(o)
		args = append(args, string(options))
	}
	command := channel.Command{Args: text.Convert[text.Raw](args), Dir: text.Raw(c.Dir), Stdio: [3]channel.Wire{channel.ToPipe, channel.ToPipe, channel.ToPipe}}
	process, err := c.Start(command)
	if errors.As(err, new(*channel.Failure)) {
		return nil, fmt.Errorf("%w %s %s: %w", ErrUnfinished, verb, path, err)
	} else if err != nil {
		return nil, err
	}
	stdin, stdout, stderr := process.Streams[0], process.Streams[1], process.Streams[2]
	// A write that has all its input gets a moment to finish, since it would leave half a file.
	const finishing = 5 * time.Second
	var grace atomic.Int64
	callers := ctx
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(callers))
	unlink := context.AfterFunc(callers, func() { time.AfterFunc(time.Duration(grace.Load()), func() { cancel(context.Cause(callers)) }) })
	context.AfterFunc(ctx, func() {
		unlink()
		process.Control(channel.Control{Kill: true})
		channel.CloseAll(process.Streams[1:])
	})
	exit := make(chan error, 1)
	go func() {
		const longestComplaint = 1000
		said, _ := io.ReadAll(io.LimitReader(stderr, longestComplaint))
		_ = stderr.Close()
		exited, err := c.Wait(process)
		// Only now, if the input has failed: its end would pass for that of a whole file.
		_ = stdin.Close()
		if err == nil && exited.Status != 0 {
			err = fmt.Errorf("%w %s %s: %s", ErrUnfinished, verb, path, cmp.Or(strings.TrimSpace(string(said)), fmt.Sprint("status ", exited.Status)))
		}
		exit <- err
	}()
	s := &Stream{ctx: ctx, out: bufio.NewReaderSize(stdout, 1<<16), ended: sync.OnceValue(func() error { return <-exit }), stop: func() { cancel(nil) }}
	if input != nil {
		// If it is the errand that has stopped reading, its reply says why.
		source := &noting{Reader: input}
		if _, _ = io.Copy(stdin, source); source.err != nil {
			cancel(source.err)
			return nil, source.err
		}
	}
	if verb == "write" {
		grace.Store(int64(finishing))
	}
	if callers.Err() != nil {
		cancel(context.Cause(callers))
		return nil, context.Cause(callers)
	}
	_ = stdin.Close()
	return s, nil
}

type noting struct {
	io.Reader
	err error
}

func (r *noting) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if err != io.EOF {
		r.err = err
	}
	return n, err
}

func (s *Stream) Read(buffer []byte) (int, error) {
	n, err := s.out.Read(buffer)
	return n, s.explain(err)
}

func (s *Stream) explain(err error) error {
	if err == nil {
		return nil
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return cmp.Or(s.ended(), err)
}

// Close ends the errand.
func (s *Stream) Close() error {
	s.stop()
	return nil
}

// next gives io.EOF after the last reply, and also tells its size.
func (s *Stream) next() (r reply, size int, err error) {
	var line []byte
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = s.out.ReadSlice('\n')
		if line = append(line, piece...); len(line) > longestReply {
			return r, 0, errors.New("the sandbox's reply is too long")
		}
	}
	if err = s.explain(err); err == nil {
		err = json.Unmarshal(line, &r)
	}
	if err == nil && r.Error != nil {
		r.Error.Message = text.Clip(r.Error.Message, 2*longestPath)
		err = r.Error
	}
	return r, len(line), err
}

// begin gives the first reply, and leaves the errand running unless there is an error.
func (c Client) begin(ctx context.Context, verb, path string, o Options, input io.Reader) (*Stream, reply, error) {
	s, err := c.open(ctx, verb, path, o, input)
	if err != nil {
		return nil, reply{}, err
	}
	r, _, err := s.next()
	if err != nil {
		s.stop()
		return nil, r, err
	}
	return s, r, nil
}

func (c Client) call(ctx context.Context, verb, path string, o Options, input io.Reader) (reply, error) {
	s, r, err := c.begin(ctx, verb, path, o, input)
	if err == nil {
		s.stop()
	}
	return r, err
}

func entryOf(r reply, err error) (Entry, error) { return *cmp.Or(r.Entry, &Entry{}), err }

func (c Client) entries(ctx context.Context, verb, path string, o Options) (entries []Entry, err error) {
	s, err := c.open(ctx, verb, path, o, nil)
	if err != nil {
		return nil, err
	}
	defer s.stop()
	for total := 0; len(entries) <= MostEntries && total <= mostReplied; {
		r, size, err := s.next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		entries, total = append(entries, *cmp.Or(r.Entry, &Entry{})), total+size
	}
	return nil, &Error{fmt.Sprintf("that is more than %d entries or %s; ask for less", MostEntries, text.Size(mostReplied)), syscall.E2BIG}
}

// Stat describes a path.
func (c Client) Stat(ctx context.Context, path string) (Entry, error) {
	return entryOf(c.call(ctx, "stat", path, Options{}, nil))
}

// List describes what is in a folder, each folder before its own contents.
func (c Client) List(ctx context.Context, path string, depth int) ([]Entry, error) {
	return c.entries(ctx, "list", path, Options{Depth: depth})
}

// MakeFolder also makes those above. It fails with EEXIST if the folder is there.
func (c Client) MakeFolder(ctx context.Context, path string) (Entry, error) {
	return entryOf(c.call(ctx, "mkdir", path, Options{}, nil))
}

// Move makes the folders above the target.
func (c Client) Move(ctx context.Context, from, to string) (Entry, error) {
	return entryOf(c.call(ctx, "move", from, Options{To: to}, nil))
}

// Remove removes a tree, if it is there.
func (c Client) Remove(ctx context.Context, path string) error {
	_, err := c.call(ctx, "remove", path, Options{}, nil)
	return err
}

// Open reads a file from an offset on.
func (c Client) Open(ctx context.Context, path string, offset int64) (*Stream, Entry, error) {
	s, r, err := c.begin(ctx, "read", path, Options{Offset: offset}, nil)
	entry, err := entryOf(r, err)
	return s, entry, err
}

// Write replaces a file's contents and metadata, and makes the folders above it. If the contents fail, the file stays as it was.
func (c Client) Write(ctx context.Context, path string, contents io.Reader, metadata map[string]string) (Entry, error) {
	return entryOf(c.call(ctx, "write", path, Options{Metadata: metadata}, contents))
}

// Watch returns when the watch has begun.
func (c Client) Watch(ctx context.Context, path string, recursive bool) (*Stream, error) {
	s, _, err := c.begin(ctx, "watch", path, Options{Recursive: recursive}, nil)
	return s, err
}

// Event waits for the next change of a Watch.
func (s *Stream) Event() (Event, error) {
	r, size, err := s.next()
	if size > 8*longestPath {
		return Event{}, errors.New("the sandbox told of a change with too long a name")
	}
	return *cmp.Or(r.Event, &Event{}), err
}

// Pack gives the contents of some folders, as they were at one moment. Resume must follow, also after a failure.
func (c Client) Pack(ctx context.Context, folders, leave []string) (*Stream, error) {
	s, _, err := c.begin(ctx, "pack", folders[0], Options{Folders: folders, Leave: leave}, nil)
	return s, err
}

// Resume continues the commands that Pack has stopped.
func (c Client) Resume(ctx context.Context) error {
	_, err := c.call(ctx, "resume", "/", Options{}, nil)
	return err
}

// Restore undoes all in those folders since the Pack.
func (c Client) Restore(ctx context.Context, folders, leave []string, packed io.Reader) error {
	_, err := c.call(ctx, "restore", folders[0], Options{Folders: folders, Leave: leave}, packed)
	return err
}

// Copy is a Dockerfile's COPY from a tar archive. A mode of zero keeps those in it.
func (c Client) Copy(ctx context.Context, pattern, to string, mode uint32, archive io.Reader) error {
	_, err := c.call(ctx, "copy", pattern, Options{To: to, Mode: mode}, archive)
	return err
}

// Changed lists what has been written in some folders since the sandbox began.
func (c Client) Changed(ctx context.Context, folders, leave []string) ([]Entry, error) {
	return c.entries(ctx, "changed", folders[0], Options{Folders: folders, Leave: leave})
}

// Usage measures the processes, and some folders.
func (c Client) Usage(ctx context.Context, folders, leave []string) (Usage, error) {
	r, err := c.call(ctx, "usage", "/", Options{Folders: folders, Leave: leave}, nil)
	return *cmp.Or(r.Usage, &Usage{}), err
}
