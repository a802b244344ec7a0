package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/command"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// The keys of approvals. KeyAlways is a table, of which there can be many.
const (
	KeyApprovalTimeout Key = "approval.timeout"
	KeyApprovalCommand Key = "approval.command"
	KeyAlways          Key = "always"
)

// How a scope starts, and what joins several.
const (
	commandScope = "command "
	connectScope = "connect "
	requestScope = "request "
	scopeJoint   = " and "
)

// Approval is how a person is asked.
type Approval struct {
	// Timeout is zero if it is not set.
	Timeout time.Duration
	// Command is for the host's shell.
	Command string
	Always  []Always
}

// Always is a lasting yes.
type Always struct {
	// Project is empty for every project.
	Project string
	Scope   string
	Origin  Origin
	// elsewhere says that it is for another project than the one that the policy was read for.
	elsewhere bool
}

func (a Always) String() string {
	if a.Project == "" {
		return a.Scope + ", in every project"
	}
	return a.Scope + ", in " + a.Project
}

// Answered reports whether the user has said "always" to a verdict that asks, and where.
func (a Approval) Answered(project string, v Verdict) (Origin, bool) {
	for _, always := range a.Always {
		if v.Action == Ask && !v.Fixed && always.Scope == v.Scope && (always.Project == "" || always.Project == filepath.Clean(project)) {
			return always.Origin, true
		}
	}
	return Origin{}, false
}

func parseApprovalTimeout(value string) (int64, error) {
	timeout, err := ParseLimit(control.Timeout, value)
	if err != nil || timeout == 0 {
		return 0, fmt.Errorf("cannot use %q: write a time with its unit, such as 30s, 5m or 1h", value)
	}
	return timeout, nil
}

func parseHostCommand(value string) (string, error) {
	if value = strings.TrimSpace(value); value == "" || strings.ContainsRune(value, 0) {
		return "", errors.New("it is empty, or has a NUL byte; write a command for the shell")
	}
	return value, nil
}

func parseAlways(t *table) []fmt.Stringer {
	var always Always
	t.require("allow")
	t.one("project", func(value string) (err error) {
		// A folder's real name may have what parsePath takes for a wildcard or a variable.
		switch {
		case filepath.IsAbs(value):
			always.Project = filepath.Clean(value)
		case strings.HasPrefix(value, "~"):
			always.Project, err = parsePath(value, t.places)
		default:
			err = fmt.Errorf("%q must start with / or ~/; leave the key out for every project", value)
		}
		always.elsewhere = always.Project != t.places.Base
		return err
	})
	var answers []fmt.Stringer
	t.each("allow", func(value string) (err error) {
		always.Scope, err = parseScope(value)
		answers = append(answers, always)
		return err
	})
	return answers
}

// parseScope gives a scope as a verdict would spell it.
func parseScope(typed string) (string, error) {
	kind, rest, _ := strings.Cut(strings.TrimSpace(typed), " ")
	kind, rest = strings.ToLower(kind)+" ", strings.TrimSpace(rest)
	if !slices.Contains([]string{commandScope, connectScope, requestScope}, kind) || rest == "" || rest != text.Line(rest) {
		return "", fmt.Errorf(`cannot read %.200q: write what the prompt showed, such as "command git push" or "connect db.example.com:5432"`, typed)
	}
	if pattern, err := command.ParsePattern(rest); kind == commandScope && err == nil && !strings.Contains(rest, scopeJoint) {
		rest = pattern.String()
	}
	if kind == connectScope {
		host, err := ParseHost(rest)
		if err != nil || host.wildcard || host.first == 0 || host.first != host.last || host.prefix.IsValid() && !host.prefix.IsSingleIP() {
			return "", fmt.Errorf(`cannot read %.200q: write one host and its port, such as "connect example.com:443"; patterns go in %s`, typed, KeyAllow)
		}
		rest = host.String()
	}
	return kind + rest, nil
}
