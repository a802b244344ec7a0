package remote

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// patience is how many seconds a guest gets for an answer. Each piece of an archive earns one back.
const patience = 180

// Kept are the folders whose changes come back from a guest. It can be stored as JSON, for Sweep.
type Kept struct {
	Folders []Folder
	Owner   files.Owner
	// Room bounds the bytes of all changes, as does the free space at the time.
	Room int64
}

// Folder is a mount that takes a guest's writes.
type Folder struct {
	Target, Host text.Raw
	// Overlay says that Host is the upper layer of one.
	Overlay bool
}

// KeptOf gives the folders of a Spec that must come back.
func KeptOf(spec isolation.Spec, filesystem isolation.Filesystem, owner files.Owner) Kept {
	// A guest is ended when it is past its limit, and not before.
	const margin = 256 << 20
	const unbounded = 1 << 60
	kept := Kept{Owner: owner, Room: 2*min(cmp.Or(spec.Limits.Disk, unbounded), unbounded) + margin}
	for _, m := range filesystem.Mounts {
		switch m.Kind {
		case isolation.Overlay:
			kept.Folders = append(kept.Folders, Folder{text.Raw(m.Target), text.Raw(m.Upper), true})
		case isolation.Private:
			kept.Folders = append(kept.Folders, Folder{text.Raw(m.Target), text.Raw(m.Source), false})
		default:
		}
	}
	return kept
}

// Link is the host's handle on a guest. The guest is hostile, so each call has a time limit, after which the link is closed.
type Link struct {
	*channel.Mux
	Ready

	// secondsLeft counts down during a call. A timer would run on while the supervisor is suspended.
	secondsLeft atomic.Int32
	// mutex guards the fields below, and is held during a call.
	mutex  sync.Mutex
	orders channel.Conversation
	usage  limits.Usage
	ended  bool
}

// Connect takes over a byte stream, sends the setup, and waits until the guest is ready. seconds is how long, or 0 for the usual.
func Connect(bytes io.ReadWriteCloser, setup any, seconds int32) (*Link, error) {
	mux, err := channel.NewMux(bytes, channel.HostSide)
	if err != nil {
		return nil, errors.Join(err, bytes.Close())
	}
	l := &Link{Mux: mux}
	err = l.within(cmp.Or(seconds, patience), func() (err error) {
		if l.orders, err = mux.Open(); err == nil {
			err = cmp.Or(l.orders.Send(setup), channel.Take(l.orders, &l.Ready))
		}
		return err
	})
	if err == nil && l.Failure != "" {
		err = told(l.Failure)
	}
	if err != nil {
		_ = mux.Close()
		return nil, err
	}
	l.Undiverted, l.Status = text.Clip(text.Line(l.Undiverted), longestTold), text.Clip(text.Line(l.Status), longestTold)
	return l, nil
}

// ErrEnded says that the byte stream ended during a call.
var ErrEnded = errors.New("it ended without an answer")

const longestTold = 500

func told(failure string) error { return errors.New(text.Clip(text.Line(failure), longestTold)) }

func (l *Link) within(seconds int32, call func() error) error {
	l.secondsLeft.Store(seconds)
	done := make(chan struct{})
	defer close(done)
	go func() {
		for ticks := time.Tick(time.Second); l.secondsLeft.Load() > 0; l.secondsLeft.Add(-1) {
			select {
			case <-ticks:
			case <-done:
				return
			}
		}
		_ = l.Close()
	}()
	err := call()
	select {
	case <-l.Gone():
		if err != nil && l.secondsLeft.Load() <= 0 {
			return fmt.Errorf("it gave no answer for %d seconds", seconds)
		} else if err != nil {
			return ErrEnded
		}
	default:
	}
	return err
}

// earn gives a call that gets on with its work another second.
func (l *Link) earn() {
	if l.secondsLeft.Load() < patience {
		l.secondsLeft.Add(1)
	}
}

func nextReply(from channel.Conversation) (r reply, err error) {
	if err = channel.Take(from, &r); err == nil && r.Error != "" {
		err = told(r.Error)
	}
	return r, err
}

// order needs the mutex.
func (l *Link) order(v verb) (r reply, err error) {
	if l.ended {
		return r, errors.New("it has ended")
	}
	err = l.within(patience, func() (err error) {
		if err = l.orders.Send(order{Verb: v}); err == nil {
			r, err = nextReply(l.orders)
		}
		if err == nil && v == end {
			<-l.Finished()
		}
		return err
	})
	return r, err
}

// Fill hands what write writes to the guest's Workings.Fill, and returns when that has.
func (l *Link) Fill(write func(to io.Writer) error) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.within(patience, func() error {
		pieces := bufio.NewWriterSize(pieceWriter{l.orders, l.earn}, pieceSize)
		err := l.orders.Send(order{Verb: fill})
		if err == nil {
			err = write(pieces)
		}
		if err == nil {
			err = cmp.Or(pieces.Flush(), l.orders.Send(reply{}))
		}
		if err == nil {
			_, err = nextReply(l.orders)
		}
		return err
	})
}

// Measure gives what the guest says that it uses, or said last.
func (l *Link) Measure() limits.Usage {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if r, err := l.order(measure); err == nil {
		l.usage = r.Usage
	}
	return l.usage
}

// Gauge asks for the guest's limits.Meter's. It gives nothing if no answer comes.
func (l *Link) Gauge() limits.Usage {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	r, _ := l.order(gauge)
	return r.Usage
}

// Pause has the guest stop its commands.
func (l *Link) Pause() { l.tell(pause) }

// Resume undoes Pause.
func (l *Link) Resume() { l.tell(resume) }

func (l *Link) tell(v verb) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	_, _ = l.order(v)
}

// End has the guest kill its commands, brings back what they wrote, and closes the link.
func (l *Link) End(kept Kept) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	defer l.Close()
	_, err := l.order(end)
	l.ended = true
	unpacker := archive.Unpacker{Room: kept.Room, Owner: func(*tar.Header) files.Owner { return kept.Owner }}
	for i, folder := range kept.Folders {
		if err != nil {
			break
		}
		// Since a crash, an agent's folder or a persistent one may have been cleared away. That must not strand the others.
		info, gone := os.Stat(string(folder.Host))
		if files.Missing(gone) {
			continue
		} else if gone != nil {
			return gone
		}
		// An archive has no entry for its top, which could be closed to us.
		if info.Mode()&0o700 != 0o700 {
			_ = os.Chmod(string(folder.Host), info.Mode()|0o700)
		}
		unpacker.Room = min(unpacker.Room, limits.FreeSpace(string(folder.Host)))
		err = l.within(patience, func() error {
			if err := l.orders.Send(order{export, i}); err != nil {
				return err
			}
			pieces := &pieceReader{from: l.orders, room: kept.Room, progress: l.earn}
			unpacker.Overlay = folder.Overlay
			if err := unpacker.Unpack(string(folder.Host), pieces); err != nil {
				return err
			}
			_, err := io.Copy(io.Discard, pieces)
			return err
		})
	}
	return err
}

// Ending runs an isolation's last steps once, beside whoever asks for them.
type Ending struct {
	// Steps must be set before Start or Wait.
	Steps func() error
	once  sync.Once
	err   error
}

// Start does not wait.
func (e *Ending) Start() { go e.Wait() } //nolint:errcheck // Wait gives the result again.

// Wait starts the steps if need be, and gives their result.
func (e *Ending) Wait() error {
	e.once.Do(func() { e.err = e.Steps() })
	return e.err
}
