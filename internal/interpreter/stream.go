package interpreter

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// LargestResult is the size of the largest event, as JSON.
const LargestResult = 32 << 20

// Event is one thing that a run has to tell, in the form that E2B's clients read.
type Event struct {
	// Type is number_of_executions, stdout, stderr, result or error.
	Type      string    `json:"type"`
	Count     int       `json:"execution_count,omitempty"`
	Text      string    `json:"text,omitempty"`
	Timestamp time.Time `json:"timestamp,omitzero"`
	*Failure
	*Result
}

// Failure is an exception, or another reason why code did not finish.
type Failure struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// Result is a value, in each form that it has beside Text. Pictures are in base64.
type Result struct {
	// IsMain is set for the last expression, and not for what was displayed.
	IsMain     bool            `json:"is_main_result"`
	HTML       string          `json:"html,omitempty"`
	Markdown   string          `json:"markdown,omitempty"`
	SVG        string          `json:"svg,omitempty"`
	LaTeX      string          `json:"latex,omitempty"`
	JavaScript string          `json:"javascript,omitempty"`
	PNG        string          `json:"png,omitempty"`
	JPEG       string          `json:"jpeg,omitempty"`
	PDF        string          `json:"pdf,omitempty"`
	JSON       json.RawMessage `json:"json,omitempty"`
	Data       json.RawMessage `json:"data,omitempty"`
	Chart      json.RawMessage `json:"chart,omitempty"`
	Extra      json.RawMessage `json:"extra,omitempty"`
}

// endType is the event that a kernel writes to both streams when it is ready, and after each run.
const endType = "end"

func failure(name, value string) Event {
	return Event{Type: "error", Failure: &Failure{name, value, ""}}
}

// stream takes a kernel's events out of one of its outputs. An event comes in pieces that a pipe writes whole:
// the mark, then "+" or for the last piece ".", some of the JSON, and a newline.
type stream struct {
	name string
	mark []byte
	// held may be the start of a piece or of a character.
	held, event []byte
	tooLarge    bool
}

func (s *stream) take(data []byte, tell func(Event)) {
	const longestPiece = 8 << 10
	s.held = append(s.held, data...)
	for {
		printed, rest, marked := bytes.Cut(s.held, s.mark)
		if !marked {
			printed = printed[:len(printed)-s.unfinished(printed)]
		}
		if s.held = s.held[len(printed):]; len(printed) > 0 {
			tell(Event{Type: s.name, Text: strings.ToValidUTF8(string(printed), "\ufffd"), Timestamp: time.Now().UTC()})
		}
		piece, rest, whole := bytes.Cut(rest, []byte("\n"))
		if !whole && len(piece) <= longestPiece {
			return
		}
		if s.held = rest; len(piece) > 0 {
			s.add(piece, tell)
		}
	}
}

// unfinished counts the last bytes that may begin a mark, or are a part of a character.
func (s *stream) unfinished(printed []byte) int {
	for size := min(len(printed), len(s.mark)); size > 0; size-- {
		tail := printed[len(printed)-size:]
		if bytes.HasPrefix(s.mark, tail) || size < utf8.UTFMax && utf8.RuneStart(tail[0]) && !utf8.FullRune(tail) {
			return size
		}
	}
	return 0
}

func (s *stream) add(piece []byte, tell func(Event)) {
	if s.event = append(s.event, piece[1:]...); len(s.event) > LargestResult {
		s.event, s.tooLarge = nil, true
	}
	if piece[0] == '+' {
		return
	}
	var event Event
	switch err := json.Unmarshal(s.event, &event); {
	case s.tooLarge:
		tell(failure("ResultTooLarge", "a result can have at most "+text.Size(LargestResult)+"; write it to a file"))
	case err == nil && (event.Type == endType || event.Type == "result" && event.Result != nil || event.Type == "error" && event.Failure != nil):
		tell(event)
	default:
		tell(failure("UnreadableResult", "the kernel's result was not of a known form"))
	}
	s.event, s.tooLarge = nil, false
}
