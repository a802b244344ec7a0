package changes

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/scan"
)

// findings is what the scanner has seen so far. It is only a cache: what it lacks is scanned before an apply.
type findings struct {
	Version  int `json:"version"`
	Revision int `json:"revision"`
	// Changes and Work have an entry for each index that was scanned.
	Changes map[int][]scan.Finding `json:"changes"`
	Work    map[int][]scan.Finding `json:"work"`
	// NoSecrets is why secrets were not looked for, if they were not.
	NoSecrets string `json:"no_secrets,omitempty"`
}

func newFindings() findings {
	return findings{Version: version, Revision: scan.Revision, Changes: map[int][]scan.Finding{}, Work: map[int][]scan.Finding{}}
}

func loadFindings(folder string) findings {
	var f findings
	if files.LoadJSON(filepath.Join(folder, findingsFile), version, &f) != nil || f.Revision != scan.Revision || f.Changes == nil || f.Work == nil {
		return newFindings()
	}
	return f
}

func firstSerious(found []scan.Finding) (scan.Finding, bool) {
	if i := slices.IndexFunc(found, func(f scan.Finding) bool { return f.Serious }); i >= 0 {
		return found[i], true
	}
	return scan.Finding{}, false
}

// held gives the reason why a change needs a person's review, if it does.
func (k *Kept) held(change int) string {
	if f, ok := firstSerious(k.found.Changes[change]); ok && k.Changes[change].Held == "" {
		return "the scan found: " + f.Detail
	}
	return k.Changes[change].Held
}

// barred gives the reason why nothing of a Work may enter the host's repository, if there is one.
func (k *Kept) barred(work int) string {
	if f, ok := firstSerious(k.found.Work[work]); ok {
		return "the scan found, at " + f.Place() + ": " + f.Detail
	}
	return ""
}

// Findings lists what the scanner found in the pending changes, the serious first. Those in git
// are left out if paths are named, or where a file has the same.
func (k *Kept) Findings(f Filter) []scan.Finding {
	var list []scan.Finding
	seen := map[scan.Finding]bool{}
	add := func(found []scan.Finding) {
		for _, finding := range found {
			key := finding
			if key.Path != "" {
				key.In = ""
			}
			if finding.In == "" || !seen[key] {
				list = append(list, finding)
			}
			seen[key] = true
		}
	}
	for i, isPending := range k.pending() {
		if isPending && k.picks(f, k.Changes[i]) {
			add(k.found.Changes[i])
		}
	}
	if len(f.Paths) == 0 {
		for i := range k.PendingWork() {
			add(k.found.Work[i])
		}
	}
	rank := func(f scan.Finding) int {
		if f.Serious {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(list, func(a, b scan.Finding) int { return cmp.Compare(rank(a), rank(b)) })
	if k.found.NoSecrets != "" && !k.Summary().Empty() {
		list = slices.Insert(list, 0, scan.Finding{Kind: scan.Unscanned, Detail: k.found.NoSecrets})
	}
	return list
}
