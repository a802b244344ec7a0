package commits

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// A guest's index is never copied: its cached file times and flags could hide a change from
// `git status`. Only which object is staged at which path crosses, through git's own checks.

// IndexChange is a path whose entries differ. Each entry is "MODE OBJECT STAGE".
type IndexChange struct {
	Path text.Raw `json:"path"`
	From []string `json:"from,omitempty"`
	To   []string `json:"to,omitempty"`
}

// listing is the output of `git ls-files --stage -z`.
type listing string

func (g git) index() (listing, error) {
	out, err := g.run("ls-files", "--stage", "-z")
	return listing(out), err
}

func (l listing) digest() string {
	sum := sha256.Sum256([]byte(l))
	return hex.EncodeToString(sum[:])
}

func (l listing) next() (path, entry string, rest listing) {
	record, after, _ := strings.Cut(string(l), "\x00")
	entry, path, _ = strings.Cut(record, "\t")
	return path, entry, listing(after)
}

// take gives the entries of a path, if the listing starts with them.
func (l listing) take(path string) (entries []string, rest listing) {
	for l != "" {
		next, entry, after := l.next()
		if next != path {
			break
		}
		entries, l = append(entries, entry), after
	}
	return entries, l
}

func diffIndex(before, after listing) []IndexChange {
	changes := map[string]IndexChange{}
	for before != "" || after != "" {
		path, _, _ := before.next()
		if other, _, _ := after.next(); before == "" || after != "" && other < path {
			path = other
		}
		change := IndexChange{Path: text.Raw(path)}
		change.From, before = before.take(path)
		change.To, after = after.take(path)
		if !slices.Equal(change.From, change.To) {
			changes[path] = change
		}
	}
	return slices.SortedFunc(maps.Values(changes), func(a, b IndexChange) int { return strings.Compare(string(a.Path), string(b.Path)) })
}

func (g git) updateIndex(changes []IndexChange, hashSize int) error {
	var removals, additions strings.Builder
	for _, change := range changes {
		removals.WriteString("0 " + strings.Repeat("00", hashSize) + "\t" + string(change.Path) + "\x00")
		for _, entry := range change.To {
			additions.WriteString(entry + "\t" + string(change.Path) + "\x00")
		}
	}
	return g.feed(removals.String()+additions.String(), nil, "update-index", "-z", "--index-info")
}
