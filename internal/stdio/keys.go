package stdio

import (
	"strings"
	"unicode/utf8"
)

const (
	escapeKey  = "\x1b"
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"
	// longestKey bounds a sequence. The rest of a longer one is passed over.
	longestKey = 1 << 10
)

// keyReader cuts a terminal's input into characters and whole escape sequences.
type keyReader struct {
	pending []byte
	last    byte
}

// add takes a byte, and gives the key or report that it completes, or "".
func (k *keyReader) add(c byte) string {
	previous := k.last
	if k.last = c; len(k.pending) < longestKey {
		k.pending = append(k.pending, c)
	}
	complete := false
	switch p := k.pending; {
	case p[0] != escapeKey[0]:
		if c < utf8.RuneSelf {
			// It is no part of a character that was left unfinished.
			k.pending = append(p[:0], c)
		}
		complete = c != escapeKey[0] && utf8.FullRune(k.pending)
	case len(p) == 1:
	case strings.IndexByte("]P_^X", p[1]) >= 0:
		complete = c == '\a' || c == '\\' && previous == escapeKey[0]
	case c == escapeKey[0]:
		k.pending = p[:1]
	case p[1] == '[' || p[1] == 'O':
		complete = len(p) > 2 && c >= '@'
	default:
		complete = true
	}
	if !complete {
		return ""
	}
	return k.flush()
}

// flush gives what is unfinished, which after a pause may be the Escape key.
func (k *keyReader) flush() string {
	key := string(k.pending)
	k.pending = k.pending[:0]
	return key
}

// isReport tells a terminal's answer to a query from a key.
func isReport(key string) bool {
	if len(key) < 3 || len(key) >= longestKey || key[0] != escapeKey[0] {
		return false
	}
	if key[1] == '[' {
		return key[2] == '?' || key[2] == '>' || strings.IndexByte("Rcnty", key[len(key)-1]) >= 0
	}
	return key[1] == ']' || key[1] == 'P'
}
