package stdio

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	longestNote = 1000
	mostReports = 16 << 10
)

// dialog is a question being answered. It does no input or output, and knows no clock.
type dialog struct {
	Question
	keys keyReader
	// listening is false until the keyboard has been still for a moment: what comes before
	// was meant for the command.
	listening bool
	pasting   bool
	line      string
	hint      string
	// reports answer the command's earlier queries, and are passed on afterwards.
	reports []byte
	reply   *Reply

	// body is the text wrapped to width. page lines of it are in view, from top.
	body             []string
	width, top, page int
}

// read takes input. What follows the answer is dropped.
func (d *dialog) read(input []byte) {
	for _, c := range input {
		if key := d.keys.add(c); key != "" {
			d.handle(key)
		}
	}
}

// pause is called when no input has come for a moment.
func (d *dialog) pause() {
	if d.keys.flush() == escapeKey && !d.pasting {
		d.handle(escapeKey)
	}
	d.listening = true
}

func (d *dialog) handle(key string) {
	switch {
	case key == pasteStart:
		d.pasting = true
	case key == pasteEnd && d.pasting:
		d.pasting = false
	case d.pasting:
		d.paste(key)
	case isReport(key) || key == pasteEnd:
		// The command has had the start of that paste, and waits for its end.
		if len(d.reports) < mostReports {
			d.reports = append(d.reports, key...)
		}
	case d.reply != nil:
	case d.listening:
		d.hint = ""
		d.press(key)
	case d.hint == "" && key[0] != escapeKey[0]:
		d.hint = "What you were typing was ignored."
	}
}

func (d *dialog) paste(key string) {
	switch choice, _ := d.parse(); {
	case key == "\x03":
		// The way out of a paste whose end was lost.
		d.pasting, d.listening = false, false
	case choice == nil || len(d.line) < len("n "):
		// It may hold a false end.
		d.listening, d.hint = false, "Pasted text is no answer."
	case key == "\r" || key == "\n" || key == "\t":
		d.insert(" ")
	default:
		d.insert(key)
	}
}

func (d *dialog) press(key string) {
	switch key {
	case "\r", "\n":
		d.enter()
	case escapeKey, "\x03":
		for _, choice := range d.Choices {
			if choice.TakesNote {
				d.reply = &Reply{Key: choice.Key}
			}
		}
	case "\x7f", "\b":
		_, size := utf8.DecodeLastRuneInString(d.line)
		d.line = d.line[:len(d.line)-size]
	case "\x15":
		d.line = ""
	case "\x1b[A", "\x1bOA":
		d.top--
	case "\x1b[B", "\x1bOB":
		d.top++
	case "\x1b[5~":
		d.top -= d.page
	case "\x1b[6~":
		d.top += d.page
	case "\x1b[H", "\x1b[1~":
		d.top = 0
	case "\x1b[F", "\x1b[4~":
		d.top = math.MaxInt32 / 2
	default:
		if key == " " && d.line == "" {
			d.top += d.page
		} else {
			d.insert(key)
		}
	}
}

func (d *dialog) insert(key string) {
	switch c, _ := utf8.DecodeRuneInString(key); {
	case !unicode.IsGraphic(c) || c == utf8.RuneError:
	case len(d.line)+len(key) > len("n ")+longestNote:
		d.hint = "The note is full."
	default:
		d.line += key
	}
}

func (d *dialog) enter() {
	if choice, note := d.parse(); choice != nil {
		d.reply = &Reply{Key: choice.Key, Note: note}
		return
	}
	// More of the same may follow, from a terminal that does not mark a paste.
	d.listening = d.line == ""
	d.line, d.hint = "", "Type one of the letters, then Enter."
}

// parse accepts a choice's key alone or, if it takes one, with a space and a note.
func (d *dialog) parse() (*Choice, string) {
	key, note, spaced := strings.Cut(d.line, " ")
	for i, choice := range d.Choices {
		if len(key) == 1 && strings.ToLower(key)[0] == choice.Key && (!spaced || choice.TakesNote) {
			return &d.Choices[i], strings.TrimSpace(note)
		}
	}
	return nil, ""
}
