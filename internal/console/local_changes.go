package console

import (
	"cmp"
	"context"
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
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func (l *local) Changes(_ context.Context, box Sandbox) (Changes, error) {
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
		Reviewable: true, Findings: kept.Findings(all), Work: kept.DescribeWork(true), Notes: text.Convert[string](kept.Notes), Applied: kept.LastApply(),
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

func (l *local) Versions(_ context.Context, box Sandbox, path, letter string) (Versions, error) {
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

func (l *local) review(box Sandbox, verb string, chosen choice) (outcome, error) {
	record, err := l.find(box.ID)
	if err != nil || record.Project == sandbox.NoProject {
		return outcome{}, fleet.NotFound("changes of the sandbox", box.ID)
	}
	var result changes.Result
	var did outcome
	switch verb {
	case "discard":
		did.Done, err = "Discarded the changes.", l.manager.Discard(record)
	case "undo":
		result, err = l.manager.Undo(record)
		did.Done = "Took the last apply back: " + text.Count(result.Files, "file") + "."
	case "apply":
		result, err = l.apply(record, chosen)
		did.Done = "Applied " + text.Count(result.Files, "file") + "."
	default:
		return did, fleet.NotFound("action", verb)
	}
	if conflict := new(changes.ConflictError); errors.As(err, &conflict) {
		return outcome{Conflicts: describeConflicts("", conflict.Conflicts)}, nil
	}
	did.Remarks = remarksOn(record, result)
	return did, refused(err)
}

func (l *local) apply(record state.Record, chosen choice) (changes.Result, error) {
	if chosen.All == (len(chosen.Paths) > 0) {
		return changes.Result{}, errors.New("choose all, or some paths")
	}
	options := changes.Options{Held: chosen.Held, Force: chosen.Force}
	if !chosen.All {
		kept, err := l.manager.Changes(record)
		if err != nil {
			return changes.Result{}, err
		}
		if options.Filter = exactly(kept, chosen.Paths...); len(kept.Status(options.Filter)) == 0 {
			return changes.Result{}, errors.New("none of those files is pending any more")
		}
	}
	return l.manager.Apply(record, options)
}

func describeConflicts(before string, conflicts []changes.Conflict) (lines []string) {
	for _, conflict := range conflicts {
		lines = append(lines, before+text.Path(conflict.Name)+": "+conflict.Reason)
	}
	return lines
}

func remarksOn(record state.Record, result changes.Result) []string {
	remarks := describeConflicts("Could not change ", result.Skipped)
	for _, plan := range result.Plans {
		where := changes.InRepository(record.Project, plan.Repo.WorkTree)
		for _, o := range plan.Outcomes {
			if what := changes.DescribeRef(o.Ref) + where; o.Moved {
				remarks = append(remarks, "Brought in: "+what+".")
			} else {
				remarks = append(remarks, what+": now at "+strings.TrimPrefix(o.Kept, "refs/")+".")
			}
		}
		if plan.Stays != "" {
			remarks = append(remarks, "Your branch stays as it is"+where+", because "+plan.Stays+".")
		}
	}
	for _, line := range result.Held {
		remarks = append(remarks, "Held "+text.Path(line.Name)+": "+line.Held+".")
	}
	return remarks
}
