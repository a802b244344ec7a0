package screen

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

const (
	shiftOut = 0x0e
	shiftIn  = 0x0f
	// tooLarge stands for any number that a terminal might wrap round to another.
	tooLarge = 1 << 15
)

// escape judges a sequence that is neither a control sequence nor a string.
func (f *Filter) escape() {
	s, body := &f.state, f.sequence[1:]
	switch set := strings.IndexByte("()*+", body[0]); {
	case set >= 0 && len(body) <= 3:
		s.charsets[set] = string(f.sequence)
		f.draw(f.sequence)
	case len(body) == 2 && body[0] == '#':
		f.draw(f.sequence)
	case string(body) == "%G", string(body) == "g":
		f.send()
	case len(body) > 1:
	case body[0] == 'n' || body[0] == 'o':
		s.shift = string(f.sequence)
		f.draw(f.sequence)
	case body[0] == '=' || body[0] == '>':
		s.applicationKeypad = body[0] == '='
		f.send()
	case body[0] == 'c':
		*s = state{colours: s.colours}
		f.send()
	case body[0] == '7':
		s.saved = s.style.clone()
		f.draw(f.sequence)
	case body[0] == '8':
		s.style = s.saved.clone()
		f.draw(f.sequence)
	case strings.IndexByte("69DEHM", body[0]) >= 0:
		f.draw(f.sequence)
	}
}

// controlSequence judges ESC [, an optional prefix, parameters, and what names the function.
func (f *Filter) controlSequence() {
	rest, name := f.sequence[2:], make([]byte, 0, 8)
	if rest[0] >= '<' && rest[0] <= '?' {
		name, rest = append(name, rest[0]), rest[1:]
	}
	end := 0
	for rest[end] >= '0' && rest[end] <= ';' {
		end++
	}
	if rest[end] >= '<' && rest[end] <= '?' {
		// After a parameter it is no prefix, whatever the name would then look like.
		return
	}
	parameters, s := rest[:end], &f.state
	name = append(name, rest[end:]...)
	if string(name) == "m" {
		s.setPen(parameters)
		f.draw(f.sequence)
		return
	}
	if bytes.IndexByte(parameters, ':') >= 0 {
		return
	}
	numbers := appendNumbers(make([]int, 0, 8), parameters)
	switch first := numbers[0]; string(name) {
	case "@", "A", "B", "C", "D", "E", "F", "G", "I", "K", "L", "M", "P", "S", "T", "X", "Z", "`", "a", "b", "d", "e", "g", "u",
		"?J", "?K", " @", " A", "$r", "$t", "$v", "$x", "$z":
		f.draw(f.sequence)
	case "H", "f":
		f.draw(f.sequence)
		s.journal.noteMove(f.sequence)
	case "J":
		if first == 2 && s.journal.open {
			s.journal.restart(s.appendDrawing(nil))
		}
		if first == 3 {
			f.send()
		} else {
			f.draw(f.sequence)
		}
	case "r":
		s.rows = append(s.rows[:0], f.sequence...)
		f.draw(f.sequence)
	case "s":
		if s.isChanged(sideMargins) {
			s.columns = append(s.columns[:0], f.sequence...)
		}
		f.draw(f.sequence)
	case "!p":
		s.softReset()
		f.draw(f.sequence)
	case "h", "l", "?h", "?l":
		f.setModes(name[0] == '?', numbers, name[len(name)-1])
	case "c", ">c", "=c", ">q", "$p", "?$p", "?m", "?u", ">u", "<u", "=u", " q":
		// Queries with answers of the terminal's own, kitty's keyboard modes, and the cursor's shape.
		f.send()
	case "n", "?n":
		// Status, the cursor's position, and dark or light.
		if len(numbers) == 1 && (first == 5 || first == 6 || first == 996) {
			f.send()
		}
	case ">m", ">n":
		if first == 4 || len(parameters) == 0 {
			s.otherKeys = string(f.sequence)
			f.send()
		}
	case "t":
		// Sizes, and the stack of titles. Not reports of titles, nor moving the window. tmux reads each number as a function.
		if slices.Contains([]int{14, 16, 18, 22, 23}, first) && !slices.ContainsFunc(numbers[1:], func(n int) bool { return n > 2 }) {
			f.send()
		}
	}
}

// appendNumbers parses digits and semicolons. It adds at least one number.
func appendNumbers(numbers []int, parameters []byte) []int {
	n := 0
	for _, c := range parameters {
		if c == ';' {
			numbers, n = append(numbers, n), 0
		} else {
			n = min(10*n+int(c-'0'), tooLarge)
		}
	}
	return append(numbers, n)
}

// setModes passes the known ones of a list of modes, one by one.
func (f *Filter) setModes(private bool, numbers []int, final byte) {
	s := &f.state
	for _, number := range numbers {
		m := mode{private, number}
		f.sequence = m.append(f.sequence[:0], final == 'h')
		switch index := m.index(); {
		case index >= 0:
			s.changed[index] = (final == 'h') != borrowed[index].usual
			if borrowed[index].draws {
				s.journal.add(f.sequence)
			}
		case !private:
			continue
		case number == 47 || number == 1047 || number == 1049:
			s.switchScreen(final == 'h', number == 1049)
		case number == 1048:
			s.journal.add(f.sequence)
		case !slices.Contains(indifferent[:], number):
			continue
		}
		f.send()
	}
}

type mode struct {
	private bool
	number  int
}

func (m mode) append(out []byte, on bool) []byte {
	if out = append(out, "\x1b["...); m.private {
		out = append(out, '?')
	}
	if out = strconv.AppendInt(out, int64(m.number), 10); on {
		return append(out, 'h')
	}
	return append(out, 'l')
}

func (m mode) index() int {
	for i := range borrowed {
		if borrowed[i].mode == m {
			return i
		}
	}
	return -1
}

var (
	origin      = mode{true, 6}
	sideMargins = mode{true, 69}
)

// borrowed lists the modes that would disturb a prompt.
var borrowed = [...]struct {
	mode
	usual bool
	// draws means that it changes where or how text lands.
	draws bool
}{
	{mode: mode{true, 69}, draws: true},             // side margins
	{mode: mode{true, 6}, draws: true},              // origin
	{mode: mode{true, 7}, draws: true, usual: true}, // wrapping
	{mode: mode{true, 45}, draws: true},             // wrapping backwards
	{mode: mode{false, 4}, draws: true},             // insertion
	{mode: mode{false, 20}, draws: true},            // new line
	{mode: mode{true, 25}, usual: true},             // visible cursor
	{mode: mode{true, 1}},                           // cursor keys
	{mode: mode{true, 5}},                           // reverse video
	{mode: mode{true, 66}},                          // keypad
	{mode: mode{true, 9}},                           // mouse
	{mode: mode{true, 1000}},
	{mode: mode{true, 1002}},
	{mode: mode{true, 1003}},
	{mode: mode{true, 1004}}, // focus
	{mode: mode{true, 2004}}, // bracketed paste
	{mode: mode{true, 2031}}, // reports of dark and light
	{mode: mode{true, 2048}}, // reports of size
	{mode: mode{true, 7727}}, // the Escape key as a sequence
}

// indifferent lists the other private modes that pass: smooth scrolling, blinking, the mouse's
// encodings, the Meta key, synchronised output and grapheme clusters.
var indifferent = [...]int{4, 12, 1005, 1006, 1007, 1015, 1016, 1034, 1036, 1039, 2026, 2027}
