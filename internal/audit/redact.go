package audit

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	// Redacted stands in for a secret.
	Redacted = "[redacted]"
	// shortestValue is the length below which a value would be found in other text by chance.
	shortestValue = 6
	// separator joins arguments, which cannot hold it, so that they are searched as one text.
	separator = "\x00"
)

// Redactor takes secrets out of text: the values that it was given, and whatever looks like a
// credential. It is safe for concurrent use. A nil Redactor knows no values.
type Redactor struct{ values []string }

// NewRedactor gives a Redactor that knows some values, also in their commonest encodings.
func NewRedactor(values ...string) *Redactor {
	r := &Redactor{}
	for _, value := range values {
		if len(value) >= shortestValue {
			// Host names are kept in lower case.
			r.values = append(r.values, value, strings.ToLower(value), url.QueryEscape(value), base64.RawStdEncoding.EncodeToString([]byte(value)))
			r.values = append(r.values, withinBase64(value)...)
		}
	}
	slices.Sort(r.values)
	r.values = slices.Compact(r.values)
	return r
}

// withinBase64 gives the digits that a value alone decides when it is encoded with other text, such as
// a user's name before it. Those differ with its place in a group of three bytes.
func withinBase64(value string) (forms []string) {
	for before := range 3 {
		digits := base64.RawStdEncoding.EncodeToString(append(make([]byte, before), value...))
		forms = append(forms, digits[(8*before+5)/6:8*(before+len(value))/6])
	}
	return forms
}

// span is a range of bytes.
type span struct{ start, end int }

// Text redacts any text. All is found before anything is replaced, since a known value such as
// "postgres" may be the very word by which another secret is found.
func (r *Redactor) Text(s string) string {
	found := append(findCredentials(s), r.findValues(s)...)
	if len(found) == 0 {
		return s
	}
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	var out strings.Builder
	copied := 0
	for _, secret := range found {
		if secret.start >= copied {
			out.WriteString(s[copied:secret.start])
			out.WriteString(Redacted)
		}
		copied = max(copied, secret.end)
	}
	out.WriteString(s[copied:])
	return out.String()
}

func (r *Redactor) findValues(s string) (found []span) {
	if r == nil {
		return nil
	}
	for _, value := range r.values {
		for at := 0; ; {
			n := strings.Index(s[at:], value)
			if n < 0 {
				break
			}
			at += n + len(value)
			found = append(found, span{at - len(value), at})
		}
	}
	return found
}

// Args redacts a command, in which one argument may say that the next is a secret. It leaves args as it is.
func (r *Redactor) Args(args []text.Raw) []text.Raw {
	joined := strings.Join(text.Convert[string](args), separator)
	if redacted := r.Text(joined); redacted != joined {
		return text.Convert[text.Raw](strings.Split(redacted, separator))
	}
	return args
}

// Event redacts every field that could hold text from outside.
func (r *Redactor) Event(e Event) Event {
	for _, f := range e.fields() {
		if f.form != fixed && *f.value != "" {
			*f.value = r.Text(*f.value)
		}
	}
	e.Args, e.Paths = r.Args(e.Args), slices.Clone(e.Paths)
	for i, path := range e.Paths {
		e.Paths[i] = text.Raw(r.Text(string(path)))
	}
	return e
}

// SecretName reports whether the name of a variable, an option or a header says that its value is a secret.
func SecretName(name string) bool {
	const longest = 80
	if len(name) > longest {
		return false
	}
	found, last := false, ""
	for word := range strings.FieldsFuncSeq(name, func(c rune) bool { return c == '_' || c == '-' || c == '.' }) {
		found, last = found || isSecretWord(word, last), word
	}
	// These say where a secret is, or what kind.
	return found && !isAny(last, "file", "path", "dir", "url", "uri", "name", "id", "type", "stdin", "fd", "sock", "helper", "env", "command")
}

func isSecretWord(word, before string) bool {
	for _, ending := range [...]string{"password", "passwd", "passphrase", "token", "secret", "apikey", "accesskey", "secretkey", "privatekey", "storepass", "keypass"} {
		if len(word) >= len(ending) && word[len(word)-1]|0x20 == ending[len(ending)-1] && strings.EqualFold(word[len(word)-len(ending):], ending) {
			return true
		}
	}
	return isAny(word, "auth", "authorization", "cookie", "credential", "credentials", "pass") ||
		before != "" && (word == "KEY" || word == "PAT" || isAny(word, "pwd", "signature") ||
			isAny(word, "key") && isAny(before, "api", "access", "account", "private", "license", "master", "encryption", "subscription"))
}

func isAny(word string, choices ...string) bool {
	for _, choice := range choices {
		if len(word) == len(choice) && strings.EqualFold(word, choice) {
			return true
		}
	}
	return false
}
