package secrets

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

type window struct{ start, end int }

// windows gives the parts of a text in which a rule can match. Keywords such as "key" are in
// every file, but on few of its lines.
func (r rule) windows(lower []byte) []window {
	// Between a name and its value, rules allow this much white space, which may end the line.
	const gap = 8
	source := []byte(strings.ToLower(r.Regex))
	spansLines := containsAny(source, []string{`\s\s`, `(?s`, `[\r\n]`, `\s*`, `\s+`})
	if spansLines || !containsAny(bytes.ReplaceAll(source, []byte(`\`), nil), r.Keywords) {
		return []window{{0, len(lower)}}
	}
	var all, merged []window
	for _, keyword := range r.Keywords {
		word := []byte(strings.ToLower(keyword))
		for at := 0; ; {
			i := bytes.Index(lower[at:], word)
			if i < 0 {
				break
			}
			start := bytes.LastIndexByte(lower[:at+i], '\n') + 1
			at = lineEnd(lower, at+i)
			all = append(all, window{start, lineEnd(lower, min(at+gap, len(lower)))})
		}
	}
	slices.SortFunc(all, func(a, b window) int { return cmp.Compare(a.start, b.start) })
	for _, w := range all {
		if last := len(merged) - 1; last >= 0 && w.start < merged[last].end {
			merged[last].end = max(merged[last].end, w.end)
		} else {
			merged = append(merged, w)
		}
	}
	return merged
}

func lineEnd(text []byte, offset int) int {
	if i := bytes.IndexByte(text[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(text)
}
