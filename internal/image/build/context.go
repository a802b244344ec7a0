package build

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// context is the folder that COPY takes from. No link is followed out of it.
type context struct {
	*os.Root
	request image.Build
	ignored *patternmatcher.PatternMatcher
	hidden  []string
}

func openContext(request image.Build) (*context, error) {
	var patterns []string
	for _, name := range []string{request.File + ".dockerignore", filepath.Join(request.Context, ".dockerignore")} {
		data, err := files.Read(name, maxFile)
		if files.Missing(err) {
			continue
		}
		if err == nil {
			patterns, err = ignorefile.ReadAll(bytes.NewReader(data))
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read what to ignore: %w", err)
		}
		break
	}
	ignored, err := patternmatcher.New(patterns)
	if err != nil {
		return nil, fmt.Errorf("a pattern in .dockerignore is wrong: %w", err)
	}
	root, err := os.OpenRoot(request.Context)
	return &context{root, request, ignored, text.Convert[string](request.Hidden)}, err
}

func (c *context) ignores(name string) bool {
	ignored, _ := c.ignored.MatchesOrParentMatches(name)
	return ignored && name != "."
}

// hides reports whether a sandbox would not see a file of the project, which a step then must not either.
func (c *context) hides(name string) bool {
	return files.WithinAny(c.hidden, filepath.Join(c.request.Context, name))
}

// find gives the paths that a source stands for, each with the name that it was found by.
func (c *context) find(source string) (found [][2]string, err error) {
	if slices.Contains(strings.Split(path.Clean(source), "/"), "..") {
		return nil, fmt.Errorf("%s lies outside the context, %s", text.Path(source), text.Path(c.request.Context))
	}
	pattern := path.Join(".", source)
	names := []string{pattern}
	if _, err := c.Lstat(pattern); files.Missing(err) {
		if names, err = fs.Glob(c.FS(), pattern); err != nil {
			return nil, fmt.Errorf("%s: %w", text.Path(source), err)
		}
	}
	isPattern := strings.ContainsAny(pattern, "*?[")
	for _, name := range names {
		// A link must not be a way around what is hidden or ignored.
		target, inside := files.Below(c.request.Context, files.Resolve(filepath.Join(c.request.Context, name)))
		if !inside {
			return nil, fmt.Errorf("%s is a link that leads out of the context", text.Path(name))
		}
		info, err := c.Stat(target)
		switch {
		case err != nil:
			return nil, err
		case (c.ignores(name) || c.ignores(target)) && (!info.IsDir() || !c.ignored.Exclusions()):
			if !isPattern {
				return nil, fmt.Errorf("%s is left out by .dockerignore", text.Path(name))
			}
		case c.hides(target) && !isPattern:
			return nil, fmt.Errorf("%s is hidden from sandboxes, since it may hold credentials; --read %[1]s shows it, unless it is git's or the policy hides it", text.Path(target))
		default:
			found = append(found, [2]string{target, path.Base(name)})
		}
	}
	if len(found) == 0 && !isPattern {
		return nil, fmt.Errorf("the context has no %s", text.Path(source))
	}
	return found, nil
}
