package changes

import (
	"cmp"
	"os"
	"path/filepath"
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
			var reason string
			switch {
			case len(staged.To) == 0 || strings.HasPrefix(staged.To[0], "160000"):
			case !inside || files.WithinAny(hidden, path):
				// Once tracked, it would no longer be hidden.
				reason = "it is hidden from the sandbox"
			case !strings.Contains(staged.To[0], " "+c.finalBlob(folder, changed, path, hashSize)+" "):
				work.Unseen = append(work.Unseen, text.Raw(name))
				reason = c.reason(Change{Path: text.Raw(name)})
				if strings.HasPrefix(staged.To[0], "120000") {
					reason = cmp.Or(reason, "it is a link")
				}
			}
			if reason != "" {
				work.Held = cmp.Or(work.Held, "the sandbox staged "+text.Path(name)+", and "+reason)
			}
		}
	}
}

// finalBlob gives git's name for what the guest left at a path, or "".
func (c classifier) finalBlob(folder string, changed map[string]Change, path string, hashSize int) string {
	target, _ := os.Readlink(path)
	if change, ok := changed[path]; ok {
		path, target = filepath.Join(FilesFolder(folder, change.Root), string(change.Path)), string(change.New.Target)
		if change.New.Kind != File && change.New.Kind != Link {
			return ""
		}
	}
	if target != "" {
		return gitrepo.BlobName(hashSize, int64(len(target)), strings.NewReader(target))
	}
	// The path is the guest's word, and may lead through a link.
	if files.Resolve(path) != path {
		return ""
	}
	file, err := files.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	return gitrepo.BlobName(hashSize, info.Size(), file)
}
