package commits

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/scan"
)

// Content is something that git holds: a version of a file, a message, or an object with no path.
type Content struct {
	scan.File
	// In says where it is, for a person.
	In string
	// Commit is empty for what no commit has.
	Commit  string
	Message bool
}

// wanted is a Content whose objects are yet to be read. An entry is "MODE OBJECT", or empty.
type wanted struct {
	Content
	old, now string
}

// Reader reads contents through a scratch repository, and so changes nothing of the host's.
type Reader struct {
	Project string
	// Scratch is where it may make a folder.
	Scratch  string
	Deadline time.Time
}

func (r Reader) with(repo gitrepo.Repo, work func(git) error) error {
	program, err := findGit(r.Project)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(r.Scratch, "reading-")
	if err != nil {
		return err
	}
	g, err := capture{Source{Repo: repo}, program, scratch}.stage("git", nil)
	if g.deadline = r.Deadline; err == nil {
		err = work(g)
	}
	return errors.Join(err, files.RemoveAll(scratch))
}

// Work visits all that a Work would bring: each version in each of its commits, whether or not a
// later one replaces it, what is staged, the messages, and any other new blob.
func (r Reader) Work(w Work, packFolder string, visit func(Content)) error {
	return r.with(w.Repo, func(g git) error {
		objects, err := g.addPack(packFolder, w.Pack)
		if err != nil {
			return err
		}
		list, err := g.edits(objects["commit"])
		for _, change := range w.Index {
			for _, entry := range change.To {
				list = append(list, wanted{Content{File: scan.File{Path: string(change.Path)}, In: "git's index"}, withoutStage(append(change.From, "")[0]), withoutStage(entry)})
			}
		}
		hasPath := map[string]bool{}
		for _, item := range list {
			hasPath[objectOf(item.now)] = true
		}
		for _, kind := range []string{"commit", "tag", "blob"} {
			for _, name := range objects[kind] {
				content := Content{In: "git's " + kind + " " + name[:7], Message: kind != "blob"}
				if content.Message {
					content.In = "the message of " + kind + " " + name[:7]
				}
				if !hasPath[name] {
					list = append(list, wanted{Content: content, now: "100644 " + name})
				}
			}
		}
		return errors.Join(err, g.read(list, visit))
	})
}

// History visits the versions of files that some of a repository's own commits made.
func (r Reader) History(repo gitrepo.Repo, commits []string, visit func(Content)) error {
	return r.with(repo, func(g git) error {
		list, err := g.edits(commits)
		return errors.Join(err, g.read(list, visit))
	})
}

func withoutStage(entry string) string { return entry[:max(strings.LastIndexByte(entry, ' '), 0)] }

// objectOf gives the blob of an entry, or "" if it has none: a submodule's commit lives in the submodule.
func objectOf(entry string) string {
	if mode, name, _ := strings.Cut(entry, " "); mode != "000000" && mode != "160000" {
		return name
	}
	return ""
}

// addPack imports a pack, if there is one, and lists its objects by their type.
func (g git) addPack(folder, name string) (map[string][]string, error) {
	if name == "" {
		return nil, nil
	}
	pack := filepath.Join(g.gitDir, "objects/pack/pack-new.pack")
	if err := errors.Join(os.MkdirAll(filepath.Dir(pack), 0o700), os.Symlink(filepath.Join(folder, name), pack)); err != nil {
		return nil, err
	}
	if _, err := g.run("index-pack", pack); err != nil {
		return nil, err
	}
	listing := bounded{most: maxListing}
	err := g.stream(nil, &listing, "index-pack", "--verify-stat", pack)
	objects := map[string][]string{}
	for line := range strings.Lines(listing.text.String()) {
		if fields := strings.Fields(line); len(fields) >= 5 && len(fields[0]) >= 40 {
			objects[fields[1]] = append(objects[fields[1]], fields[0])
		}
	}
	return objects, err
}

// edits lists what each commit changed. For a merge, that is what differs from all its parents.
func (g git) edits(commits []string) ([]wanted, error) {
	if len(commits) == 0 {
		return nil, nil
	}
	listing := bounded{most: maxListing}
	if err := g.feed(strings.Join(commits, "\n")+"\n", &listing, "diff-tree", "--stdin", "-r", "-c", "--root", "--raw", "--no-abbrev", "--no-renames", "-z"); err != nil {
		return nil, err
	}
	var list []wanted
	var commit, record, path string
	for rest := listing.text.String(); rest != ""; {
		record, rest, _ = strings.Cut(rest, "\x00")
		// A colon for each parent, then the modes and the objects: first theirs, then the commit's.
		fields := strings.Fields(strings.TrimLeft(record, ":"))
		parents := len(record) - len(strings.TrimLeft(record, ":"))
		switch {
		case parents == 0 && len(record) >= 40:
			commit = record
		case parents > 0 && len(fields) == 2*parents+3 && commit != "":
			path, rest, _ = strings.Cut(rest, "\x00")
			content := Content{File: scan.File{Path: path}, In: "commit " + commit[:7], Commit: commit}
			list = append(list, wanted{content, fields[0] + " " + fields[parents+1], fields[parents] + " " + fields[2*parents+1]})
		default:
			return nil, errors.New("git diff-tree: unexpected output")
		}
	}
	return list, nil
}

// read fetches the objects with one git, and holds one Content at a time.
func (g git) read(list []wanted, visit func(Content)) error {
	var names strings.Builder
	var needed []wanted
	staged := map[[3]string]bool{}
	for _, item := range list {
		// The index mostly has what the last commit has.
		key := [3]string{item.Path, objectOf(item.old), item.now}
		if objectOf(item.now) == "" || staged[key] && item.Commit == "" {
			continue
		}
		staged[key], needed = true, append(needed, item)
		for _, name := range []string{objectOf(item.old), objectOf(item.now)} {
			if name != "" {
				names.WriteString(name + "\n")
			}
		}
	}
	if len(needed) == 0 {
		return nil
	}
	from, to := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		to.CloseWithError(g.feed(names.String(), to, "cat-file", "--batch"))
	}()
	defer func() { _ = from.Close(); <-ended }()
	objects := bufio.NewReader(from)
	for _, item := range needed {
		old, oldErr := readVersion(objects, item.old)
		now, err := readVersion(objects, item.now)
		if err := errors.Join(oldErr, err); err != nil {
			return err
		}
		if time.Now().After(g.deadline) {
			return os.ErrDeadlineExceeded
		}
		if now != nil {
			item.Old, item.New = old, *now
			visit(item.Content)
		}
	}
	return nil
}

// readVersion gives nil if there is no object. Git keeps none for a path that is only meant to be added.
func readVersion(objects *bufio.Reader, entry string) (*scan.Version, error) {
	name := objectOf(entry)
	if name == "" {
		return nil, nil
	}
	header, err := objects.ReadString('\n')
	if err != nil || gitrepo.IsEmptyBlob(name) && strings.HasSuffix(header, " missing\n") {
		return nil, err
	}
	v := &scan.Version{Link: strings.HasPrefix(entry, "120000"), Executable: strings.HasPrefix(entry, "100755")}
	var kind string
	if _, err := fmt.Sscanf(header, name+" %s %d", &kind, &v.Size); err != nil {
		return nil, fmt.Errorf("git lacks the object %s", name)
	}
	v.Data = make([]byte, scan.Wanted(v.Size))
	if _, err := io.ReadFull(objects, v.Data); err != nil {
		return nil, err
	}
	_, err = io.CopyN(io.Discard, objects, v.Size-int64(len(v.Data))+1)
	return v, err
}
