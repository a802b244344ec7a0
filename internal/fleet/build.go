package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/paddock-sandbox/paddock/internal/job"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// The limits of a build. Its log keeps so many lines of its commands' output, and all of its own.
const (
	mostSteps    = 500
	mostLogLines = 2000
	longestLine  = 500
	buildTime    = time.Hour
)

// Line is a line of a build's log.
type Line struct {
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
}

// Recipe is what a build does. It has one of FromImage and FromTemplate.
type Recipe struct {
	FromImage, FromTemplate string
	Steps                   []Step
	Start, Ready            string
}

// NewBuild adds a build that waits for its recipe to a template, which is made if need be.
func (t *Tenant) NewBuild(typed string, tags []string, size Size) (Template, Build, error) {
	name, tag := t.split(typed)
	b := Build{ID: uuid.NewString(), Status: Waiting, Created: time.Now(), Updated: time.Now(), Size: size}
	for _, tag := range append(slices.Clone(tags), tag) {
		if tag = strings.ToLower(tag); tag != "" && !slices.Contains(b.Wanted, tag) {
			b.Wanted = append(b.Wanted, tag)
		}
	}
	if len(b.Wanted) == 0 {
		b.Wanted = []string{DefaultTag}
	}
	p, err := t.Ceiling()
	if err == nil {
		_, err = Within(p, size)
	}
	if err := cmp.Or(err, checkNames(append([]string{name}, b.Wanted...)...)); err != nil {
		return Template{}, b, err
	}
	tp, err := t.change(name, true, func(tp *Template) error {
		if tp.Sandbox != "" {
			return conflict("%q is a snapshot; give the template another name", name)
		}
		tp.Builds = append(tp.Builds, b)
		return nil
	})
	return tp, b, err
}

// StartBuild returns at once. The build is a sandbox of the tenant's like any other, with a record.
func (t *Tenant) StartBuild(template, id string, recipe Recipe) error {
	if (recipe.FromImage == "") == (recipe.FromTemplate == "") {
		return Invalid("a build needs one of fromImage and fromTemplate")
	}
	if len(recipe.Steps) > mostSteps {
		return Invalid("a build has at most %d steps", mostSteps)
	}
	for i, step := range recipe.Steps {
		if err := step.check(); err != nil {
			return Invalid("step %d: %v", i+1, err)
		}
	}
	if err := t.reserve(); err != nil {
		return err
	}
	b := &builder{tenant: t, id: id, step: "base"}
	name, _ := t.split(template)
	_, err := t.change(name, false, func(tp *Template) error {
		build := tp.build(id)
		if build == nil || build.ID != id {
			return NotFound("build", id)
		} else if build.Status != Waiting {
			return conflict("that build has been started already")
		}
		b.template, b.size, build.Status = tp.ID, build.Size, Building
		return nil
	})
	if err == nil && !t.fleet.spawn(func() { b.conclude(b.carryOut(recipe)) }) {
		err = errDraining()
	}
	if err != nil {
		t.unreserve()
	}
	return err
}

type builder struct {
	tenant       *Tenant
	template, id string
	size         Size
	// step is where it is, as the SDKs count.
	step  string
	run   *Run
	lines int
}

func (b *builder) say(level, format string, args ...any) {
	line := Line{time.Now().UTC(), level, text.Line(text.Clip(fmt.Sprintf(format, args...), longestLine))}
	b.inMemory(func(build *Build) { build.Log = append(build.Log, line) })
}

// inMemory changes the build without storing it, unless its template has been deleted.
func (b *builder) inMemory(edit func(*Build)) {
	b.tenant.shelf.Lock()
	defer b.tenant.shelf.Unlock()
	if tp := b.tenant.templates[b.template]; tp != nil && tp.build(b.id) != nil {
		edit(tp.build(b.id))
	}
}

func (b *builder) hear(output job.Output) {
	for line := range strings.Lines(string(output.Data)) {
		if b.lines++; b.lines < mostLogLines {
			b.say("info", "%s", strings.TrimRight(line, "\r\n"))
		} else if b.lines == mostLogLines {
			b.say("warn", "further output is left out")
		}
	}
}

func (b *builder) carryOut(recipe Recipe) (built Origin, err error) {
	t := b.tenant
	defer t.unreserve()
	ctx, cancel := context.WithTimeout(t.ctx, buildTime)
	defer cancel()
	if built, err = b.base(ctx, recipe); err != nil {
		return built, err
	}
	built.Size, built.Template = Size{cmp.Or(b.size.CPUs, built.Size.CPUs), cmp.Or(b.size.MemoryMB, built.Size.MemoryMB)}, b.template
	start, ready := cmp.Or(recipe.Start, built.Setup.Start), cmp.Or(recipe.Ready, built.Setup.Ready)
	built.Setup.Start, built.Setup.Ready = "", ""
	if b.run, err = t.boot(ctx, t.terms.Load(), b.id, built, nil, true); err != nil {
		return built, err
	}
	b.run.own(nil, nil)
	ended := State{ID: b.id, Started: time.Now(), Origin: built, Runs: []string{b.run.Record.ID}, Cause: state.Stopped}
	defer b.run.end(state.Stopped)
	// Now, so that its record is found after a crash.
	if err := t.noteEnded(ended); err != nil {
		return built, err
	}
	for i, step := range recipe.Steps {
		b.step = strconv.Itoa(i + 1)
		b.say("info", "step %d of %d: %s %s", i+1, len(recipe.Steps), step.Type, step.summary())
		if err := b.take(ctx, step, &built.Setup); err != nil {
			return built, err
		}
	}
	b.step, built.Setup.Start, built.Setup.Ready = "finalize", start, ready
	// Before the start command, which each sandbox runs for itself.
	if built.Files, err = t.keep(ctx, b.run); err != nil {
		return built, err
	}
	b.apply(built.Setup)
	if err = b.run.Thaw(); err == nil {
		err = b.run.startServices(ctx)
	}
	if err != nil {
		t.drop(built.Files)
	}
	return built, err
}

func (b *builder) base(ctx context.Context, recipe Recipe) (Origin, error) {
	t, name := b.tenant, recipe.FromImage
	if name == "" {
		origin, _, err := t.resolve(recipe.FromTemplate)
		return origin, err
	}
	if repository, _, _ := strings.Cut(name, ":"); repository == sdkBaseImage {
		return t.resolveImage(BaseTemplate)
	}
	origin, err := t.resolveImage(name)
	if err == nil {
		return origin, nil
	}
	if !t.mayUse(name) || strings.HasPrefix(name, "-") {
		return origin, forbidden("this key may not use the image %.140q; the server's operator can grant it, with `paddock key set %s --image`", name, t.Key().Name)
	}
	b.say("info", "pulling %s", name)
	pull := exec.CommandContext(ctx, t.fleet.Program, "image", "pull", name)
	pull.Dir, pull.SysProcAttr = "/", &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if said, err := pull.CombinedOutput(); err != nil {
		lines := strings.Split(strings.TrimSpace(string(said)), "\n")
		return origin, conflict("cannot pull %.140q: %s", name, lines[len(lines)-1])
	}
	return t.resolveImage(name)
}

func (b *builder) conclude(built Origin, failure error) {
	t := b.tenant
	var refusal *Error
	reason := ""
	switch {
	case failure == nil:
	case errors.As(failure, &refusal):
		reason = refusal.Message
	case errors.Is(failure, context.DeadlineExceeded):
		reason = fmt.Sprintf("a build can take %v", buildTime)
	case t.ctx.Err() != nil:
		reason = cutShort
	default:
		reason = "the server could not carry it out, and its log says why"
	}
	_, err := t.change(b.template, false, func(tp *Template) error {
		build := tp.build(b.id)
		if build == nil {
			return NotFound("build", b.id)
		}
		if build.Updated = time.Now(); failure != nil {
			build.Status, build.Step, build.Reason = Failed, b.step, reason
			return nil //nolint:nilerr // The failure is what is stored.
		}
		build.Status, build.Files, build.Setup, build.Size = Ready, built.Files, built.Setup, built.Size
		for _, tag := range build.Wanted {
			tp.Tags[tag] = build.ID
		}
		return nil
	})
	if err != nil && failure == nil {
		t.drop(built.Files)
		b.conclude(built, err)
		return
	}
	if err != nil {
		// As on a full disk. Or else the client would wait for ever.
		b.inMemory(func(build *Build) { build.Status, build.Reason = Failed, reason })
	}
	t.fleet.Log.Info("build ended", "key", t.Key().Name, "template", b.template, "build", b.id, "error", errors.Join(failure, err))
}

const cutShort = "the server stopped during the build; start it again"
