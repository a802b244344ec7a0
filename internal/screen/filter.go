// Package screen stands between a guest's output and the host's terminal.
//
// A Filter lets through text and the escape sequences on an allowlist, each only when it is
// complete, so the terminal is never left inside one. It also remembers what they did, so that
// the screen can be borrowed for a prompt and given back.
package screen

import (
	"bytes"
	"unicode/utf8"
)

const (
	esc = 0x1b
	bel = 0x07
	can = 0x18
	sub = 0x1a
	del = 0x7f

	longestControl = 256
	longestString  = 8 << 10
	replacement    = "\ufffd"
)

type phase uint8

const (
	inText phase = iota
	inEscape
	inControl
	inString
	// afterStringEscape is after an ESC in a string: its end, or the start of something else.
	afterStringEscape
)

// Filter is for one stream. Its zero value is ready; it is not safe for concurrent use.
type Filter struct {
	phase phase
	// sequence is the unfinished one, from its ESC. spoilt means that it is too long or holds a control.
	sequence []byte
	spoilt   bool
	// partial is the start of a character that the last call cut.
	partial []byte
	out     []byte
	state   state
}

// Pass gives what may go to the terminal. The result is valid until the next call.
func (f *Filter) Pass(data []byte) []byte {
	f.out = f.out[:0]
	if len(f.partial) > 0 {
		data, f.partial = append(f.partial, data...), nil
	}
	for len(data) > 0 {
		if f.phase == inText {
			data = f.text(data)
		} else if f.step(data[0]) {
			data = data[1:]
		}
	}
	return f.out
}

// text takes a run of text and what ends it, and gives the rest.
func (f *Filter) text(data []byte) []byte {
	end := plainLength(data)
	f.draw(data[:end])
	if data = data[end:]; len(data) == 0 {
		return nil
	}
	switch c := data[0]; {
	case c == esc:
		f.begin()
	case c < utf8.RuneSelf:
		f.control(c)
	case !utf8.FullRune(data):
		f.partial = bytes.Clone(data)
		return nil
	case c == 0xc2 && data[1] >= 0x80 && data[1] < 0xa0:
		// A C1 control, as UTF-8. Without it, the rest of its sequence is only text.
		f.draw([]byte(replacement))
		return data[2:]
	case c < 0xa0:
		f.draw([]byte(replacement))
	default:
		// Not UTF-8, but no control in any encoding.
		f.draw(data[:1])
	}
	return data[1:]
}

func plainLength(data []byte) int {
	for i := 0; i < len(data); {
		switch c := data[i]; {
		case c-' ' <= del-' ' || c == '\n' || c == '\r' || c == '\t':
			i++
		case c < ' ':
			return i
		default:
			r, size := utf8.DecodeRune(data[i:])
			if size == 1 || r < 0xa0 {
				return i
			}
			i += size
		}
	}
	return len(data)
}

// control passes the C0 controls that draw. Of the others, ENQ asks for the answerback and CAN starts ZMODEM.
func (f *Filter) control(c byte) {
	switch c {
	case bel:
		f.out = append(f.out, c)
	case shiftOut, shiftIn:
		f.state.shift = string(rune(c))
		f.draw([]byte{c})
	case '\b', '\t', '\n', '\v', '\f', '\r':
		f.draw([]byte{c})
	}
}

func (f *Filter) draw(data []byte) {
	f.out = append(f.out, data...)
	f.state.journal.add(data)
}

func (f *Filter) begin() {
	f.phase, f.sequence, f.spoilt = inEscape, append(f.sequence[:0], esc), false
}

func (f *Filter) collect(c byte, longest int) {
	if len(f.sequence) < longest {
		f.sequence = append(f.sequence, c)
	} else {
		f.spoilt = true
	}
}

// step looks at the next byte of a sequence, and reports whether it was used up.
func (f *Filter) step(c byte) bool {
	switch {
	case f.phase == afterStringEscape && c == '\\':
		f.endString("\x1b\\")
	case f.phase == afterStringEscape:
		// So what tmux's or screen's passthrough wraps is judged like anything else.
		f.begin()
		return false
	case c == can || c == sub:
		f.phase = inText
	case f.phase == inString:
		f.stepString(c)
	case c == esc:
		f.begin()
	case c < ' ':
		f.control(c)
	case c == del:
	case c > del:
		f.phase = inText
		return false
	default:
		f.collect(c, longestControl)
		f.advance(c)
	}
	return true
}

func (f *Filter) advance(c byte) {
	switch opens := len(f.sequence) == 2; {
	case opens && c == '[':
		f.phase = inControl
	case opens && (c == ']' || c == 'P' || c == '_' || c == '^' || c == 'X' || c == 'k'):
		f.phase = inString
	case f.phase == inEscape && c >= '0':
		f.end((*Filter).escape)
	case f.phase == inControl && c >= '@':
		f.end((*Filter).controlSequence)
	}
}

func (f *Filter) end(judge func(*Filter)) {
	if f.phase = inText; !f.spoilt {
		judge(f)
	}
}

func (f *Filter) stepString(c byte) {
	isCommand := f.sequence[1] == ']'
	switch {
	case c == esc:
		f.phase = afterStringEscape
	case c == bel && isCommand:
		f.endString("\a")
	case c < ' ' || c == del:
		f.spoilt = true
	default:
		f.collect(c, longestString)
		// The Linux console's palette sequences have no terminator.
		if isCommand && (f.sequence[2] == 'R' || f.sequence[2] == 'P' && len(f.sequence) == len("\x1b]Pnrrggbb")) {
			f.phase = inText
		}
	}
}

func (f *Filter) endString(terminator string) {
	f.phase = inText
	body := f.sequence[2:]
	if f.spoilt || plainLength(body) < len(body) {
		return
	}
	f.sequence = append(f.sequence, terminator...)
	switch kind := f.sequence[1]; {
	case kind == ']':
		f.systemCommand(string(body))
	case kind == 'P' && isHarmlessRequest(string(body)), kind == 'k':
		f.send()
	}
}

// send passes the current sequence, as one that must not be repeated when the screen is redrawn.
func (f *Filter) send() { f.out = append(f.out, f.sequence...) }
