package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// The limits of a Wish.
const (
	mostWishedFiles    = 8
	mostWishedSettings = 1000
)

// Wish is what a run inside a sandbox asks for. It is only text, and all of it is untrusted.
type Wish struct {
	Home, Project, Folder string
	Files                 []WishedFile
	Flags                 []WishedFlag
}

// WishedFile is a policy file that was read inside.
type WishedFile struct {
	Name     string
	Contents []byte
}

// WishedFlag is a setting that was typed inside.
type WishedFlag struct {
	Key         Key
	Name, Value text.Raw
}

// Resolve gives the policy that was asked for. It reads no file and no variable.
func (w Wish) Resolve() (Policy, error) {
	if len(w.Files) > mostWishedFiles || len(w.Flags) > mostWishedSettings {
		return Policy{}, fmt.Errorf("a nested sandbox takes at most %d policy files and %d settings", mostWishedFiles, mostWishedSettings)
	}
	if !filepath.IsAbs(w.Home) || !filepath.IsAbs(w.Project) || !filepath.IsAbs(w.Folder) {
		return Policy{}, errors.New("the home folder, the project and the current folder need absolute paths")
	}
	// A person reads these names in a rule's place, and must not take one for a file of their own.
	source := func(name string) string { return "nested " + text.Clip(text.Line(name), 200) }
	var layer Layer
	for _, file := range w.Files {
		if len(file.Contents) > MaxFileSize {
			return Policy{}, fmt.Errorf("%s: a policy file can have at most %s", source(file.Name), text.Size(MaxFileSize))
		}
		parsed, err := Parse(source(file.Name), file.Contents, Places{Home: w.Home, Base: w.Project})
		if err != nil {
			return Policy{}, err
		}
		layer.Settings = append(layer.Settings, parsed.Settings...)
	}
	for _, flag := range w.Flags {
		if !slices.Contains(allKeys(), flag.Key) || tableParser(flag.Key) != nil && flag.Key != KeySecret {
			return Policy{}, fmt.Errorf("no flag sets %.80q", flag.Key)
		}
		if err := layer.Add(flag.Key, source(string(flag.Name)), string(flag.Value), Places{Home: w.Home, Base: w.Folder}); err != nil {
			return Policy{}, err
		}
	}
	if len(layer.Settings) > mostWishedSettings {
		return Policy{}, fmt.Errorf("a nested sandbox takes at most %d settings", mostWishedSettings)
	}
	for _, s := range layer.Settings {
		if reason := s.notNested(); reason != "" {
			return Policy{}, s.Origin.Errorf("%s cannot be had in a nested sandbox, %s", s.Key, reason)
		}
	}
	return Resolve(Policy{Network: Network{Mode: ModeAllowlist}}, Layer{}, layer)
}

// notNested says why a setting is refused inside a sandbox, with the fix, if it is.
func (s Setting) notNested() string {
	switch s.Key {
	case KeySecret:
		return "which gets no secrets; --allow opens the host without one"
	case KeyPersist:
		return "in which nothing persists; remove it"
	case KeyPublish:
		return "which has no ports on the host; remove it"
	case KeyDenyFiles:
		return "for which the host reads no file; put the names in " + string(KeyDeny)
	case KeyImage, KeyRoot, KeyProxy, KeyNoProxy, KeyProxyKey, KeyCA, KeyApprovalCommand, KeyAlways:
		return "which takes that from the sandbox around it; remove it"
	case KeyIsolation:
		if s.word != Container {
			return "which is always a container; remove it"
		}
	case KeyWorkspace:
		if Workspace(s.word) == Direct {
			return "unless it is a copy; --changes apply brings the changes back"
		}
	default:
	}
	return ""
}
