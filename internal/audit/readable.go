package audit

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// eventLine is a line of the readable log, on which nothing can steer a terminal or pass for another line.
type eventLine []byte

// add appends a value between two labels, unless it is empty.
func (l *eventLine) add(before, value, after string) {
	if value == "" {
		return
	}
	if !text.IsPlain(value) {
		value = text.Line(value)
	}
	*l = append(append(append(*l, before...), value...), after...)
}

func (l *eventLine) number(before string, value int64, after string) {
	if value != 0 {
		*l = append(strconv.AppendInt(append(*l, before...), value, 10), after...)
	}
}

func (l *eventLine) words(words []text.Raw) {
	for _, word := range words {
		bare := word != ""
		for i := 0; bare && i < len(word); i++ {
			bare = word[i] > ' ' && word[i] <= '~' && word[i] != '\'' && word[i] != '"'
		}
		if bare {
			*l = append(append(*l, ' '), word...)
		} else {
			l.add(" '", strings.ReplaceAll(string(word), "'", `'\''`)+"'", "")
		}
	}
}

func (l *eventLine) padTo(width int) {
	for len(*l) < width {
		*l = append(*l, ' ')
	}
}

// QuoteWords gives a command as a readable line has it.
func QuoteWords(words []text.Raw) string {
	var l eventLine
	l.words(words)
	return strings.TrimPrefix(string(l), " ")
}

// AppendReadable gives an event as one line: time, kind, verdict, what, and then the circumstances.
func AppendReadable(buffer []byte, e *Event) []byte {
	const kindEnd, verdictEnd = 21, 27
	l := eventLine(e.Time.Local().AppendFormat(buffer, "15:04:05.000"))
	l.add(" ", string(e.Kind), "")
	l.padTo(kindEnd)
	l.add(" ", string(e.Verdict), "")
	l.padTo(verdictEnd)
	l.number(" [", int64(e.PID), "]")
	l.describe(*e)
	l.add(" in ", string(e.Dir), "")
	l.describeCircumstances(e)
	return append(l, '\n')
}

// Readable gives two parts of that line: what happened, and the circumstances but for the folder.
func (e *Event) Readable() (what, circumstances string) {
	var l eventLine
	l.describe(*e)
	split := len(l)
	l.describeCircumstances(e)
	return strings.TrimPrefix(string(l[:split]), " "), strings.TrimLeft(string(l[split:]), ":; ")
}

func (l *eventLine) describe(e Event) {
	switch e.Kind {
	case Start:
		l.add(" ", e.Name, e.Time.Local().Format(" on 2006-01-02 MST:"))
	case Controls:
		for _, finding := range e.Controls {
			l.add(" ", string(finding.Name)+"="+string(finding.Grade), "")
		}
	case End:
		l.add(" ", e.Name, ", status "+strconv.Itoa(e.Status))
	case Loss:
		l.number(" ", e.Count, "")
		l.add(" ", e.Name, " events")
	case Flag, Limit:
		l.add(" ", e.Name, "")
	case Apply, Undo, Discard:
		l.words(e.Paths)
	default:
		l.describeStep(&e)
	}
	l.words(e.Args)
}

func (l *eventLine) describeCircumstances(e *Event) {
	l.add(" by ", e.By, "")
	l.add(": ", e.Reason, "")
	l.add("; note: ", e.Note, "")
	l.add(" (rule: ", e.Rule, ")")
	l.add(" (request ", e.Request, ")")
	l.number(" (", e.Clipped, " bytes clipped)")
}

func (l *eventLine) describeStep(e *Event) {
	l.add(" ", e.Answer, "")
	l.add(" ", e.Name, "")
	l.add(" ", e.Call, "")
	l.add(" ", e.Method, "")
	if strings.Contains(e.Host, ":") && e.Port != 0 {
		l.add(" [", e.Host, "]")
	} else {
		l.add(" ", e.Host, "")
	}
	l.number(":", int64(e.Port), "")
	if e.Host != "" {
		l.add("", string(e.Path), "")
	} else {
		l.add(" ", string(e.Path), "")
	}
	l.add(" ", e.Protocol, "")
	l.add(" at ", e.Commit, "")
	l.add(" sha256:", e.Digest[:min(len(e.Digest), 12)], "")
	if e.Sent != 0 || e.Received != 0 {
		l.add(" sent ", text.Size(e.Sent), ", received "+text.Size(e.Received))
	}
	l.number(" (", e.Count, " times)")
	// The arguments are the process's own word, so the file that ran comes first.
	switch program := string(e.Program); {
	case len(e.Args) == 0:
		l.add(" ", program, "")
	case program == string(e.Args[0]) || filepath.Base(program) == string(e.Args[0]):
		l.words([]text.Raw{e.Program})
		e.Args = e.Args[1:]
	default:
		l.add(" ", program, " as")
	}
}
