package command

import (
	"slices"
	"strings"
)

// has reports whether the call has a pattern's options, anywhere, and starts with its words.
func (r *reading) has(wanted arguments) bool {
	words := wanted.texts()
	// Backwards, so that dropping a word moves none that an earlier option points to.
	for _, want := range slices.Backward(wanted.options) {
		switch {
		case want.next > 0 && r.hasOption(want.name, wanted.words[want.next-1].text, true):
			words = slices.Delete(words, want.next-1, want.next)
		case !r.hasOption(want.name, want.value, want.hasValue):
			return false
		}
	}
	return r.hasWords(words)
}

func (r *reading) hasOption(name, value string, needsValue bool) bool {
	return slices.ContainsFunc(r.options, func(o option) bool {
		return (glob(name, o.name) || glob(name, o.typed)) &&
			(!needsValue || o.hasValue && glob(value, o.value) || o.next > 0 && glob(value, r.words[o.next-1].text))
	})
}

func (r *reading) hasWords(wanted []string) bool {
	if r.tool.anyOrder {
		return !slices.ContainsFunc(wanted, func(want string) bool {
			return want != anyWords && !slices.ContainsFunc(r.words, func(w word) bool { return glob(want, w.text) })
		})
	}
	// Bit i says that the words so far can be read as the first i of those wanted.
	reached := uint64(1)
	for next := 0; reached != 0; next++ {
		for i, want := range wanted {
			if want == anyWords && reached&(1<<i) != 0 {
				reached |= 1 << (i + 1)
			}
		}
		if done := reached&(1<<len(wanted)) != 0; done || next == len(r.words) {
			return done
		}
		before, w := reached, r.words[next]
		reached = 0
		for i, want := range wanted {
			if before&(1<<i) == 0 {
				continue
			}
			if w.doubtful || want == anyWords {
				reached |= 1 << i
			}
			if glob(want, w.text) {
				reached |= 1 << (i + 1)
			}
		}
	}
	return false
}

// glob matches with * for any text, slashes included. It never backtracks.
func glob(pattern, text string) bool {
	first, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, first)
	for ok {
		var part string
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}
