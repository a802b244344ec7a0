package text

import "strings"

// RedactURLs removes the credentials from every URL in some text. A lone user name goes
// too, since it is often a token, except in ssh URLs, which need it.
func RedactURLs(s string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(s, "://")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		out.WriteString("://")
		authority := after
		if end := strings.IndexAny(after, "/ \t\r\n\""); end >= 0 {
			authority = after[:end]
		}
		at := strings.LastIndexByte(authority, '@')
		if user, _, _ := strings.Cut(authority[:max(at, 0)], ":"); at >= 0 && strings.HasSuffix(before, "ssh") {
			out.WriteString(user + "@")
		}
		s = after[at+1:]
	}
}
