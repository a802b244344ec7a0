package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// The bytes that are hashed at most, for one sandbox, of what could hold up its end for minutes.
const (
	mostIgnoredBytes = 64 << 20
	// A hole, or a further link to a file, costs the guest no disk.
	mostFreeBytes = 1 << 30
)

// keptChange is a change as the record tells it, with the files that hold its contents.
type keptChange struct {
	audit.Event
	newer, older string
	size         int64
	ignored      bool
}

// listChanges gives the changes, in the order of the record and with no digests of files yet.
func listChanges(kept *changes.Kept) []keptChange {
	var list []keptChange
	for i, c := range kept.Changes {
		entry := keptChange{Event: audit.Event{Kind: audit.Change, Name: "modified", Path: text.Raw(kept.Name(c))}, size: c.New.Size, ignored: c.Ignored}
		newer, older := kept.ContentFiles(i)
		switch c.Old.Kind {
		case changes.None:
			entry.Name = "added"
		case changes.File:
			entry.older = older
		default:
		}
		mode := func(kind uint32) string { return strconv.FormatUint(uint64(kind|c.New.Mode), 8) }
		switch c.New.Kind {
		case changes.File:
			entry.Mode, entry.newer = mode(unix.S_IFREG), newer
		case changes.Link:
			entry.Mode, entry.Digest = mode(unix.S_IFLNK), audit.Digest([]byte(c.New.Target))
		case changes.Folder:
			entry.Mode = mode(unix.S_IFDIR)
		default:
			entry.Name = "deleted"
		}
		list = append(list, entry)
	}
	for _, work := range kept.Work {
		for _, ref := range work.Refs {
			list = append(list, keptChange{Event: audit.Event{Kind: audit.Change, Name: "ref", Dir: text.Raw(work.Repo.WorkTree), Path: ref.Name, Commit: ref.New}})
		}
		if work.Pack != "" {
			list = append(list, keptChange{
				Event: audit.Event{Kind: audit.Change, Name: "objects", Path: text.Raw(work.Pack)},
				newer: filepath.Join(filepath.Dir(kept.SetFile()), work.Pack),
			})
		}
	}
	return list
}

// describeChanges gives the events for what is kept in a sandbox's folder, and the digest of the file that lists it.
func describeChanges(folder string) (events []audit.Event, listDigest string, err error) {
	if !changes.IsKept(folder) {
		return nil, "", nil
	}
	kept, err := changes.Open(folder)
	if err != nil {
		return nil, "", err
	}
	list := listChanges(kept)
	spareHashing(list)
	eachInParallel(list, func(c *keptChange, buffer []byte) {
		c.Before, _ = digestFile(c.older, buffer)
		if c.newer != "" {
			var err error
			if c.Digest, err = digestFile(c.newer, buffer); err != nil {
				c.Reason = "no digest: " + err.Error()
			}
		}
	})
	for _, c := range list {
		events = append(events, c.Event)
	}
	listDigest, err = digestFile(kept.SetFile(), nil)
	return events, listDigest, err
}

func spareHashing(list []keptChange) {
	ignored, free := int64(mostIgnoredBytes), int64(mostFreeBytes)
	for i := range list {
		c := &list[i]
		if c.ignored && c.size > ignored {
			c.newer, c.Reason = "", "no digest: it is ignored, and beyond the first "+text.Size(mostIgnoredBytes)+" of such files"
		}
		var status unix.Stat_t
		if c.newer == "" || unix.Lstat(c.newer, &status) != nil {
			continue
		}
		if cost := max(status.Size-status.Blocks*512/int64(max(status.Nlink, 1)), 0); cost > free {
			c.newer, c.Reason = "", "no digest: it is mostly holes, or one of many links"
		} else if free -= cost; c.ignored {
			ignored -= c.size
		}
	}
}

func eachInParallel(list []keptChange, work func(c *keptChange, buffer []byte)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(list)) {
		workers.Go(func() {
			buffer := make([]byte, 64<<10)
			for i := next.Add(1); i <= int64(len(list)); i = next.Add(1) {
				work(&list[i-1], buffer)
			}
		})
	}
	workers.Wait()
}

// digestFile gives "" for no path.
func digestFile(path string, buffer []byte) (string, error) {
	if path == "" {
		return "", nil
	}
	file, err := files.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest := sha256.New()
	// A bare reader, since a file would bring a buffer of its own.
	if _, err := io.CopyBuffer(digest, struct{ io.Reader }{file}, buffer); err != nil {
		return "", err
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}

// signedChanges collects from a record what the kept files are compared with.
type signedChanges struct {
	digests    [][2]string
	paths      []text.Raw
	listDigest string
	discarded  bool
}

func (s *signedChanges) see(e *audit.Event) {
	switch e.Kind {
	case audit.Change:
		s.digests, s.paths = append(s.digests, [2]string{e.Digest, e.Before}), append(s.paths, e.Path)
	case audit.End:
		s.listDigest = e.Digest
	case audit.Discard:
		s.discarded = true
	default:
	}
}

// compare checks the kept files of the changes that picks chooses. It counts those that it could check
// by their size alone. After a discard a file may be gone, but not different.
func (s *signedChanges) compare(folder string, picks func(name text.Raw) bool) (bySize int, err error) {
	if !changes.IsKept(folder) {
		if s.listDigest != "" && !s.discarded {
			return 0, audit.Tampered("the kept changes were removed")
		}
		return 0, nil
	}
	kept, err := changes.Open(folder)
	if err != nil {
		return 0, audit.Tampered("the list of the kept changes cannot be read: %v", err)
	}
	if digest, _ := digestFile(kept.SetFile(), nil); digest != s.listDigest {
		return 0, audit.Tampered("the list of the kept changes was edited")
	}
	list := listChanges(kept)
	// If the record has lost some changes, there is no telling which digest is whose.
	for i := range list {
		if len(s.digests) == len(list) {
			list[i].Digest, list[i].Before = s.digests[i][0], s.digests[i][1]
		}
		if list[i].newer != "" && list[i].Digest == "" {
			bySize++
		}
	}
	eachInParallel(list, func(c *keptChange, buffer []byte) {
		differs := func(path, signed string) bool {
			digest, err := digestFile(path, buffer)
			return path != "" && digest != signed && (!s.discarded || !files.Missing(err))
		}
		var status unix.Stat_t
		switch {
		case !picks(c.Path):
		case c.Digest != "" && differs(c.newer, c.Digest), c.Digest == "" && c.size > 0 && unix.Lstat(c.newer, &status) == nil && status.Size != c.size:
			c.Reason = "the kept contents of %s were changed"
		case c.Before != "" && differs(c.older, c.Before):
			c.Reason = "the kept old contents of %s were changed"
		}
	})
	for _, c := range list {
		if c.Reason != "" {
			return 0, audit.Tampered(c.Reason, text.Path(string(c.Path)))
		}
	}
	return bySize, nil
}
