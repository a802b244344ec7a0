package screen

import (
	"bytes"
	"slices"
	"strings"
)

const (
	longestPen     = 1 << 10
	longestColours = 1 << 10
	mostColours    = 300
)

// style is what a terminal saves with the cursor.
type style struct {
	// pen is the SGR parameters since the last reset, each list followed by "m".
	pen      []byte
	charsets [4]string
	shift    string
}

func (s style) clone() style {
	s.pen = bytes.Clone(s.pen)
	return s
}

// state is how the guest has left the terminal. Strings and bytes hold the sequence that made a setting.
type state struct {
	style
	saved, beforeAlternate style
	// changed says which of the borrowed modes are not as usual.
	changed           [len(borrowed)]bool
	rows, columns     []byte
	link, otherKeys   string
	applicationKeypad bool
	// colours holds the bodies of the strings that changed them, oldest first.
	colours []string
	// journal is open while the guest is on the alternate screen.
	journal journal
}

func (s *state) isChanged(m mode) bool { return s.changed[m.index()] }

func (s *state) setPen(parameters []byte) {
	if len(parameters) == 0 || string(parameters) == "0" || bytes.HasPrefix(parameters, []byte("0;")) {
		s.pen = s.pen[:0]
	}
	if s.pen = append(append(s.pen, parameters...), 'm'); len(s.pen) > longestPen {
		s.pen = compactPen(s.pen)
	}
}

// compactPen keeps the last use of each attribute, in order, which has the same effect.
func compactPen(pen []byte) []byte {
	const mostAttributes, longestAttribute = 24, 24
	type attribute struct{ number, text string }
	var kept []attribute
	for list := range strings.SplitSeq(string(pen[:len(pen)-1]), "m") {
		for rest := strings.Split(list, ";"); len(rest) > 0; {
			number, _, _ := strings.Cut(strings.TrimLeft(rest[0], "0"), ":")
			length := 1
			if isColour := rest[0] == "38" || rest[0] == "48" || rest[0] == "58"; isColour && len(rest) > 1 {
				if length = 3; rest[1] == "2" {
					length = 5
				}
			}
			length = min(length, len(rest))
			kept = slices.DeleteFunc(kept, func(a attribute) bool { return number == "" || a.number == number })
			if text := strings.Join(rest[:length], ";"); number != "" && len(text) <= longestAttribute {
				kept = append(kept, attribute{number, text})
			}
			rest = rest[length:]
		}
	}
	pen = pen[:0]
	for _, a := range kept[max(0, len(kept)-mostAttributes):] {
		pen = append(append(pen, a.text...), 'm')
	}
	return pen
}

func (s *state) setLink(rest string, sequence []byte) {
	s.link = ""
	if _, address, _ := strings.Cut(rest, ";"); address != "" {
		s.link = string(sequence)
	}
}

func (s *state) setColour(body string) {
	fields := strings.Split(body, ";")
	if len(fields) == 2 && fields[1] == "?" || fields[0] == "4" && len(fields) == 3 && fields[2] == "?" {
		return
	}
	// The same colour, with another value.
	prefix := body[:strings.LastIndexByte(body, ';')+1]
	isReset := len(fields[0]) == 3
	s.colours = slices.DeleteFunc(s.colours, func(old string) bool {
		return old == body || !isReset && prefix != "" && strings.HasPrefix(old, prefix) && !strings.Contains(old[len(prefix):], ";")
	})
	s.colours = append(s.colours[max(0, len(s.colours)-mostColours):], body)
}

func (s *state) softReset() {
	s.style, s.saved, s.rows, s.columns, s.applicationKeypad = style{}, style{}, nil, nil, false
	for _, m := range []mode{origin, sideMargins, {false, 4}, {true, 1}, {true, 25}, {true, 66}} {
		s.changed[m.index()] = false
	}
}

func (s *state) switchScreen(alternate, savesCursor bool) {
	switch {
	case alternate == s.journal.open:
	case alternate:
		s.beforeAlternate = s.style.clone()
		s.journal.restart(s.appendDrawing(nil))
	default:
		if s.journal = (journal{}); savesCursor {
			s.style = s.beforeAlternate.clone()
		}
	}
}

// appendDrawing takes a terminal from its usual settings to those that the guest draws with. It moves the cursor.
func (s *state) appendDrawing(out []byte) []byte {
	out = append(s.appendModes(out, true), s.rows...)
	if s.isChanged(sideMargins) {
		out = append(out, s.columns...)
	}
	return s.appendStyle(out)
}

func (s *state) appendStyle(out []byte) []byte {
	out = append(out, "\x1b[m"...)
	for list := range bytes.SplitAfterSeq(s.pen, []byte("m")) {
		if len(list) > 0 {
			out = append(append(out, "\x1b["...), list...)
		}
	}
	return append(out, strings.Join(s.charsets[:], "")+s.shift+s.link...)
}

func (s *state) appendModes(out []byte, thatDraw bool) []byte {
	for i, m := range borrowed {
		if s.changed[i] && m.draws == thatDraw {
			out = m.append(out, !m.usual)
		}
	}
	return out
}
