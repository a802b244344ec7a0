package source

import (
	"fmt"
	"io"
	"time"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// Progress tells the user how far things are.
type Progress struct {
	Out io.Writer
	// Terminal says that a line can be drawn again.
	Terminal bool
}

// Say writes a line, in which nothing can steer the terminal.
func (p *Progress) Say(format string, args ...any) {
	fmt.Fprintln(p.Out, "paddock: "+text.Block(fmt.Sprintf(format, args...)))
}

// Track shows how much of a stream has been read, until done. size is 0 if it is not known.
func (p *Progress) Track(label string, size int64, from io.Reader) (stream io.Reader, done func(error)) {
	t := &tracked{Reader: from, Progress: p, label: label, size: size, shown: time.Now()}
	return t, t.done
}

type tracked struct {
	io.Reader
	*Progress
	label      string
	size, read int64
	shown      time.Time
	drawn      bool
}

const clearLine = "\r\x1b[K"

func (t *tracked) Read(buffer []byte) (int, error) {
	n, err := t.Reader.Read(buffer)
	t.read += int64(n)
	// A log gets few lines.
	pause := 10 * time.Second
	if t.Terminal {
		pause = 100 * time.Millisecond
	}
	if time.Since(t.shown) < pause {
		return n, err
	}
	line := t.label + ": " + text.Size(t.read)
	if t.shown = time.Now(); t.size > 0 {
		line += fmt.Sprintf(" of %s (%d%%)", text.Size(t.size), min(100, 100*t.read/t.size))
	}
	if t.drawn = t.Terminal; t.drawn {
		fmt.Fprint(t.Out, clearLine+"paddock: "+line)
	} else {
		t.Say("%s", line)
	}
	return n, err
}

func (t *tracked) done(err error) {
	if t.drawn {
		fmt.Fprint(t.Out, clearLine)
	}
	if err == nil {
		t.Say("%s: %s, done", t.label, text.Size(t.read))
	}
}
