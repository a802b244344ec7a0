package gitrepo

import (
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// RedactConfig gives a configuration file without its credentials, if it has any.
func RedactConfig(source string) (redacted string, changed bool) {
	// The raw text is checked too, for a token in a line that was commented out.
	changed = text.RedactURLs(source) != source
	var clean Config
	for _, original := range ParseConfig(source) {
		s := original
		s.Subsection, s.Value = text.RedactURLs(s.Subsection), text.RedactURLs(s.Value)
		if !isCredential(s) {
			clean = append(clean, s)
		}
		changed = changed || s != original || isCredential(s)
	}
	return clean.String(), changed
}

func isCredential(s Setting) bool {
	words := []string{"extraheader", "pass", "token", "secret", "apikey", "api-key", "cookie"}
	// A helper may be a line of shell with the password in it.
	return s.Section == "credential" || s.Section != "alias" && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(s.Key, word) })
}
