package audit

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// Decode reads one line of a record.
func Decode(line []byte) (Event, error) {
	var e Event
	if d := (decoder{rest: string(line)}); d.event(&e) {
		return e, nil
	}
	e = Event{}
	return e, json.Unmarshal(line, &e)
}

// decoder reads the commonest lines several times faster than package json, and gives up on any other.
type decoder struct {
	rest   string
	failed bool
}

func (d *decoder) skip(token byte) bool {
	if d.failed || d.rest == "" || d.rest[0] != token {
		return false
	}
	d.rest = d.rest[1:]
	return true
}

func (d *decoder) expect(token byte) { d.failed = !d.skip(token) }

func (d *decoder) text(form form) string {
	d.expect('"')
	for i := range len(d.rest) {
		if c := d.rest[i]; c == '"' {
			value := d.rest[:i]
			d.rest = d.rest[i+1:]
			return value
		} else if c < ' ' || c == '\\' || c == '%' && form == raw {
			break
		}
	}
	d.failed = true
	return ""
}

func (d *decoder) number(bits int) int64 {
	end := max(strings.IndexAny(d.rest, ",}"), 0)
	value, err := strconv.ParseUint(d.rest[:end], 10, bits)
	d.failed, d.rest = d.failed || err != nil || d.rest[0] == '0', d.rest[end:]
	return int64(value)
}

func (d *decoder) raws() []text.Raw {
	d.expect('[')
	list := make([]text.Raw, 0, 16)
	for more := true; more; more = d.skip(',') {
		list = append(list, text.Raw(d.text(raw)))
	}
	d.expect(']')
	return list
}

func (d *decoder) event(e *Event) bool {
	d.failed = !utf8.ValidString(d.rest)
	d.expect('{')
	all := e.fields()
	// Strings come in the order of the table.
	fields := all[:]
	for more := true; more; more = d.skip(',') {
		key := d.text(fixed)
		d.expect(':')
		switch key {
		case "seq":
			e.Seq = d.number(63)
		case "time":
			d.failed = e.Time.UnmarshalText([]byte(d.text(fixed))) != nil || d.failed
		case "pid":
			e.PID = int(d.number(31))
		case "caller":
			e.Caller = int(d.number(31))
		case "parent":
			e.Parent = int(d.number(31))
		case "port":
			e.Port = uint16(d.number(16))
		case "sent":
			e.Sent = d.number(63)
		case "received":
			e.Received = d.number(63)
		case "args":
			e.Args = d.raws()
		default:
			for len(fields) > 0 && fields[0].key != key {
				fields = fields[1:]
			}
			if len(fields) == 0 {
				return false
			}
			*fields[0].value = d.text(fields[0].form)
		}
	}
	return !d.failed && d.rest == "}\n"
}
