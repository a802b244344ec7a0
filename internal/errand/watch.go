package errand

import (
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// watch replies once when it has begun, and then for each change, until it is killed.
func watch(path string, o Options) error {
	if err := checkFolder(path); err != nil {
		return err
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	w := watching{watcher, files.Resolve(path), o.Recursive}
	if err := w.add(w.top, false); err != nil {
		return err
	}
	for err = send(reply{}); err == nil; {
		select {
		case err = <-w.Errors:
		case event := <-w.Events:
			err = w.tell(event)
			if err == nil && w.recursive && event.Has(fsnotify.Create) {
				err = w.add(event.Name, true)
			}
		}
	}
	return err
}

type watching struct {
	*fsnotify.Watcher
	top       string
	recursive bool
}

// add watches a folder. What is in a new one was made before it was watched, and is told of now.
func (w watching) add(folder string, isNew bool) error {
	return filepath.WalkDir(folder, func(path string, found fs.DirEntry, err error) error {
		if err == nil && isNew && path != folder {
			err = w.tell(fsnotify.Event{Name: path, Op: fsnotify.Create})
		}
		if err == nil && found.IsDir() {
			if err = w.Add(path); err == nil && !w.recursive {
				return filepath.SkipAll
			}
		}
		if files.Missing(err) {
			return nil
		}
		return err
	})
}

func (w watching) tell(change fsnotify.Event) error {
	for _, op := range []fsnotify.Op{fsnotify.Create, fsnotify.Write, fsnotify.Chmod, fsnotify.Rename, fsnotify.Remove} {
		if !change.Has(op) {
			continue
		}
		event := &Event{Type: strings.ToLower(op.String())}
		event.Name, _ = files.Below(w.top, change.Name)
		if op != fsnotify.Rename && op != fsnotify.Remove {
			event.Entry, _ = describe(change.Name)
		}
		if err := send(reply{Event: event}); err != nil {
			return err
		}
	}
	return nil
}
