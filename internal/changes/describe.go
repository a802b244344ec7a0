package changes

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Remark says of a change what a patch cannot.
func (line Line) Remark() string {
	var remarks []string
	switch folder := strings.HasSuffix(line.Name, "/"); {
	case folder && line.Letter == 'A':
		remarks = append(remarks, "new empty folder")
	case folder && line.Letter == 'D':
		remarks = append(remarks, "empty folder deleted")
	case line.Old.Kind == line.New.Kind && (line.Old.Mode^line.New.Mode)&^0o111 != 0, folder:
		remarks = append(remarks, fmt.Sprintf("mode %04o becomes %04o", line.Old.Mode, line.New.Mode))
	}
	if line.Stale {
		remarks = append(remarks, "the host changed it too while the sandbox ran")
	}
	if line.Held != "" {
		remarks = append(remarks, "held, because "+line.Held)
	}
	return strings.Join(remarks, "; ")
}

// DescribeWork summarises the pending commits, with their subjects if detailed.
func (k *Kept) DescribeWork(detailed bool) []string {
	var lines []string
	for _, work := range k.PendingWork() {
		where := InRepository(k.Roots[0], work.Repo.WorkTree)
		for _, ref := range work.Refs {
			lines = append(lines, DescribeRef(ref)+where)
			for i, commit := range ref.Log {
				if detailed || i < 3 {
					lines = append(lines, "  "+text.Line(string(commit)))
				}
			}
		}
		if work.After.Branch != work.Before.Branch && work.After.Branch != "" {
			lines = append(lines, "switched to "+text.Line(strings.TrimPrefix(work.After.Branch, "refs/heads/"))+where)
		}
		if len(work.Refs) == 0 && len(work.Index) > 0 {
			lines = append(lines, text.Count(len(work.Index), "path")+" staged or unstaged"+where)
		}
		for _, path := range work.Unseen {
			lines = append(lines, text.Path(string(path))+": git has other contents for it than the file, and those are not shown")
		}
		if work.Unfinished != "" {
			lines = append(lines, "ended in the middle of "+work.Unfinished+where)
		}
		if work.Held != "" {
			lines = append(lines, "git's branches and index"+where+": held, because "+text.Line(work.Held))
		}
	}
	return lines
}

// DescribeRef says what became of a branch or a tag.
func DescribeRef(ref commits.Ref) string {
	name := text.Line(ref.Short())
	switch {
	case ref.Unrelated:
		return fmt.Sprintf("%s on %s, sharing no history with yours", text.Count(ref.Added, "commit"), name)
	case ref.Dropped > 0:
		return fmt.Sprintf("%s on %s, in the place of %d", text.Count(ref.Added, "commit"), name, ref.Dropped)
	case ref.Added > 0:
		return text.Count(ref.Added, "commit") + " on " + name
	case ref.Old == "":
		return "made " + name
	}
	return "moved " + name
}

// InRepository names a submodule, for the end of a phrase.
func InRepository(project, workTree string) string {
	if rest, _ := filepath.Rel(project, workTree); rest != "." {
		return " in " + text.Path(rest)
	}
	return ""
}

// Describe says what is pending, or nothing.
func (s Summary) Describe() string {
	var parts []string
	if changed := s.Added + s.Modified + s.Deleted; changed > 0 {
		parts = append(parts, text.Count(changed, "changed file"))
	}
	if s.Held > 0 {
		parts[0] += fmt.Sprintf(" (%d held)", s.Held)
	}
	if s.Commits > 0 {
		parts = append(parts, text.Count(s.Commits, "commit"))
	} else if s.Git && len(parts) == 0 {
		parts = append(parts, "changes in git")
	}
	if s.Ignored > 0 {
		parts = append(parts, text.Count(s.Ignored, "ignored file"))
	}
	return strings.Join(parts, ", ")
}
