package console

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func (l *local) Changes(box Sandbox) (Changes, error) {
	record, err := l.find(box.ID)
	switch {
	case box.Project == "":
		return Changes{Unknown: "A server runs this sandbox, and it has no project. Its tenant sees its files in the server's console."}, nil
	case errors.Is(err, state.ErrNotFound):
		return Changes{Unknown: "Nothing waited in it, so `paddock gc` has removed all but its record. The timeline lists what it changed."}, nil
	case err != nil:
		return Changes{}, err
	case record.Workspace.Mode == policy.Direct:
		return Changes{Unknown: "Its workspace is direct: what it wrote went straight to the project, with no review."}, nil
	case record.End == nil:
		return Changes{Unknown: "Its changes are kept when it ends. Until you apply them, the project stays as it is."}, nil
	}
	kept, err := l.manager.Changes(record)
	if err != nil {
		return Changes{}, err
	}
	kept.Scan(changes.Filter{}, changes.ScanTime)
	all := changes.Filter{Ignored: true}
	found := Changes{
		Reviewable: true, Revision: kept.Revision(), Findings: kept.Findings(all), Work: kept.DescribeWork(true), Notes: text.Convert[string](kept.Notes), Applied: kept.LastApply(),
		WorkHeld: slices.ContainsFunc(kept.PendingWork(), func(w commits.Work) bool { return w.Held != "" }),
	}
	for _, line := range kept.Status(all) {
		file := File{Path: text.Raw(line.Name), Letter: string(line.Letter), Held: line.Held, Ignored: line.Ignored}
		entry := line.New
		if line.Letter == 'D' {
			entry = line.Old
		}
		line.Held = ""
		file.Size, file.Link, file.Remark = entry.Size, entry.Kind == changes.Link, remarkOn(line)
		found.Files = append(found.Files, file)
	}
	// If the list is cut, that takes the least important.
	weight := func(f File) int { return map[bool]int{true: 2}[f.Ignored] + map[bool]int{true: 1}[f.Held == ""] }
	slices.SortStableFunc(found.Files, func(a, b File) int { return cmp.Compare(weight(a), weight(b)) })
	return found, nil
}

// remarkOn adds what a patch has in its header.
func remarkOn(line changes.Line) string {
	remark, was, is := "", line.Old.Mode&0o111 != 0, line.New.Mode&0o111 != 0
	switch {
	case line.Letter == 'M' && line.Old.Kind != line.New.Kind:
		remark = fmt.Sprintf("a %s becomes a %s", line.Old.Kind, line.New.Kind)
	case line.New.Kind != changes.File || line.Letter == 'D':
	case is && (!was || line.Letter == 'A'):
		remark = "it becomes executable"
	case was && !is && line.Letter == 'M':
		remark = "it is no longer executable"
	}
	if line.Masked {
		remark = "it replaces a file that was hidden from the sandbox, and is not shown"
	}
	return strings.Trim(remark+"; "+line.Remark(), "; ")
}

func exactly(kept *changes.Kept, names ...text.Raw) changes.Filter {
	f := changes.Filter{Exact: true, Ignored: true}
	for _, name := range names {
		if len(kept.Roots) > 0 {
			f.Paths = append(f.Paths, filepath.Join(kept.Roots[0], string(name)))
		}
	}
	slices.Sort(f.Paths)
	return f
}

func (l *local) Versions(box Sandbox, path, letter string) (Versions, error) {
	record, err := l.find(box.ID)
	if err != nil {
		return Versions{}, fleet.NotFound("change", path)
	}
	kept, err := l.manager.Peek(record)
	if err != nil {
		return Versions{}, err
	}
	lines := kept.Status(exactly(kept, text.Raw(path)))
	for _, line := range lines {
		if line.Name == path && (string(line.Letter) == letter || letter == "" && line.New.Kind == changes.File && line.Letter != 'D') {
			old, now, whole := kept.Contents(line, LargestFile)
			return Versions{Old: old, New: now, Missing: !whole && (letter != "" || now == nil)}, nil
		}
	}
	if letter == "" && len(lines) == 0 {
		if data, err := readAsset(record.Project, path); err == nil {
			return Versions{New: data, Missing: len(data) > LargestFile}, nil
		}
	}
	return Versions{}, fleet.NotFound("change", path)
}

// readAsset gives a preview the project's own style sheets, pictures and fonts, and nothing else of it.
func readAsset(project, path string) ([]byte, error) {
	assets := strings.Fields(".css .png .jpg .jpeg .gif .webp .avif .svg .ico .woff .woff2 .ttf .otf")
	if whole := filepath.Join(project, path); !slices.Contains(assets, strings.ToLower(filepath.Ext(path))) || files.Resolve(whole) != whole {
		return nil, os.ErrNotExist
	}
	root, err := os.OpenRoot(project)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := files.Regular(root.OpenFile(path, files.ReadFlags, 0))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, LargestFile+1))
}
