package scan

import (
	"bytes"
	"sort"
)

const (
	// contextLines on either side of an added line are searched with it, and keyLines where a file has a private key.
	contextLines = 5
	keyLines     = 120
)

// SecretFinder knows what secrets look like. Package secrets has the rules, and Companion reaches them from paddock.
type SecretFinder interface {
	Find(path string, text []byte) ([]Match, error)
}

// Match is where a secret is.
type Match struct {
	Rule       string
	Start, End int
	// Doubtful means that it may well be something else.
	Doubtful bool
}

// excerpts are pieces of a file, joined so that one search does for all.
type excerpts struct {
	text []byte
	// starts has where each piece begins in text, and origins where in the file.
	starts, origins []int
}

func (e *excerpts) add(origin int, piece []byte) {
	e.starts, e.origins = append(e.starts, len(e.text)), append(e.origins, origin)
	e.text = append(e.text, piece...)
}

// locate gives the origin of the piece that has an offset, and how far into the piece that is.
func (e *excerpts) locate(offset int) (origin, within int) {
	i := sort.SearchInts(e.starts, offset+1) - 1
	return e.origins[i], offset - e.starts[i]
}

func (c *check) findSecrets() {
	lines := contextLines
	if bytes.Contains(c.text, []byte("PRIVATE KEY")) {
		lines = keyLines
	}
	var near excerpts
	for _, part := range c.around(lines) {
		near.add(part.start, c.text[part.start:part.end])
	}
	for _, m := range c.secretsIn(near.text) {
		origin, within := near.locate(m.Start)
		if offset, added := c.firstAdded(span{origin + within, origin + within + m.End - m.Start}); added {
			c.reportAt(Secret, !m.Doubtful, offset, m.describe("secret"))
		}
	}
}

func (m Match) describe(noun string) string {
	if m.Doubtful {
		return "a possible " + noun + " (" + m.Rule + ")"
	}
	return "a " + noun + " (" + m.Rule + ")"
}

func (c *check) secretsIn(text []byte) []Match {
	if len(text) == 0 {
		return nil
	}
	matches, err := c.secrets.Find(c.Path, text)
	if err != nil {
		c.report(Unscanned, serious, 0, "not scanned for secrets: "+err.Error())
	}
	return matches
}
