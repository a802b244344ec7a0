// Package text stores and prints strings that came from outside.
package text

import (
	"fmt"
	"net/url"
	"unicode/utf8"
)

// Raw is a string of any bytes, such as a file name or an argument. JSON would replace
// bytes that are not UTF-8, so Raw writes those, and the percent sign, as %XX.
type Raw string

// MarshalText implements encoding.TextMarshaler.
func (r Raw) MarshalText() ([]byte, error) {
	out := make([]byte, 0, len(r))
	for rest := string(r); rest != ""; {
		c, size := utf8.DecodeRuneInString(rest)
		if c == '%' || (c == utf8.RuneError && size == 1) {
			out = fmt.Appendf(out, "%%%02X", rest[0])
		} else {
			out = append(out, rest[:size]...)
		}
		rest = rest[size:]
	}
	return out, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Raw) UnmarshalText(escaped []byte) error {
	plain, err := url.PathUnescape(string(escaped))
	*r = Raw(plain)
	return err
}

// Convert turns a list of one string type into another.
func Convert[To, From ~string](list []From) []To {
	out := make([]To, len(list))
	for i, s := range list {
		out[i] = To(s)
	}
	return out
}
