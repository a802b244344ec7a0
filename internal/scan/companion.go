package scan

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/paddock-sandbox/paddock/internal/companion"
)

// SecretsCommand is the companion's subcommand that calls ServeSecrets. A request is a line with
// the sizes of a path and a text, and then both; the answer is a line of JSON.
const SecretsCommand = "secrets"

// Companion is a SecretFinder that starts the companion program when it is first needed. The zero value is ready.
type Companion struct {
	// Absent is why the program cannot be used, if it cannot. Find then finds nothing.
	Absent  error
	service *companion.Service
	started bool
}

// Find implements SecretFinder. A text on which the program fails is an error, and the next one starts it again.
func (c *Companion) Find(path string, text []byte) (matches []Match, err error) {
	if c.service == nil && c.Absent == nil {
		if c.service, err = companion.Start(SecretsCommand); err != nil && c.started {
			return nil, err
		}
		c.Absent, c.started = err, true
	}
	if c.Absent != nil {
		return nil, nil //nolint:nilerr // The caller tells of it once, and not for each file.
	}
	answer, err := c.service.Ask(fmt.Appendf(nil, "%d %d\n%s", len(path), len(text), path), text)
	if err == nil {
		err = json.Unmarshal(answer, &matches)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return matches, nil
}

// Close ends the program.
func (c *Companion) Close() {
	if c.service != nil {
		c.service.Close()
		c.service = nil
	}
}

// ServeSecrets answers a Companion until its input ends.
func ServeSecrets(finder SecretFinder, in io.Reader, out io.Writer) error {
	requests, answers := bufio.NewReader(in), json.NewEncoder(out)
	err := companion.Greet(out)
	for err == nil {
		var pathSize, textSize uint32
		if _, err := requests.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		if _, err := fmt.Fscanln(requests, &pathSize, &textSize); err != nil {
			return err
		}
		request := make([]byte, int(pathSize)+int(textSize))
		if _, err := io.ReadFull(requests, request); err != nil {
			return err
		}
		var matches []Match
		if matches, err = finder.Find(string(request[:pathSize]), request[pathSize:]); err == nil {
			err = answers.Encode(matches)
		}
	}
	return err
}
