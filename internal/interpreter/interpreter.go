// Package interpreter keeps code's state between runs. Each context is a kernel: one of the programs in this folder,
// run as an ordinary command by the sandbox's own Python, Node or bash.
//
// A kernel reads its source, and then each request, from descriptor 3. What the code prints arrives on the two
// output streams as it is. Among that, the kernel's own events are lines that start with a random mark.
package interpreter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/internal/errand"
)

// Template is the name by which E2B's clients ask for a sandbox with kernels.
const Template = "code-interpreter-v1"

// MostContexts is how many one sandbox can have.
const MostContexts = 32

// The errors that are the client's doing.
var (
	ErrNoContext = errors.New("there is no such context")
	ErrTooMany   = fmt.Errorf("a sandbox has at most %d contexts; remove one", MostContexts)
	ErrLanguage  = errors.New("the languages are python, javascript and bash")
)

// Interpreter is one sandbox's contexts.
type Interpreter struct {
	// Stopped is to be set while the sandbox's processes are, when no kernel can answer an interrupt.
	Stopped atomic.Bool

	box errand.Runner
	dir string

	// mutex guards the fields below.
	mutex    sync.Mutex
	env      map[string]string
	contexts []*Context
}

// New starts nothing. dir is where contexts start, unless they say otherwise.
func New(box errand.Runner, dir string, env map[string]string) *Interpreter {
	i := &Interpreter{box: box, dir: dir, env: maps.Clone(env)}
	// As in E2B, these are listed from the start.
	_, _ = i.Default(Python)
	_, _ = i.Default(JavaScript)
	return i
}

// SetEnv replaces the variables of all later runs, in an interpreter that has run nothing yet.
func (i *Interpreter) SetEnv(env map[string]string) {
	i.mutex.Lock()
	old, contexts := i.env, slices.Clone(i.contexts)
	i.env = maps.Clone(env)
	i.mutex.Unlock()
	for name, value := range env {
		// A program reads these as it starts, so a warm kernel is of no use.
		readEarly := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if value != old[name] && slices.ContainsFunc([]string{"PATH", "HOME", "PYTHON", "NODE_", "LD_", "LANG", "LC_", "TZ"}, readEarly) {
			for _, c := range contexts {
				c.end()
			}
		}
	}
}

func (i *Interpreter) lasting() map[string]string {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return i.env
}

func (i *Interpreter) add(name, dir string, isDefault bool) (*Context, error) {
	language, err := findLanguage(name)
	if err != nil {
		return nil, err
	}
	i.mutex.Lock()
	defer i.mutex.Unlock()
	for _, c := range i.contexts {
		if isDefault && c.isDefault && c.Language == language.name {
			return c, nil
		}
	}
	if len(i.contexts) == MostContexts {
		return nil, ErrTooMany
	}
	c := &Context{ID: strings.ToLower(rand.Text()), Language: language.name, Dir: dir, owner: i, language: language, isDefault: isDefault, turn: make(chan struct{}, 1)}
	i.contexts = append(i.contexts, c)
	return c, nil
}

// Default gives the context for code that names only its language, or nothing.
func (i *Interpreter) Default(language string) (*Context, error) { return i.add(language, i.dir, true) }

// Create starts a further context.
func (i *Interpreter) Create(ctx context.Context, language, dir string) (*Context, error) {
	c, err := i.add(language, dir, false)
	if err != nil {
		return nil, err
	}
	if err := c.Warm(ctx); err != nil {
		return nil, errors.Join(err, i.Remove(c.ID))
	}
	return c, nil
}

// List gives all contexts, the oldest first.
func (i *Interpreter) List() []*Context {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return slices.Clone(i.contexts)
}

// Find gives a context by its id.
func (i *Interpreter) Find(id string) (*Context, error) {
	for _, c := range i.List() {
		if c.ID == id {
			return c, nil
		}
	}
	return nil, ErrNoContext
}

// Remove ends a context, and all that it started.
func (i *Interpreter) Remove(id string) error {
	c, err := i.Find(id)
	if err != nil {
		return err
	}
	i.mutex.Lock()
	i.contexts = slices.DeleteFunc(i.contexts, func(other *Context) bool { return other == c })
	i.mutex.Unlock()
	c.removed.Store(true)
	c.end()
	return nil
}
