package audit

import (
	"strconv"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// encoder appends JSON. Package json would cost each start 0.2 ms for each type. Like omitempty,
// it leaves out zero values. It escapes all that a terminal would act on or would not show.
type encoder struct{ out []byte }

// next starts a member or, with no key, an element.
func (w *encoder) next(key string) {
	if n := len(w.out); n > 0 && w.out[n-1] != '{' && w.out[n-1] != '[' {
		w.out = append(w.out, ',')
	}
	if key != "" {
		w.out = append(append(append(w.out, '"'), key...), '"', ':')
	}
}

func (w *encoder) object(key string, members func()) {
	w.next(key)
	w.out = append(w.out, '{')
	members()
	w.out = append(w.out, '}')
}

func appendList[T any](w *encoder, key string, list []T, element func(T)) {
	if len(list) == 0 {
		return
	}
	w.next(key)
	w.out = append(w.out, '[')
	for _, value := range list {
		element(value)
	}
	w.out = append(w.out, ']')
}

func (w *encoder) number(key string, value int64) {
	if value != 0 {
		w.next(key)
		w.out = strconv.AppendInt(w.out, value, 10)
	}
}

func (w *encoder) time(key string, value time.Time) {
	w.next(key)
	w.out = append(value.UTC().AppendFormat(append(w.out, '"'), time.RFC3339Nano), '"')
}

func (w *encoder) text(key, value string) { w.field(key, value, free) }

func (w *encoder) field(key, value string, form form) {
	if value != "" {
		w.quote(key, value, form)
	}
}

func (w *encoder) raws(key string, list []text.Raw) {
	appendList(w, key, list, func(value text.Raw) { w.quote("", string(value), raw) })
}

func (w *encoder) quote(key, s string, form form) {
	const digits = "0123456789ABCDEF"
	w.next(key)
	out := append(w.out, '"')
	for s != "" {
		plain := 0
		for plain < len(s) && s[plain] >= ' ' && s[plain] <= '~' && s[plain] != '"' && s[plain] != '\\' && s[plain] != '%' {
			plain++
		}
		if out, s = append(out, s[:plain]...), s[plain:]; s == "" {
			break
		}
		c, size := utf8.DecodeRuneInString(s)
		switch {
		case form == raw && (c == '%' || c == utf8.RuneError && size == 1):
			out = append(out, '%', digits[s[0]>>4], digits[s[0]&15])
		case c == '"' || c == '\\':
			out = append(out, '\\', s[0])
		case c == '\n':
			out = append(out, '\\', 'n')
		case unicode.IsGraphic(c):
			out = utf8.AppendRune(out, c)
		default:
			for _, unit := range utf16.AppendRune(nil, c) {
				out = append(out, '\\', 'u', digits[unit>>12], digits[unit>>8&15], digits[unit>>4&15], digits[unit&15])
			}
		}
		s = s[size:]
	}
	w.out = append(out, '"')
}

func (w *encoder) findings(key string, list []control.Finding) {
	appendList(w, key, list, func(f control.Finding) {
		w.object("", func() {
			w.text("name", string(f.Name))
			w.text("grade", string(f.Grade))
			w.text("evidence", f.Evidence)
		})
	})
}

func (w *encoder) event(key string, e *Event) {
	w.object(key, func() {
		w.number("version", int64(e.Version))
		w.number("seq", e.Seq)
		w.time("time", e.Time)
		for _, f := range e.fields() {
			w.field(f.key, *f.value, f.form)
		}
		w.number("pid", int64(e.PID))
		w.number("parent", int64(e.Parent))
		w.number("caller", int64(e.Caller))
		w.number("port", int64(e.Port))
		w.number("sent", e.Sent)
		w.number("received", e.Received)
		w.number("count", e.Count)
		w.number("status", int64(e.Status))
		w.number("clipped", e.Clipped)
		w.raws("args", e.Args)
		w.raws("paths", e.Paths)
		w.findings("controls", e.Controls)
	})
}

func (w *encoder) events(key string, list []Event) {
	appendList(w, key, list, func(e Event) { w.event("", &e) })
}
