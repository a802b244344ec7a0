package changes

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// classifyStaged looks at what reaches the host through the index and not as a file. A later
// checkout writes that out, so it must not be a way around the review.
func (c classifier) classifyStaged(folder string, hidden []string) {
	changed := map[string]Change{}
	for _, change := range c.Changes {
		changed[c.HostPath(change)] = change
	}
	for i := range c.Work {
		work := &c.Work[i]
		hashSize := work.Repo.HashSize()
		for _, staged := range work.Index {
			path := filepath.Join(work.Repo.WorkTree, string(staged.Path))
			name, inside := files.Below(c.Roots[0], path)
			// A path in conflict has several entries, and a checkout can write any of them.
			entries := slices.DeleteFunc(slices.Clone(staged.To), func(entry string) bool { return strings.HasPrefix(entry, "160000") })
			var reason string
			switch {
			case len(entries) == 0:
			case !inside || files.WithinAny(hidden, path):
				// Once tracked, it would no longer be hidden.
				reason = "it is hidden from the sandbox"
			case !c.final(folder, changed, path, hashSize).matches(entries):
				work.Unseen = append(work.Unseen, text.Raw(name))
				reason = c.reason(Change{Path: text.Raw(name)})
				if slices.ContainsFunc(entries, isLinkEntry) {
					reason = cmp.Or(reason, "it is a link")
				}
			}
			if reason != "" {
				work.Held = cmp.Or(work.Held, "the sandbox staged "+text.Path(name)+", and "+reason)
			}
		}
	}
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
func (c classifier) final(folder string, changed map[string]Change, path string, hashSize int) blob {
	target, _ := os.Readlink(path)
	if change, ok := changed[path]; ok {
		path, target = filepath.Join(FilesFolder(folder, change.Root), string(change.Path)), string(change.New.Target)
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
	if err != nil {
		return blob{}
	}
	return blob{name: gitrepo.BlobName(hashSize, info.Size(), file)}
}
