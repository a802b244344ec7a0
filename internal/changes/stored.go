package changes

import "path/filepath"

// SetFile gives the file that lists the changes.
func (k *Kept) SetFile() string { return filepath.Join(k.folder, setFile) }

// ContentFiles gives the files that hold the new and the old contents of a change, if those are kept.
func (k *Kept) ContentFiles(change int) (newer, older string) {
	return k.newPath(k.Changes[change]), k.basePath(change)
}
