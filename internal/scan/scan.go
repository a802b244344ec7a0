// Package scan looks in new contents for what a person should see before accepting them.
//
// It works on bytes and reads no file or setting, so nothing in the contents can switch a check
// off. A Finding never quotes them.
package scan

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	// Revision is raised whenever a check or the secret ruleset changes, so that stored findings are made anew.
	Revision = 4
	// MaxFile is the size of the largest file that is scanned.
	MaxFile = 8 << 20
	// headSize is how much of a file tells what it is, as in git.
	headSize = 8000
	// mostAlike is the most findings of one kind and weight in a file.
	mostAlike = 10
)

// Kind is what a finding is about. Scripts depend on the values.
type Kind string

// The kinds.
const (
	Secret     Kind = "secret"
	Executable Kind = "executable"
	Encoded    Kind = "encoded"
	Install    Kind = "install-script"
	CI         Kind = "ci"
	Invisible  Kind = "invisible-text"
	Unscanned  Kind = "unscanned"
)

// Finding is one thing to look at.
type Finding struct {
	Kind Kind `json:"kind"`
	// Serious findings are held; the rest are notices.
	Serious bool     `json:"serious"`
	Path    text.Raw `json:"path,omitempty"`
	// Line counts from 1. It is 0 where there are no lines.
	Line int `json:"line,omitempty"`
	// In names the commit or other part of git that has the contents, if they are not a file's.
	In     string `json:"in,omitempty"`
	Detail string `json:"detail"`
}

const (
	notice  = false
	serious = true
)

// Place gives where the finding is, escaped for a terminal.
func (f Finding) Place() string {
	place := text.Path(string(f.Path))
	if f.Path != "" && f.Line > 0 {
		place += ":" + strconv.Itoa(f.Line)
	}
	if place != "" && f.In != "" {
		place += " in "
	}
	return place + f.In
}

// Version is a file at one time.
type Version struct {
	Link, Executable bool
	Size             int64
	// Data has the first Wanted(Size) bytes.
	Data []byte
}

// Wanted tells how much of a file of some size a Version needs.
func Wanted(size int64) int64 {
	if size > MaxFile {
		return headSize
	}
	return size
}

// File is a new version of a file. Old is nil if there was none.
type File struct {
	Path string
	Old  *Version
	New  Version
	// Built means that the owner keeps build output at this path, so that compiled code is to be expected.
	Built bool
}

// Scanner runs the checks. It is not safe for concurrent use.
type Scanner struct {
	secrets  SecretFinder
	compiled map[string]*regexp.Regexp
}

// New makes a Scanner.
func New(secrets SecretFinder) *Scanner {
	return &Scanner{secrets: secrets, compiled: map[string]*regexp.Regexp{}}
}

// Bytes scans contents that have no earlier version. The name may be empty.
func (s *Scanner) Bytes(name string, data []byte) []Finding {
	size := int64(len(data))
	return s.File(File{Path: name, New: Version{Size: size, Data: data[:Wanted(size)]}})
}

// File scans what a file has gained, and gives the findings in the order of their lines.
func (s *Scanner) File(f File) []Finding {
	c := &check{Scanner: s, File: f, counts: map[Finding]int{}}
	c.name()
	role, hasRole := roleOf(f.Path, f.New.Link)
	switch {
	case f.New.Link && hasRole:
		c.report(role.kind, serious, 0, "a link in the place of "+role.noun)
	case f.New.Link:
	case f.New.Size > MaxFile:
		c.executable()
		// Padding must not get source code through. Packed data could hide as much at any size.
		mayRun := hasRole || c.isSource() || f.New.Executable && !f.Built || !isBinary(f.New.Data)
		c.report(Unscanned, mayRun, 0, "too large to scan; the limit is "+text.Size(MaxFile))
	default:
		c.executable()
		c.contents = compare(f.Old, f.New)
		// A line that only moved is not added, but may have become a hook.
		if hasRole && (f.Old == nil || !bytes.Equal(c.text, c.old)) {
			c.role(role)
		}
		c.invisible()
		c.encoded()
		c.findSecrets()
	}
	slices.SortStableFunc(c.found, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return c.found
}

// check is the scan of one file.
type check struct {
	*Scanner
	File
	contents
	found  []Finding
	counts map[Finding]int
}

func (c *check) report(kind Kind, isSerious bool, line int, detail string) {
	finding := Finding{Kind: kind, Serious: isSerious, Path: text.Raw(c.Path), Line: line, Detail: detail}
	if !c.isFull(kind, isSerious) && !slices.Contains(c.found, finding) {
		c.counts[Finding{Kind: kind, Serious: isSerious}]++
		c.found = append(c.found, finding)
	}
}

// reportAt is report for an offset in the text.
func (c *check) reportAt(kind Kind, isSerious bool, offset int, detail string) {
	if !c.isFull(kind, isSerious) {
		c.report(kind, isSerious, c.lineAt(offset), detail)
	}
}

func (c *check) isFull(kind Kind, isSerious bool) bool {
	return c.counts[Finding{Kind: kind, Serious: isSerious}] == mostAlike
}

// pattern compiles on first use, since every start of paddock would pay for a package variable.
func (s *Scanner) pattern(source string) *regexp.Regexp {
	if s.compiled[source] == nil {
		s.compiled[source] = regexp.MustCompile(source)
	}
	return s.compiled[source]
}
