package policy

import (
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Secret is a value that the gateway puts into requests to one host. The guest's Variable holds a placeholder.
type Secret struct {
	Variable string
	Host     Host
	// PlainHTTP lets the value travel without TLS.
	PlainHTTP bool
	// Header is in canonical form. User, if set, is the only name that Basic authentication may carry.
	Header, User string
	Source       Source
}

// Source is where a secret's value comes from. Exactly one field is set.
type Source struct {
	Variable, File string
	// Command is for the shell.
	Command string
}

func (s Source) String() string {
	switch {
	case s.File != "":
		return "the file " + s.File
	case s.Command != "":
		return "its command"
	}
	return "the variable " + s.Variable
}

func (s Secret) String() string {
	scheme := ""
	if s.PlainHTTP {
		scheme = "http://"
	}
	return fmt.Sprintf("%s, from %s, in the %s header to %s%s", s.Variable, s.Source, s.Header, scheme, s.Host)
}

const defaultSecretHeader = "Authorization"

// parseSecretFlag reads VAR[:HEADER]=HOST. No error quotes what follows the sign, which people take for the value.
func parseSecretFlag(value string) (Secret, error) {
	name, host, _ := strings.Cut(value, "=")
	variable, header, hasHeader := strings.Cut(name, ":")
	s := Secret{Variable: variable, Header: defaultSecretHeader, Source: Source{Variable: variable}}
	err := s.setHost(host)
	// A key would pass for a name of one label.
	if err != nil || checkVariableName(variable) != nil || !strings.ContainsAny(host, ".:") && !s.Host.isLocalhost() {
		return s, errors.New("write VAR=HOST, such as API_TOKEN=api.example.com: the variable that holds the value, and the host that may get it")
	}
	if hasHeader {
		err = s.setHeader(header)
	}
	return s, err
}

func (s *Secret) setHost(value string) (err error) {
	value = strings.ToLower(strings.TrimSpace(value))
	value, s.PlainHTTP = strings.CutPrefix(value, "http://")
	s.Host, err = ParseHost(strings.TrimSuffix(strings.TrimPrefix(value, "https://"), "/"))
	return err
}

func (s *Secret) setHeader(value string) error {
	s.Header = textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(value))
	framing := []string{"Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade", "Keep-Alive", "Proxy-Authorization"}
	if !httpguts.ValidHeaderFieldName(s.Header) || slices.Contains(framing, s.Header) {
		return errors.New("that header cannot carry a secret; write just a name, such as X-Api-Key")
	}
	return nil
}

// parseSecret gives a Secret for each of a table's hosts.
func parseSecret(t *table) []fmt.Stringer {
	s := Secret{Header: defaultSecretHeader}
	t.require("env", "hosts")
	t.one("env", func(value string) error {
		s.Variable = value
		return checkVariableName(value)
	})
	t.one("header", s.setHeader)
	t.one("user", func(value string) error {
		if s.User = value; strings.Contains(value, ":") {
			return errors.New("write the user's name alone")
		}
		return nil
	})
	source := func(key string, set func(string) error) {
		t.one(key, func(value string) error {
			if s.Source != (Source{}) {
				return errors.New("a secret has one source; keep one of from_env, file and command")
			}
			return set(value)
		})
	}
	source("from_env", func(value string) error {
		s.Source.Variable = value
		return checkVariableName(value)
	})
	source("file", func(value string) (err error) {
		s.Source.File, err = parsePath(value, t.places)
		return err
	})
	source("command", func(value string) (err error) {
		s.Source.Command, err = parseHostCommand(value)
		return err
	})
	if s.Source == (Source{}) {
		s.Source.Variable = s.Variable
	}
	var secrets []fmt.Stringer
	t.each("hosts", func(value string) error {
		err := s.setHost(value)
		secrets = append(secrets, s)
		return err
	})
	return secrets
}

// runsCommand reports whether only the user's own file may have the setting: it runs on the host, or speaks for the user.
func (s Setting) runsCommand() bool {
	secret, ok := s.entry.(Secret)
	return ok && secret.Source.Command != "" || s.Key == KeyApprovalCommand || s.Key == KeyAlways
}

// checkNoCommands is for every layer but the user's own file.
func (l Layer) checkNoCommands(userFile string) error {
	for _, s := range l.Settings {
		switch {
		case s.Key == KeyApprovalCommand:
			return s.Origin.Errorf("%s runs on the host, so only your own file can have it; move it to %s", s.Key, userFile)
		case s.Key == KeyAlways:
			return s.Origin.Errorf("[[%s]] is your own answer, so only your own file can have it; move it to %s", s.Key, userFile)
		case s.runsCommand():
			return s.Origin.Errorf("a secret's command runs on the host, so only your own file can have one; move this [[secret]] to %s", userFile)
		}
	}
	return nil
}
