package main

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
)

type outcome string

const (
	red outcome = "red"
	// otherFailure is a test that failed without showing what the control is there to stop.
	otherFailure outcome = "failed otherwise"
	survived     outcome = "survived"
	skipped      outcome = "skipped"
	noSuchTest   outcome = "no such test"
	noBuild      outcome = "does not compile"
	notRun       outcome = "did not run"
)

type verdict struct {
	outcome         outcome
	message, output string
}

// judge reads what `go test -json` printed for a mutant.
func judge(m mutant, events string) verdict {
	var output strings.Builder
	// A test passes when a pattern matches none of its subtests, so only those at the pattern's depth count.
	anywhere, atDepth := map[string]bool{}, map[string]bool{}
	for line := range strings.Lines(events) {
		var event struct{ Action, Test, Output string }
		if json.Unmarshal([]byte(line), &event) != nil {
			event.Output = line
		}
		output.WriteString(event.Output)
		anywhere[event.Action] = true
		if event.Test != "" && strings.Count(event.Test, "/") == strings.Count(m.Subtests, "/") {
			atDepth[event.Action] = true
		}
	}
	v := verdict{output: output.String()}
	switch v.message = firstFailure(v.output); {
	case anywhere["build-fail"] || !anywhere["run"] && strings.Contains(v.output, "go build: "):
		v.outcome, v.message = noBuild, cmp.Or(compilerError.FindString(v.output), oneLine(v.output))
	case atDepth["fail"] && strings.Contains(oneLine(v.output), m.Shows):
		v.outcome = red
	case atDepth["fail"] || anywhere["fail"] && anywhere["run"]:
		v.outcome = otherFailure
	case anywhere["fail"] || !anywhere["pass"]:
		v.outcome, v.message = notRun, oneLine(v.output)
	case atDepth["pass"]:
		v.outcome = survived
	case anywhere["skip"]:
		v.outcome = skipped
	default:
		v.outcome, v.message = noSuchTest, m.Test+m.Subtests
	}
	return v
}

var (
	compilerError = regexp.MustCompile(`\S+:\d+:\d+: .*`)
	messageStart  = regexp.MustCompile(`(?m)^\s+\w+\.go:\d+: `)
	messageEnd    = regexp.MustCompile(`(?m)^\s*(---|===) `)
	// preamble is what comes before a failure: the log of a command, or the status of a lab's process.
	preamble = regexp.MustCompile(`\n\s*status -?\d+\n\s*stdout: |^exit status \d+\n`)
)

func firstFailure(output string) string {
	for i, message := range messageStart.Split(output, -1) {
		if i > 0 && !preamble.MatchString(message) {
			return oneLine(messageEnd.Split(message, 2)[0])
		}
	}
	return ""
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }
