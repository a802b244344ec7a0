package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/docker/go-units"
)

// Line escapes everything that a terminal would act on or would not show.
func Line(s string) string { return escape(s, "", "") }

// Block is Line for text of several lines: it keeps newlines and tabs.
func Block(s string) string { return escape(s, "\n\t", "") }

// Path quotes a file name as git does, if it needs it.
func Path(name string) string {
	if escaped := escape(name, "", `"\`); escaped != name {
		return `"` + escaped + `"`
	}
	return name
}

func escape(s, keep, quote string) string {
	var out strings.Builder
	for s != "" {
		c, size := utf8.DecodeRuneInString(s)
		invalid := c == utf8.RuneError && size == 1
		switch short := strings.IndexRune("\t\n\r", c); {
		case strings.ContainsRune(quote, c):
			out.WriteString(`\` + s[:size])
		case !invalid && (unicode.IsGraphic(c) || strings.ContainsRune(keep, c)):
			out.WriteString(s[:size])
		case short >= 0:
			out.WriteString(`\` + "tnr"[short:short+1])
		default:
			for i := range size {
				fmt.Fprintf(&out, `\%03o`, s[i])
			}
		}
		s = s[size:]
	}
	return out.String()
}

// Count gives "1 file" or "2 files".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Size gives a number of bytes as people write it.
func Size(bytes int64) string { return units.BytesSize(float64(bytes)) }

// Closest finds the candidate that a typed word most likely meant, or "" if none is near.
func Closest(typed string, candidates []string) string {
	const longestCompared = 64
	if len(typed) > longestCompared {
		return ""
	}
	best, bestDistance := "", max(2, len(typed)/3)+1
	for _, candidate := range candidates {
		if d := levenshtein.ComputeDistance(strings.ToLower(typed), candidate); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// IsPlain reports whether all is printable ASCII, which Line would leave as it is.
func IsPlain[T string | []byte](s T) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] >= utf8.RuneSelf-1 {
			return false
		}
	}
	return true
}
