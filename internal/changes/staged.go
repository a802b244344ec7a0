package changes

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// mostHashed bounds what is read of the files that were staged, which may be sparse, or links to one.
const mostHashed = 2 << 30

// tracking judges what reaches the host through git and not as a file. A later checkout writes that out, so it must
// not be a way around the review.
type tracking struct {
	classifier
	folder  string
	hidden  []string
	changed map[string]Change
	hashed  int64
}

func (c classifier) classifyStaged(folder string, hidden []string) {
	t := &tracking{classifier: c, folder: folder, hidden: hidden, changed: map[string]Change{}}
	for _, change := range c.Changes {
		t.changed[c.HostPath(change)] = change
	}
	for i := range c.Work {
		work := &c.Work[i]
		for _, staged := range work.Index {
			if name, reason := t.name(work, staged); reason != "" {
				t.hold(work, "staged", name, reason)
			} else if !t.isShown(work, staged) {
				work.Unseen = append(work.Unseen, text.Raw(name))
				t.hold(work, "staged", name, t.reasonUnseen(name, staged))
			}
		}
		for _, committed := range work.Committed {
			name, reason := t.name(work, committed)
			if unseen := t.reasonUnseen(name, committed); reason == "" && unseen != "" && (t.isObeyed(name) || !t.isShown(work, committed)) {
				reason = unseen
			}
			t.hold(work, "committed", name, reason)
		}
		// What is committed is staged too, and the first reason is the one that is told.
		for _, staged := range work.Index {
			if name, _ := t.name(work, staged); len(staged.To) > 0 && t.isObeyed(name) {
				t.hold(work, "staged", name, heldPolicy)
			}
		}
		for _, inherited := range work.Inherited {
			name, reason := t.name(work, inherited)
			t.hold(work, "made a branch with", name, reason)
		}
	}
}

func (t *tracking) hold(work *commits.Work, verb, name, reason string) {
	if reason != "" && work.Held == "" {
		work.Held = "the sandbox " + verb + " " + text.Path(name) + ", and " + reason
	}
}

// name gives the path from the project's top, and a reason if git must not track it at all.
func (t *tracking) name(work *commits.Work, change commits.IndexChange) (name, reason string) {
	path := filepath.Join(work.Repo.WorkTree, string(change.Path))
	name, inside := files.Below(t.Roots[0], path)
	if len(change.To) > 0 && (!inside || files.WithinAny(t.hidden, path)) {
		// Once tracked, even as a submodule, it would no longer be hidden.
		reason = "it is hidden from the sandbox"
	}
	return name, reason
}

// isObeyed is for a file of the policy, which a checkout would put in force with no further question.
func (t *tracking) isObeyed(name string) bool {
	return t.linked[filepath.Join(t.Roots[0], name)] == heldPolicy
}

func (t *tracking) reasonUnseen(name string, change commits.IndexChange) string {
	reason := t.reason(Change{Path: text.Raw(name)})
	if slices.ContainsFunc(change.To, isLinkEntry) {
		return cmp.Or(reason, "it is a link")
	}
	return reason
}

// isShown reports whether git has just what the file has. A path in conflict has several entries, and a checkout can write any of them.
func (t *tracking) isShown(work *commits.Work, change commits.IndexChange) bool {
	entries := slices.DeleteFunc(slices.Clone(change.To), func(entry string) bool { return strings.HasPrefix(entry, "160000") })
	return len(entries) == 0 || t.final(filepath.Join(work.Repo.WorkTree, string(change.Path)), work.Repo.HashSize()).matches(entries)
}

func isLinkEntry(entry string) bool { return strings.HasPrefix(entry, "120000") }

// blob is a file or a link, by git's name for its contents.
type blob struct {
	name string
	link bool
}

func (b blob) matches(entries []string) bool {
	return !slices.ContainsFunc(entries, func(entry string) bool {
		return isLinkEntry(entry) != b.link || !strings.Contains(entry, " "+b.name+" ")
	})
}

// final gives what the guest left at a path. The zero blob matches no entry.
func (t *tracking) final(path string, hashSize int) blob {
	target, _ := os.Readlink(path)
	if change, ok := t.changed[path]; ok {
		path, target = filepath.Join(FilesFolder(t.folder, change.Root), string(change.Path)), string(change.New.Target)
		if change.New.Kind != File && change.New.Kind != Link {
			return blob{}
		}
	}
	if target != "" {
		return blob{name: gitrepo.BlobName(hashSize, int64(len(target)), strings.NewReader(target)), link: true}
	}
	// The path is the guest's word, and may lead through a link.
	if files.Resolve(path) != path {
		return blob{}
	}
	file, err := files.Open(path)
	if err != nil {
		return blob{}
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() > mostHashed-t.hashed {
		return blob{}
	}
	t.hashed += info.Size()
	return blob{name: gitrepo.BlobName(hashSize, info.Size(), file)}
}
