package remote

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// Note adds a line to a trail: a word, and a value in JSON.
func Note(trail io.Writer, word string, value any) error {
	line, err := json.Marshal(value)
	if err == nil {
		// The first break ends a line that was cut short.
		_, err = fmt.Fprintf(trail, "\n%s %s\n", word, line)
	}
	return err
}

// LastNote gives the latest whole line of Note with a word, or nil.
func LastNote[T any](trail []byte, word string) (last *T, err error) {
	for line := range bytes.Lines(trail) {
		if line, ok := bytes.CutPrefix(line, []byte(word+" ")); ok && err == nil && json.Valid(line) {
			last = new(T)
			err = json.Unmarshal(line, last)
		}
	}
	return last, err
}
