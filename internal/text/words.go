package text

import (
	"strings"
	"unicode/utf8"
)

// ShellWord quotes a word, if it needs that, for a command that the user may read or paste.
func ShellWord(word string) string {
	if word == "" || strings.ContainsAny(word, "!\"#$&'()*;<>?[\\]`{|}~ \t\n") {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}

// Words gives a program's arguments as one line, in which it can be seen where each ends.
func Words[S ~string](args []S) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = Line(ShellWord(string(arg)))
	}
	return strings.Join(words, " ")
}

// Clip bounds outside text, and shows that it did.
func Clip(s string, longest int) string {
	if len(s) <= longest {
		return s
	}
	for longest > 0 && !utf8.RuneStart(s[longest]) {
		longest--
	}
	return s[:longest] + "..."
}
