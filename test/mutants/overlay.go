package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// mutate gives the new contents of each file that some edits change, by its path.
func mutate(root string, edits []edit) (map[string]string, error) {
	changed := map[string]string{}
	for _, e := range edits {
		path := filepath.Join(root, e.File)
		if _, read := changed[path]; !read {
			data, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			changed[path] = string(data)
		}
		if count := strings.Count(changed[path], e.Old); count != 1 {
			return nil, fmt.Errorf("%s has %q %d times, and not once", e.File, e.Old, count)
		}
		changed[path] = strings.Replace(changed[path], e.Old, e.New, 1)
	}
	return changed, nil
}

// writeOverlay puts changed files in a folder, and gives the file that go's -overlay takes.
func writeOverlay(folder string, changed map[string]string) (string, error) {
	standIns := map[string]string{}
	for path, contents := range changed {
		standIn := filepath.Join(folder, strconv.Itoa(len(standIns)))
		if err := os.WriteFile(standIn, []byte(contents), 0o600); err != nil {
			return "", err
		}
		standIns[path] = standIn
	}
	list, err := json.Marshal(map[string]any{"Replace": standIns})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(folder, "overlay.json")
	return overlay, os.WriteFile(overlay, list, 0o600)
}
