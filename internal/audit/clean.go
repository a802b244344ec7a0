package audit

import (
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// The most bytes of a field that the record takes. Arguments count as one field.
const (
	longestField  = 4 << 10
	longestArgs   = 32 << 10
	longestPolicy = 1 << 20
	clipMark      = "[clipped]"
)

// clean makes an event fit to be stored. It clips after redacting, since half a secret would go unnoticed.
func (r *Redactor) clean(e *Event) {
	*e = r.Event(*e)
	for _, f := range e.fields() {
		if f.value == &e.Policy {
			e.clip(f.value, longestPolicy)
		} else {
			e.clip(f.value, longestField)
		}
	}
	if e.Policy != "" {
		// Of the text as stored: the digest of the original would let a weak password in it be guessed.
		e.Policy = strings.ToValidUTF8(e.Policy, "\uFFFD")
		e.Digest = Digest([]byte(e.Policy))
	}
	room := longestArgs
	for i, arg := range e.Args {
		// Each argument also takes its quotes and a comma.
		if room -= len(arg) + 3; room < 0 {
			rest := strings.Join(text.Convert[string](e.Args[i:]), " ")
			if e.clip(&rest, min(max(room+len(arg), 0), len(arg))); strings.HasSuffix(rest, clipMark) {
				e.Args = append(e.Args[:i:i], text.Raw(rest))
			}
			break
		}
	}
}

func (e *Event) clip(value *string, longest int) {
	if len(*value) <= longest {
		return
	}
	for back := 1; back < utf8.UTFMax && longest > 0 && !utf8.RuneStart((*value)[longest]); back++ {
		longest--
	}
	e.Clipped += int64(len(*value) - longest)
	*value = (*value)[:longest] + clipMark
}
