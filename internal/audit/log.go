package audit

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	version = 1
	// RecordFile is the record's name in a sandbox's folder.
	RecordFile = "record.jsonl"
	// ReceiptFile lies beside it.
	ReceiptFile = "receipt.json"

	// lossInterval is the longest that a loss goes uncounted in the file.
	lossInterval = time.Second
)

// Options say what a Log knows of its sandbox. Each may be nil.
type Options struct {
	Redactor *Redactor
	// IsModel tells the hosts to which an agent sends much as a matter of course.
	IsModel func(host string) bool
	// Flagged hears of each flag once it is written. It must not wait, nor call the Log.
	Flagged func(Event)
}

// Log writes a record. It is safe for concurrent use. A nil Log records nothing.
type Log struct {
	folder  string
	options Options

	// mutex guards the fields below.
	mutex sync.Mutex
	// fd is negative once the log is closed. An os.File would cost each start five more system calls.
	fd       int
	chain    chain
	buffer   []byte
	budgets  []*budget
	detector detector
	account  Account
	// counting is set while a loss waits to be written.
	counting *time.Timer
	// failure is the first error of the disk. ragged means that a part of a line may be in the file.
	failure error
	ragged  bool
}

// Create starts the record in a folder with its Start event.
func Create(folder string, start Event, options Options) (*Log, error) {
	l, err := open(folder, unix.O_CREAT|unix.O_EXCL, options)
	if err != nil {
		return nil, err
	}
	if l.Add(start); l.failure != nil {
		return nil, errors.Join(l.failure, l.Close())
	}
	return l, nil
}

func open(folder string, flags int, options Options) (*Log, error) {
	path := filepath.Join(folder, RecordFile)
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_APPEND|unix.O_CLOEXEC|flags, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Log{folder: folder, options: options, fd: fd, chain: newChain(), detector: detector{isModel: options.IsModel}}, nil
}

// Add writes an event, whose Source is Host unless it says otherwise. When it returns, the event is in
// the file or counted as lost. After Close it does nothing.
func (l *Log) Add(e Event) {
	if l == nil {
		return
	}
	// The detector gets it as it is, or a name that is dressed as a secret would raise no flag.
	cleaned := e
	l.options.Redactor.clean(&cleaned)
	l.whileOpen(func() {
		l.write(&cleaned)
		l.detector.see(&e)
	})
}

// Uploading tells of bytes that have gone to a host since the last call, on a connection that is still open.
func (l *Log) Uploading(host string, sent int64) {
	if l != nil {
		l.whileOpen(func() { l.detector.seeUpload(&Event{Host: host}, upload{underWay: sent}) })
	}
}

func (l *Log) whileOpen(work func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.fd < 0 {
		return
	}
	work()
	for _, flag := range l.detector.found {
		l.options.Redactor.clean(&flag)
		if l.write(&flag); l.options.Flagged != nil {
			l.options.Flagged(flag)
		}
	}
	l.detector.found = nil
}

func (l *Log) budgetFor(e *Event) *budget {
	c := classOf(e)
	for _, b := range l.budgets {
		if b.class == c {
			return b
		}
	}
	l.budgets = append(l.budgets, newBudget(c))
	return l.budgets[len(l.budgets)-1]
}

// write is append within a budget. What the receipt lists goes there even if its line is lost.
func (l *Log) write(e *Event) {
	b, now := l.budgetFor(e), time.Now()
	e.Time = now
	why := b.refusal(now)
	if why == "" {
		if err := l.append(e, now); err != nil {
			e.Seq, why = 0, "the disk did not take them: "+errors.Unwrap(err).Error()
		} else {
			b.room -= int64(len(l.buffer))
		}
	}
	if l.account.note(e); why == "" {
		return
	}
	b.lost, b.why = b.lost+1, why
	if l.account.Lost++; l.counting == nil {
		// The first at once, so that not even a crash leaves a loss untold.
		l.countLosses()
		l.counting = time.AfterFunc(lossInterval, func() { l.whileOpen(l.keepCounting) })
	}
}

func (l *Log) keepCounting() {
	if slices.ContainsFunc(l.budgets, func(b *budget) bool { return b.lost > 0 }) {
		l.countLosses()
		l.counting.Reset(lossInterval)
	} else {
		l.counting = nil
	}
}

func (l *Log) countLosses() {
	for _, b := range l.budgets {
		if loss := b.loss(); b.lost > 0 && l.append(&loss, time.Now()) == nil {
			l.account.note(&loss)
			b.lost = 0
		}
	}
}

// append writes a whole line or nothing.
func (l *Log) append(e *Event, now time.Time) error {
	l.buffer = l.chain.link(l.buffer, e, now)
	err := l.trim()
	for rest := l.buffer; err == nil && len(rest) > 0; {
		var n int
		if n, err = unix.Write(l.fd, rest); errors.Is(err, unix.EINTR) {
			err = nil
		}
		rest = rest[max(n, 0):]
	}
	if err == nil {
		l.chain.advance(l.buffer)
		return nil
	}
	l.ragged = true
	_ = l.trim()
	err = &fs.PathError{Op: "write", Path: filepath.Join(l.folder, RecordFile), Err: err}
	l.failure = cmp.Or(l.failure, err)
	return err
}

func (l *Log) trim() (err error) {
	if l.ragged {
		err = unix.Ftruncate(l.fd, l.chain.Bytes)
		l.ragged = err != nil
	}
	return err
}

// Account gives what the record has come to so far, and the first error of the disk.
func (l *Log) Account() (Account, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.account, l.failure
}

// Close ends the writing without a receipt.
func (l *Log) Close() (err error) {
	if l != nil {
		l.whileOpen(func() {
			l.countLosses()
			err = l.close()
		})
	}
	return err
}

func (l *Log) close() error {
	if l.counting != nil {
		l.counting.Stop()
	}
	fd := l.fd
	l.fd = -1
	return unix.Close(fd)
}
