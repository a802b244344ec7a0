package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// longestLine is more than any event takes when clipped and escaped.
const longestLine = 8 << 20

// ErrDamaged marks a line that is no event.
var ErrDamaged = errors.New("it is not an event")

// Reader reads a record, which may still grow, line by line.
type Reader struct {
	file   *os.File
	buffer *bufio.Reader
	// Number is that of the last line given, from 1, and size is where that line ends.
	Number, size int64
	// torn counts the bytes at the end that are not a whole line, or not yet.
	torn int
	// converted says that a line had a byte-order mark or ended in CRLF, as a copy may.
	converted bool
}

// OpenReader opens the record in a folder. If there is none, the error is os.ErrNotExist.
func OpenReader(folder string) (*Reader, error) {
	file, err := files.Open(filepath.Join(folder, RecordFile))
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, buffer: bufio.NewReaderSize(file, 64<<10)}
	head, _ := r.buffer.Peek(32)
	var found int
	if _, err := fmt.Sscanf(string(withoutMark(head)), `{"version":%d`, &found); err == nil && found > version {
		_ = file.Close()
		return nil, newerError(file.Name(), found)
	}
	return r, nil
}

// ErrNewer marks a format that only a later release can read.
var ErrNewer = errors.New("upgrade Paddock")

func newerError(what string, found int) error {
	return fmt.Errorf("%s has format version %d and this release reads up to %d: %w", what, found, version, ErrNewer)
}

// Offset gives where the next line starts.
func (r *Reader) Offset() int64 { return r.size }

// Resume goes on from an Offset. Number then counts from there.
func (r *Reader) Resume(offset int64) error {
	_, err := r.file.Seek(offset, io.SeekStart)
	r.size = offset
	r.buffer.Reset(r.file)
	return err
}

// ResumeNearEnd goes on with the lines that start within some bytes of the end.
func (r *Reader) ResumeNearEnd(bytes int64) error {
	info, err := r.file.Stat()
	if err != nil || info.Size() <= bytes {
		return err
	}
	if err = r.Resume(info.Size() - bytes); err == nil {
		_, _ = r.Line()
	}
	return err
}

// Close frees the file.
func (r *Reader) Close() error { return r.file.Close() }

// Line gives the next line as it was written, with its newline, valid until the next call. After io.EOF it can be called again.
func (r *Reader) Line() ([]byte, error) {
	line, err := r.buffer.ReadSlice('\n')
	var long []byte
	for errors.Is(err, bufio.ErrBufferFull) {
		if long = append(long, line...); len(long) > longestLine {
			return nil, r.damaged(r.Number + 1)
		}
		line, err = r.buffer.ReadSlice('\n')
	}
	if long != nil {
		line = append(long, line...)
	}
	if errors.Is(err, io.EOF) {
		r.torn = len(line)
		if _, err := r.file.Seek(r.size, io.SeekStart); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	stored := len(line)
	if r.Number, r.size = r.Number+1, r.size+int64(stored); r.Number == 1 {
		line = withoutMark(line)
	}
	if rest, found := bytes.CutSuffix(line, []byte("\r\n")); found {
		line = append(rest, '\n')
	}
	r.converted = r.converted || len(line) != stored
	return line, nil
}

// Decode reads the line that Line gave last.
func (r *Reader) Decode(line []byte) (Event, error) {
	e, err := Decode(line)
	if err != nil {
		return Event{}, r.damaged(r.Number)
	}
	return e, nil
}

func (r *Reader) damaged(number int64) error {
	return fmt.Errorf("line %d of the record is damaged: %w", number, ErrDamaged)
}

// Read gives the events of the record in a folder, as far as it is written. An error is the last
// thing that it gives; for a sandbox that has no record, that is os.ErrNotExist.
func Read(folder string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		r, err := OpenReader(folder)
		if err != nil {
			yield(Event{}, err)
			return
		}
		defer r.Close()
		for {
			var e Event
			line, err := r.Line()
			if err == nil {
				e, err = r.Decode(line)
			}
			if errors.Is(err, io.EOF) || !yield(e, err) || err != nil {
				return
			}
		}
	}
}
