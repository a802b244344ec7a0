package screen

const (
	// plainStyle ends synchronised output and a link, and resets the margins, the character set and the pen.
	plainStyle   = "\x1b[?2026l\x1b]8;;\x1b\\\x1b[r\x1b(B\x0f\x1b[m"
	usualColours = "\x1b]104\x1b\\\x1b]110\x1b\\\x1b]111\x1b\\\x1b]112\x1b\\"
	erase        = "\x1b[H\x1b[2J"
)

// Borrow gives the bytes that make the screen empty, with plain text and plain keys, no
// wrapping, and bracketed paste. Until GiveBack, nothing from Pass may be written.
func (f *Filter) Borrow() []byte {
	// CAN ends a sequence that has reached the terminal by some other way than the filter.
	out := []byte{can}
	if !f.state.journal.open {
		out = append(out, "\x1b[?1049h"...)
	}
	out = append(appendUsualModes(out), "\x1b[>0u\x1b[>4;0m\x1b>\x1b[?7l\x1b[?2004h"...)
	// Otherwise leave them alone: they may be the person's own.
	if len(f.state.colours) > 0 {
		out = append(out, usualColours...)
	}
	return append(out, plainStyle+erase...)
}

// GiveBack gives the bytes that undo Borrow. If the screen is not whole after them, the program must be made to redraw it.
func (f *Filter) GiveBack() (out []byte, whole bool) {
	s := &f.state
	out = append(appendUsualModes(nil), "\x1b[<u\x1b[>4m"+s.otherKeys...)
	for _, body := range s.colours {
		out = append(out, "\x1b]"+body+"\x1b\\"...)
	}
	out = append(out, plainStyle+erase...)
	switch {
	case !s.journal.open:
		// Margins move the cursor, so they come before the switch that puts it back.
		out = s.appendStyle(append(s.appendDrawing(out), "\x1b[?1049l"...))
	case s.journal.overflowed:
		out = s.appendDrawing(out)
	default:
		out = append(out, s.journal.data...)
	}
	if s.applicationKeypad {
		out = append(out, "\x1b="...)
	}
	return s.appendModes(out, false), !s.journal.overflowed
}

// Resized notes that the window has a new size, at which a terminal drops its margins.
func (f *Filter) Resized() { f.state.rows, f.state.columns = nil, nil }

func appendUsualModes(out []byte) []byte {
	for _, m := range borrowed {
		out = m.append(out, m.usual)
	}
	return out
}
