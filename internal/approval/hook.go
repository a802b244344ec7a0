package approval

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/hostshell"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const mostOutput = 64 << 10

// Hook asks through a command of the user's, which gets the request as JSON. The command answers by what
// it prints, and never by its status: a notifier that has merely succeeded has approved nothing.
func Hook(script string, places policy.Places) Asker {
	return func(ctx context.Context, r Request) (Answer, error) {
		input, err := json.Marshal(r)
		if err != nil {
			return Answer{}, err
		}
		command := hostshell.Command(ctx, script, places.Home, places.Base)
		output := &hostshell.Output{Most: mostOutput}
		command.Stdin, command.Stdout = bytes.NewReader(append(input, '\n')), output
		command.Env = append(command.Env, "PADDOCK_REQUEST="+r.ID)
		// Away from the terminal, where it could draw over a prompt, and in a group that can be ended as one.
		command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
		if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return Answer{}, fmt.Errorf("the approval command failed (%w)", err)
		}
		answer, err := readAnswer(output.Data)
		if err != nil {
			return Answer{}, err
		}
		// A person's answer must not be lost for being long.
		const longestName = 200
		answer.Note = text.Clip(answer.Note, MostNote-len("..."))
		answer.By = text.Clip(cmp.Or(answer.By, "somebody"), longestName) + ", through the approval command"
		return answer, nil
	}
}

// readAnswer takes a JSON object, or a choice and a note. Anything else, such as a chat server's "ok", is no answer.
func readAnswer(output []byte) (answer Answer, err error) {
	said := strings.TrimSpace(strings.TrimPrefix(string(output), "\ufeff"))
	quoted := json.Unmarshal([]byte(said), &said) == nil
	var mistyped *json.UnmarshalTypeError
	switch err := json.Unmarshal([]byte(said), &answer); {
	case errors.As(err, &mistyped) && mistyped.Field != "":
		// The other fields were read. A no stands without this one.
		if answer.Choice = Choice(strings.ToLower(string(answer.Choice))); mistyped.Field == "answer" || answer.Allows() {
			return Answer{}, fmt.Errorf("in the approval command's answer, %q must be a string", mistyped.Field)
		}
	case err != nil:
		word := append(strings.Fields(said), "")[0]
		answer = Answer{Choice: Choice(word), Note: strings.TrimSpace(said[len(word):])}
		if strings.EqualFold(strings.TrimRight(word, ",.:;!"), string(No)) {
			answer.Choice = No
		} else if answer.Note != "" {
			// A sentence that happens to start with "once" or "always" is no yes.
			return Answer{}, nil
		}
	}
	switch answer.Choice = Choice(strings.ToLower(string(answer.Choice))); {
	case answer.Choice == "yes":
		return Answer{}, errors.New(`the approval command printed "yes", which does not say for how long; have it print once, sandbox or always`)
	case quoted && answer.Allows():
		return Answer{}, errors.New("the approval command printed its answer in quotes; have it print the bare word, as jq does with -r")
	case answer.Choice != No && !answer.Allows():
		return Answer{}, nil
	}
	return answer, nil
}
