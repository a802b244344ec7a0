// Package secret fetches the values of a policy's secrets, on the host, and makes their placeholders.
package secret

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
	"unicode"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostshell"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// The limits of a secret.
const (
	MaxSize = policy.MaxSecretSize
	// commandTime leaves a person the time to unlock a password manager.
	commandTime = 2 * time.Minute
)

// Secret is a policy's secret with its value. All for one variable have the same Placeholder.
type Secret struct {
	policy.Secret
	Value, Placeholder string
}

// Load fetches each source once. No error holds a value.
func Load(declared []policy.Secret, places policy.Places) ([]Secret, error) {
	var secrets []Secret
	values, placeholders := map[policy.Source]string{}, map[string]string{}
	for _, d := range declared {
		if values[d.Source] == "" {
			value, err := fetch(d.Source, places)
			if err != nil {
				return nil, d.Host.Origin.Errorf("cannot get the secret %s from %s: %w", d.Variable, d.Source, err)
			}
			values[d.Source] = value
		}
		if placeholders[d.Variable] == "" {
			placeholders[d.Variable] = "paddock-placeholder-" + strings.ToLower(rand.Text())
		}
		secrets = append(secrets, Secret{d, values[d.Source], placeholders[d.Variable]})
	}
	return secrets, nil
}

// ReadFile reads a file that holds one secret value.
func ReadFile(path string) (string, error) { return fetch(policy.Source{File: path}, policy.Places{}) }

func fetch(source policy.Source, places policy.Places) (string, error) {
	var data []byte
	var err error
	switch {
	case source.File != "":
		data, err = files.Read(source.File, MaxSize)
	case source.Command != "":
		data, err = run(source.Command, places)
	default:
		data = []byte(os.Getenv(source.Variable))
	}
	value := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	switch {
	case err != nil:
		return "", err
	case value == "" && source.Variable != "":
		return "", errors.New("it is not set; export it first")
	case value == "":
		return "", errors.New("there is nothing in it")
	case len(data) > MaxSize:
		return "", fmt.Errorf("it is larger than the limit of %d KiB", MaxSize>>10)
	case strings.ContainsFunc(value, unicode.IsControl):
		return "", errors.New("it has several lines or a control character; it must be the value alone, in UTF-8")
	}
	return value, nil
}

func run(script string, places policy.Places) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTime)
	defer cancel()
	command, output := hostshell.Command(ctx, script, places.Home, places.Base), &hostshell.Output{Most: MaxSize}
	command.Stdout, command.Stderr = output, os.Stderr
	err := command.Run()
	switch {
	case len(output.Data) > MaxSize, errors.Is(err, exec.ErrWaitDelay):
		// The caller tells of the size. An agent that the command started may hold its output open.
		return output.Data, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("it did not finish in %v", commandTime)
	}
	return output.Data, err
}
