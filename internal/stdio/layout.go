package stdio

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// paint gives the bytes that draw the whole dialog. It uses no colour, so no palette can hide it.
func (d *dialog) paint(rows, columns int) []byte {
	var out []byte
	lines := d.layOut(rows, columns)
	for i, line := range lines {
		out = fmt.Appendf(out, "\x1b[%dH\x1b[2K%s", i+1, line)
	}
	return append(out, "\x1b[J"...)
}

// layOut gives at most rows lines, of which the last is the one being typed.
func (d *dialog) layOut(rows, columns int) []string {
	if columns != d.width {
		d.width, d.body = columns, d.wrapBody(columns)
	}
	head := wrap(strings.TrimSuffix("Paddock: "+text.Line(d.Mark), ": "), columns)
	for i, line := range head {
		head[i] = "\x1b[7m" + line + strings.Repeat(" ", max(0, columns-widthOf(line))) + "\x1b[m"
	}
	choices, help := d.wrapChoices(columns), wrap(d.help(), columns)
	// In a small window the help goes first, and then the choices' labels scroll with the text.
	const leastBody = 4
	room := func() int { return rows - len(head) - len(choices) - len(help) - 1 }
	if room() < min(leastBody, len(d.body)) {
		help = nil
	}
	body := d.body
	if room() < min(leastBody, len(d.body)) {
		body, choices = slices.Concat(body, choices), nil
	}
	input := d.inputLine(columns, choices == nil)
	if !d.listening {
		clear(choices)
		input = ""
	}
	lines := append(head, d.view(body, room(), columns)...)
	lines = append(append(append(lines, choices...), help...), input)
	return lines[max(0, len(lines)-rows):]
}

// view gives the part of the body that is in view, and says so if there is more.
func (d *dialog) view(body []string, room, columns int) []string {
	if d.page = len(body); d.page <= room {
		d.top = 0
		return append(body[:d.page:d.page], make([]string, min(1, room-d.page))...)
	}
	d.page = max(1, room-1)
	d.top = max(0, min(d.top, len(body)-d.page))
	end := d.top + d.page
	status := fmt.Sprintf("Lines %d-%d of %d: arrows and Space scroll", d.top+1, end, len(body))
	if len(status) > columns {
		status = fmt.Sprintf("%d-%d of %d", d.top+1, end, len(body))
	}
	return append(body[d.top:end:end], "\x1b[7m"+status+"\x1b[m")
}

// wrapBody indents every line of a value, so that none can pass for a label.
func (d *dialog) wrapBody(columns int) (lines []string) {
	for _, line := range wrap(text.Line(d.Title), columns) {
		lines = append(lines, "\x1b[1m"+line+"\x1b[m")
	}
	indent := 0
	for _, field := range d.Fields {
		indent = max(indent, widthOf(text.Line(field.Label))+2)
	}
	stacked := indent > columns/3
	if stacked {
		indent = 1
	}
	for _, field := range d.Fields {
		label := text.Line(field.Label)
		if stacked {
			lines, label = append(lines, wrap(label, columns)...), ""
		}
		for _, line := range wrap(text.Line(field.Value), columns-indent) {
			lines, label = append(lines, label+strings.Repeat(" ", indent-widthOf(label))+line), ""
		}
	}
	return lines
}

func (d *dialog) wrapChoices(columns int) (lines []string) {
	const gap = "   "
	for _, choice := range d.Choices {
		item := fmt.Sprintf("[%c] %s", choice.Key, text.Line(choice.Label))
		if last := len(lines) - 1; last >= 0 && widthOf(lines[last]+gap+item) <= columns {
			lines[last] += gap + item
		} else {
			lines = append(lines, wrap(item, columns)...)
		}
	}
	return lines
}

func (d *dialog) help() string {
	if d.hint != "" {
		return d.hint
	}
	help := "Type a letter, then Enter."
	for _, choice := range d.Choices {
		if choice.TakesNote {
			help += fmt.Sprintf(" With a note: %c TEXT.", choice.Key)
		}
	}
	if !d.Deadline.IsZero() {
		help += " Open until " + d.Deadline.Local().Format(time.TimeOnly) + "."
	}
	return help
}

// inputLine shows the end of what has been typed.
func (d *dialog) inputLine(columns int, withKeys bool) string {
	lead := "> "
	if withKeys {
		var keys []string
		for _, choice := range d.Choices {
			keys = append(keys, string(rune(choice.Key)))
		}
		lead = strings.Join(keys, "/") + lead
	}
	shown := d.line
	if widthOf(lead+shown) >= columns {
		lead += "..."
	}
	for shown != "" && widthOf(lead+shown) >= columns {
		_, size := utf8.DecodeRuneInString(shown)
		shown = shown[size:]
	}
	return lead + shown
}

// cellsOf never counts too few. Terminals disagree on many characters, and a short line loses nothing.
func cellsOf(c rune) int {
	if c < utf8.RuneSelf {
		return 1
	}
	return 2
}

func widthOf(s string) (cells int) {
	for _, c := range s {
		cells += cellsOf(c)
	}
	return cells
}

// wrap breaks text into lines, after a space if one is near. It drops nothing.
func wrap(s string, columns int) (lines []string) {
	for {
		end, afterSpace, cells := len(s), 0, 0
		for i, c := range s {
			if cells += cellsOf(c); cells > columns && i > 0 {
				end = i
				break
			}
			if c == ' ' && cells > columns/2 {
				afterSpace = i + 1
			}
		}
		if end == len(s) {
			return append(lines, s)
		}
		if afterSpace > 0 {
			end = afterSpace
		}
		lines, s = append(lines, s[:end]), s[end:]
	}
}
