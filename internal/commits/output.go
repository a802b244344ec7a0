package commits

import (
	"bytes"
	"errors"
	"strings"
)

// What git prints of a guest's repository can be a thousand times as large as that.
const (
	// maxListing bounds its lists of objects and of changed paths.
	maxListing = 64 << 20
	// maxAnswer holds the index of some millions of files.
	maxAnswer = 512 << 20
)

// bounded collects a listing, and fails when that grows too long.
type bounded struct {
	most int
	text strings.Builder
}

func (b *bounded) Write(data []byte) (int, error) {
	if b.text.Len() > b.most {
		return 0, errors.New("too many objects or paths")
	}
	return b.text.Write(data)
}

// firstLines counts all lines, and keeps the start of the first few.
type firstLines struct {
	most, longest int
	lines         []string
	ended         int
}

func (f *firstLines) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		part, ends := bytes.CutSuffix(part, []byte("\n"))
		if f.ended < f.most {
			if len(f.lines) == f.ended {
				f.lines = append(f.lines, "")
			}
			f.lines[f.ended] += string(part[:min(len(part), f.longest-len(f.lines[f.ended]))])
		}
		if ends {
			f.ended++
		}
	}
	return len(data), nil
}
