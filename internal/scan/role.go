package scan

import (
	"path"
	"strings"
)

// role is a kind of file that some tool runs without being asked to.
type role struct {
	kind Kind
	noun string
	// names are patterns, with spaces between them, for the last parts of a path in lower case.
	names string
	// whole means that all of the file runs, so that a new one is serious and any edit is a notice.
	whole bool
	// dangers are serious on an added line.
	dangers []danger
	// inspect, if set, looks for what a pattern cannot find.
	inspect func(*check)
}

type danger struct{ pattern, detail string }

const (
	// sameCommand is the rest of a shell command, which a backslash continues.
	sameCommand = `(?:[^\n]|\\\r?\n)*?`
	intoShell   = `\|\s*(?:sudo\s+(?:-\S+\s+)*)?(?:env\s+)?(?:\w+=\S*\s+)*(?:[/\w]*/)?(?:(?:ba|z|da|k)?sh\b|iex\b|(?:python[\d.]*|perl|ruby|node|php)[ \t]*(?:-?\s*(?m:$)|-\s|["']))`
	fetcher     = `\b(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod)\b`
	fetchRuns   = `(?i)` + fetcher + sameCommand + intoShell + `|(?:sh|\beval|\bsource)\s+(?:-\w+\s+)*["']?[$<]\(\s*` + fetcher + `|/dev/tcp/`
)

// roleOf gives the role of a file. A link may also have that of the files in a folder that it stands for, such as .cargo.
func roleOf(name string, isLink bool) (role, bool) {
	name = strings.ToLower(name)
	for _, roles := range [][]role{ciRoles, installRoles} {
		for _, r := range roles {
			for pattern := range strings.FieldsSeq(r.names) {
				for more := true; more; more = isLink && pattern != "." {
					if matched, _ := path.Match(pattern, lastParts(name, strings.Count(pattern, "/")+1)); matched {
						return r, true
					}
					pattern = path.Dir(pattern)
				}
			}
		}
	}
	return role{}, false
}

func lastParts(name string, count int) string {
	start := len(name)
	for ; count > 0 && start >= 0; count-- {
		start = strings.LastIndexByte(name[:start], '/')
	}
	return name[start+1:]
}

func (c *check) role(r role) {
	before := len(c.found)
	if r.whole && (c.Old == nil || c.Old.Link) {
		c.reportAt(r.kind, serious, 0, r.noun+" that is new")
	}
	for _, d := range r.dangers {
		for _, run := range c.around(contextLines) {
			c.match(run, r.kind, danger{d.pattern, r.noun + " that " + d.detail})
		}
	}
	if r.inspect != nil {
		r.inspect(c)
	}
	if r.whole && len(c.found) == before {
		line := 0
		if len(c.added) > 0 {
			line = c.lineAt(c.added[0].start)
		}
		c.report(r.kind, notice, line, "an edit to "+r.noun)
	}
}

// match reports each match in a part of the text that touches an added line.
func (c *check) match(part span, kind Kind, d danger) {
	// Each search may read all that is left, so there is at most one for a line, and none once the list is full.
	for part.start < part.end && !c.isFull(kind, serious) {
		m := c.pattern(d.pattern).FindIndex(c.text[part.start:part.end])
		if m == nil {
			return
		}
		last := part.start + m[1] - 1
		if offset, added := c.firstAdded(span{part.start + m[0], last + 1}); added {
			c.reportAt(kind, serious, offset, d.detail)
		}
		part.start = c.lineEnd(last)
	}
}
