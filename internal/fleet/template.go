package fleet

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// DefaultTag is the tag of a name that has none.
const DefaultTag = "default"

const (
	mostTemplates  = 1000
	mostTags       = 100
	templateIDSize = 10
	// mostOldBuilds is how many builds with no tag are remembered. They keep no files, and only the latest few their logs.
	mostOldBuilds, mostOldLogs = 10, 2
)

// The states of a build.
const (
	Waiting  = "waiting"
	Building = "building"
	Ready    = "ready"
	Failed   = "error"
)

// Template is a name for builds. A snapshot is one whose builds were taken from a sandbox.
type Template struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Name    string    `json:"name,omitempty"`
	Created time.Time `json:"created"`
	// Sandbox is set for a snapshot.
	Sandbox string `json:"sandbox,omitempty"`
	// Tags give ready builds' ids.
	Tags   map[string]string `json:"tags"`
	Builds []Build           `json:"builds"`
	// Spawns are counted since it was last stored.
	Spawns    int       `json:"spawns"`
	LastSpawn time.Time `json:"last_spawn,omitzero"`
}

// Build is one version of a template.
type Build struct {
	ID      string    `json:"id"`
	Status  string    `json:"status"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// Wanted are the tags that it gets when it is ready.
	Wanted []string `json:"wanted"`
	Files  Files    `json:"files"`
	Setup  Setup    `json:"setup"`
	Size   Size     `json:"size"`
	Log    []Line   `json:"log,omitempty"`
	// Step and Reason say where and why it failed.
	Step   string `json:"step,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// isWord reports whether a client's text is safe as a name, also of a file.
func isWord(word string) bool {
	const longest, letters = 128, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return word != "" && len(word) <= longest && strings.Contains(letters, word[:1]) && strings.Trim(word, letters+"._-") == ""
}

// split takes "name:tag" apart. Letter case does not count, and the key's own name may stand before it.
func (t *Tenant) split(typed string) (name, tag string) {
	name, tag, _ = strings.Cut(strings.ToLower(strings.TrimSpace(typed)), ":")
	return strings.TrimPrefix(name, strings.ToLower(t.Key().Name)+"/"), tag
}

// isID reports whether a word could be mistaken for a template's or a build's id.
func isID(word string) bool {
	digits, isTemplates := strings.CutPrefix(word, "t")
	return isTemplates && len(digits) == 2*templateIDSize && strings.Trim(digits, "0123456789abcdef") == "" || uuid.Validate(word) == nil && len(word) == len(uuid.Nil.String())
}

func checkNames(names ...string) error {
	for _, name := range names {
		if isID(name) {
			return Invalid("%q has the form of an id; choose another name or tag", name)
		} else if !isWord(name) {
			return Invalid("%.140q cannot be a template's name or tag: use up to 128 letters, digits, dots, dashes and underscores", name)
		}
	}
	return nil
}

// find needs the shelf. It can give nil.
func (t *Tenant) find(name string) *Template {
	if found := t.templates[name]; found != nil || name == "" {
		return found
	}
	for _, other := range t.templates {
		if other.Name == name {
			return other
		}
	}
	return nil
}

// build gives a build by its id or a tag, or nil.
func (tp *Template) build(word string) *Build {
	if i := slices.IndexFunc(tp.Builds, func(b Build) bool { return b.ID == cmp.Or(tp.Tags[word], word) }); i >= 0 {
		return &tp.Builds[i]
	}
	return nil
}

// TagsOf gives the tags of a build.
func (tp Template) TagsOf(id string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(tp.Tags)), func(tag string) bool { return tp.Tags[tag] != id })
}

func (tp Template) clone() Template {
	tp.Tags, tp.Builds = maps.Clone(tp.Tags), slices.Clone(tp.Builds)
	return tp
}

// Template gives a copy of one, by its name or id.
func (t *Tenant) Template(typed string) (Template, error) {
	t.shelf.Lock()
	defer t.shelf.Unlock()
	if name, _ := t.split(typed); t.find(name) != nil {
		return t.find(name).clone(), nil
	}
	return Template{}, NotFound("template", typed)
}

// Templates gives copies of all, the newest first.
func (t *Tenant) Templates() (all []Template) {
	t.shelf.Lock()
	defer t.shelf.Unlock()
	for _, tp := range t.templates {
		all = append(all, tp.clone())
	}
	slices.SortFunc(all, func(a, b Template) int { return cmp.Or(b.Created.Compare(a.Created), strings.Compare(b.ID, a.ID)) })
	return all
}

func (t *Tenant) noteSpawn(id string) {
	t.shelf.Lock()
	defer t.shelf.Unlock()
	if tp := t.templates[id]; tp != nil {
		tp.Spawns, tp.LastSpawn = tp.Spawns+1, time.Now()
	}
}

// change stores what edit makes of a template, and frees the files of builds that have lost their last tag.
// With create, a template that is missing is made; it then has no name if name is empty.
func (t *Tenant) change(name string, create bool, edit func(*Template) error) (Template, error) {
	var freed []Files
	// After the shelf is unlocked, and the new state is on the disk.
	defer func() { t.dropBuilt(freed) }()
	t.shelf.Lock()
	defer t.shelf.Unlock()
	tp := Template{Version: version, ID: "t" + tenant.RandomHex(templateIDSize), Name: name, Created: time.Now(), Tags: map[string]string{}}
	switch old := t.find(name); {
	case old != nil:
		tp = old.clone()
	case !create:
		return tp, NotFound("template", name)
	case len(t.templates) >= mostTemplates:
		return tp, forbidden("a key can have %d templates and snapshots; delete some", mostTemplates)
	}
	if err := edit(&tp); err != nil {
		return tp, err
	}
	if len(tp.Tags) > mostTags {
		return tp, Invalid("a template can have %d tags", mostTags)
	}
	untagged := tp.prune()
	if err := files.SaveJSON(t.path("templates", tp.ID+".json"), tp, files.Synced); err != nil {
		return tp, err
	}
	t.templates[tp.ID], freed = &tp, untagged
	return tp.clone(), nil
}

func (tp *Template) prune() (freed []Files) {
	old := 0
	for i := len(tp.Builds) - 1; i >= 0; i-- {
		b := &tp.Builds[i]
		if b.Status == Building || len(tp.TagsOf(b.ID)) > 0 {
			continue
		}
		if freed, b.Files, old = append(freed, b.Files), (Files{}), old+1; old > mostOldBuilds {
			tp.Builds = slices.Delete(tp.Builds, i, i+1)
		} else if old > mostOldLogs {
			b.Log = nil
		}
	}
	return freed
}

func (t *Tenant) dropBuilt(freed []Files) {
	t.dropPools(func(p *pool) bool { return p.origin.Files.ID != "" && slices.Contains(freed, p.origin.Files) })
	for _, kept := range freed {
		t.drop(kept)
	}
}

// DeleteTemplate deletes a template or a snapshot with all its builds. Sandboxes that run go on.
func (t *Tenant) DeleteTemplate(typed string) error {
	name, _ := t.split(typed)
	var freed []Files
	defer func() { t.dropBuilt(freed) }()
	t.shelf.Lock()
	defer t.shelf.Unlock()
	tp := t.find(name)
	if tp == nil {
		return NotFound("template", typed)
	}
	if err := cmp.Or(os.Remove(t.path("templates", tp.ID+".json")), files.Sync(t.path("templates"))); err != nil {
		return err
	}
	delete(t.templates, tp.ID)
	for _, b := range tp.Builds {
		freed = append(freed, b.Files)
	}
	return nil
}

// Tag gives further tags to the build that "name:tag" stands for, and gives its id.
func (t *Tenant) Tag(target string, tags []string) (id string, err error) {
	name, tag := t.split(target)
	_, err = t.change(name, false, func(tp *Template) error {
		b := tp.build(cmp.Or(tag, DefaultTag))
		if b == nil || b.Files.ID == "" {
			return NotFound("build", target)
		}
		for _, typed := range tags {
			id, tp.Tags[strings.ToLower(typed)] = b.ID, b.ID
		}
		return checkNames(slices.Collect(maps.Keys(tp.Tags))...)
	})
	return id, err
}

// Untag removes tags. A build goes with its last.
func (t *Tenant) Untag(typed string, tags []string) error {
	name, _ := t.split(typed)
	_, err := t.change(name, false, func(tp *Template) error {
		for _, tag := range tags {
			delete(tp.Tags, strings.ToLower(tag))
		}
		return nil
	})
	return err
}
