package gitrepo

import (
	"bytes"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Head gives the commit that is checked out. It gives "" if there is none yet, or if the refs are in a reftable.
func (r Repo) Head() string {
	const deepest, largestPacked = 5, 1 << 30
	data, _ := files.Read(filepath.Join(r.GitDir, "HEAD"), maxSmallFile)
	for range deepest {
		value := strings.TrimSpace(string(data))
		name, symbolic := strings.CutPrefix(value, "ref: ")
		switch {
		case !symbolic && (len(value) == 40 || len(value) == 64) && strings.Trim(value, "0123456789abcdef") == "":
			return value
		case !symbolic || !filepath.IsLocal(name):
			return ""
		}
		var err error
		if data, err = files.Read(filepath.Join(r.CommonDir, name), maxSmallFile); err != nil {
			packed, _ := files.Read(filepath.Join(r.CommonDir, "packed-refs"), largestPacked)
			if before, _, found := bytes.Cut(packed, []byte(" "+name+"\n")); found {
				data = before[bytes.LastIndexByte(before, '\n')+1:]
			}
		}
	}
	return ""
}
