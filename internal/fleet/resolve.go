package fleet

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/interpreter"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// The templates that the SDKs ask for by default, and HostTemplate, which always means the host's toolchains.
const (
	BaseTemplate = "base"
	HostTemplate = "host"
	// sdkBaseImage is what a template that names no base is built on.
	sdkBaseImage = "e2bdev/base"
)

// resolve finds a template: the tenant's own, or else one of the operator's images, or else the host's toolchains.
// It reports whether that is worth a pool, as a snapshot is not.
func (t *Tenant) resolve(typed string) (origin Origin, pooled bool, err error) {
	if single := t.fleet.Single; single != nil {
		return single.origin(), false, nil
	}
	name, tag := t.split(typed)
	t.shelf.Lock()
	defer t.shelf.Unlock()
	tp := t.find(name)
	if tp == nil || len(tp.Tags) == 0 && isShared(name) {
		origin, err = t.resolveImage(strings.TrimSpace(typed))
		return origin, true, err
	}
	b := tp.build(cmp.Or(tag, DefaultTag))
	if b == nil || b.Files.ID == "" {
		return origin, false, Refuse(http.StatusNotFound, "the template %.140q was not found: it has no finished build with the tag %q", name, cmp.Or(tag, DefaultTag))
	}
	return Origin{Template: tp.ID, Alias: tp.Name, Files: b.Files, Setup: b.Setup, Size: b.Size}, tp.Sandbox == "", nil
}

// isShared reports whether every key may use the image of that name.
func isShared(name string) bool { return name == BaseTemplate || name == interpreter.Template }

func (t *Tenant) resolveImage(typed string) (Origin, error) {
	terms, name := t.terms.Load(), strings.TrimSuffix(strings.ToLower(typed), ":"+DefaultTag)
	origin := Origin{Template: typed, Alias: typed, Setup: Setup{Kernel: name == interpreter.Template}}
	if isShared(name) || name == HostTemplate {
		origin.Template, origin.Alias = name, name
	}
	var candidates []string
	switch {
	case name == BaseTemplate:
		candidates = []string{cmp.Or(terms.ceiling.Image, name)}
	case name == interpreter.Template:
		candidates = []string{name, terms.ceiling.Image}
	case name != HostTemplate && t.mayUse(typed):
		candidates = []string{typed}
	}
	for _, candidate := range candidates {
		if id, found := t.findImage(candidate, candidate == terms.ceiling.Image); found {
			origin.Files.Image = id
			return origin, nil
		}
	}
	switch {
	case isShared(name) && terms.ceiling.Image != "":
		return origin, Refuse(http.StatusNotFound, "the template %q was not found: the image that this key's policy names is not on the server", name)
	case (isShared(name) || name == HostTemplate) && terms.ceiling.Isolation == policy.Docker:
		return origin, Refuse(http.StatusNotFound, "the template %q was not found: the docker isolation needs an image, and the server has none of that name", name)
	case (isShared(name) || name == HostTemplate) && terms.key.Host:
		return origin, nil
	case isShared(name):
		return origin, Refuse(http.StatusNotFound, "the template %q was not found; build one, or have the server's operator add an image of that name, or give this key --host", name)
	}
	return origin, NotFound("template", typed)
}

func (t *Tenant) mayUse(typed string) bool {
	name := image.Spell(typed)
	return !strings.Contains(name, pinPrefix) && t.Key().MayUse(name)
}

// findImage takes an id only from the operator: by one, a tenant could reach another's image.
func (t *Tenant) findImage(typed string, isOperators bool) (id string, found bool) {
	if typed == "" {
		return "", false
	}
	images := t.fleet.Manager.Images()
	if !isOperators {
		name, found := images.Named(typed, !isShared(typed))
		return name.ID, found && !strings.Contains(name.Name, pinPrefix)
	}
	system, err := images.Open(typed)
	if err != nil {
		return "", false
	}
	defer system.Close()
	return system.ID, true
}

// Exists gives the id of a template that the tenant has or may use.
func (t *Tenant) Exists(typed string) (id string, err error) {
	if tp, err := t.Template(typed); err == nil {
		return tp.ID, nil
	}
	origin, _, err := t.resolve(typed)
	return origin.Template, err
}
