package image

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Name stands for an image.
type Name struct {
	Version int `json:"version"`
	// Name has a tag or a digest. Aliases are its longer spellings.
	Name    string   `json:"name"`
	Aliases []string `json:"aliases,omitempty"`
	ID      string   `json:"id"`
	// Digests are those of the index and the manifest that it came by, if it did.
	Digests []string  `json:"digests,omitempty"`
	Added   time.Time `json:"added"`
}

// Split takes a name apart. Only a tag's letter case counts, and one with neither a tag nor a digest has the tag "latest".
func Split(typed string) (repository, tag, digest string) {
	repository, digest, _ = strings.Cut(strings.TrimSpace(typed), "@")
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		repository, tag = repository[:colon], repository[colon+1:]
	} else if digest == "" {
		tag = "latest"
	}
	return strings.ToLower(repository), tag, strings.ToLower(digest)
}

// Spell gives the one spelling of a name. Beside a digest, a tag is only a remark.
func Spell(typed string) string {
	repository, tag, digest := Split(typed)
	if digest != "" {
		return repository + "@" + digest
	}
	return repository + ":" + tag
}

func (s Store) nameFile(name string) string {
	const digits = 24
	return s.path("names", Hex(DigestOf([]byte(name)))[:digits]+".json")
}

func loadName(path string) (name Name, err error) {
	if err = files.LoadJSON(path, version, &name); err == nil && !IsDigest(name.ID) {
		err = fmt.Errorf("%s is damaged: it names no image", path)
	}
	return name, err
}

// Names lists those that can be read, in order, and tells of any others.
func (s Store) Names() ([]Name, error) {
	var names []Name
	var errs []error
	for _, file := range files.List(s.path("names")) {
		if filepath.Ext(file) != ".json" {
			continue
		}
		if name, err := loadName(s.path("names", file)); err == nil {
			names = append(names, name)
		} else if !files.Missing(err) {
			errs = append(errs, err)
		}
	}
	slices.SortFunc(names, func(a, b Name) int { return strings.Compare(a.Name, b.Name) })
	return names, errors.Join(errs...)
}

// MissingError says that the store has no such image.
type MissingError struct {
	Typed string
	// Near, if set, is a name that it has.
	Near string
}

func (e *MissingError) Error() string {
	typed := text.Line(text.ShellWord(e.Typed))
	if e.Near != "" {
		return fmt.Sprintf("there is no image %s; did you mean %s? If not, `paddock image pull %[1]s` gets it", typed, e.Near)
	}
	return fmt.Sprintf("there is no image %s; `paddock image pull %[1]s` gets it from a registry, and `paddock image import` from a file", typed)
}

// Named finds an image by a name, and never by an id. A search among the aliases reads every name in the store.
func (s Store) Named(typed string, orAlias bool) (Name, bool) {
	if name, err := loadName(s.nameFile(Spell(typed))); err == nil || !orAlias {
		return name, err == nil
	}
	names, err := s.find(Spell(typed))
	if err != nil {
		return Name{}, false
	}
	return names[0], true
}

// find gives the names that something typed stands for. They are all of one image.
func (s Store) find(typed string) ([]Name, error) {
	spelled := Spell(typed)
	if name, err := loadName(s.nameFile(spelled)); !files.Missing(err) {
		return []Name{name}, err
	}
	all, _ := s.Names()
	repository, _, digest := Split(typed)
	digits := Hex(strings.ToLower(strings.TrimSpace(typed)))
	var found []Name
	var known []string
	near := ""
	for _, name := range all {
		spellings := append([]string{name.Name}, name.Aliases...)
		inRepository := slices.ContainsFunc(spellings, func(spelling string) bool {
			own, _, _ := Split(spelling)
			return own == repository
		})
		switch known = append(known, name.Name); {
		case slices.Contains(spellings, spelled),
			inRepository && (digest == name.ID || slices.Contains(name.Digests, digest)),
			len(digits) >= shortDigits && strings.HasPrefix(Hex(name.ID), digits):
			found = append(found, name)
		case inRepository:
			near = name.Name
		}
	}
	switch {
	case len(found) == 0 && near == "":
		return nil, &MissingError{typed, text.Closest(spelled, known)}
	case len(found) == 0:
		return nil, &MissingError{typed, near}
	case slices.ContainsFunc(found, func(name Name) bool { return name.ID != found[0].ID }):
		return nil, fmt.Errorf("%s stands for several images; name one as `paddock image ls` does", text.Line(typed))
	}
	return found, nil
}
