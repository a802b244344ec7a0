package commits

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// check packs what the new refs and index entries need, has git rehash and fsck it in a
// repository that holds nothing else of the guest's, and describes the refs from there.
func (w *Work) check(after, checked git, known tips, pack string) error {
	if err := w.dropBroken(after); err != nil {
		return err
	}
	var revisions strings.Builder
	for _, ref := range w.Refs {
		revisions.WriteString(ref.New + "\n")
	}
	for _, change := range w.Index {
		for _, entry := range change.To {
			switch mode, _, _ := strings.Cut(entry, " "); mode {
			case "100644", "100755", "120000":
				revisions.WriteString(objectOf(withoutStage(entry)) + "\n")
			case "160000":
				// A submodule's commit lives in the submodule.
			default:
				// Git would round it to one of those, after we had judged it as none.
				return fmt.Errorf("its index gives %s the unknown mode %s", text.Path(string(change.Path)), mode)
			}
		}
	}
	present, err := checked.excluding(known.all)
	hostsOwn := present
	if err == nil && len(known.own) < len(known.all) {
		hostsOwn, err = checked.excluding(known.own)
	}
	if err != nil {
		return err
	}
	if err := w.transfer(after, checked, revisions.String()+present, pack); err != nil {
		return err
	}
	for i := range w.Refs {
		if err := w.Refs[i].describe(checked, present); err != nil {
			return err
		}
	}
	if err := w.listCommitted(checked, hostsOwn); err != nil {
		w.Held = "its commits cannot be checked for hidden and held paths: " + err.Error()
	}
	return nil
}

// excluding gives the lines that leave some commits out of a walk. The host may have pruned some.
func (g git) excluding(tips []string) (string, error) {
	tips, err := g.existing(tips)
	var lines strings.Builder
	for _, name := range tips {
		lines.WriteString("^" + name + "\n")
	}
	return lines.String(), err
}

// listCommitted compares where HEAD and each branch lead with where they led. An old commit of the host's can bring a path as well as a new one.
func (w *Work) listCommitted(checked git, excluded string) (err error) {
	var own, inherited []string
	for _, ref := range append(slices.Clip(w.Refs), Ref{Name: detached, New: w.After.Commit}) {
		base := cmp.Or(ref.Old, w.Before.Commit)
		switch {
		case !strings.HasPrefix(string(ref.Name), branchPrefix) && ref.Name != detached, ref.New == base, ref.New == "":
		case base == "":
			all, err := checked.run("rev-list", ref.New)
			if own = append(own, strings.Fields(all)...); err != nil {
				return err
			}
		case ref.Old == "" && ref.Name != detached:
			fork, err := checked.forkPoint(ref.New, excluded)
			if err != nil {
				return err
			}
			fork = cmp.Or(fork, base)
			if own = append(own, ref.New+" "+fork); fork != base {
				inherited = append(inherited, ref.New+" "+base)
			}
		default:
			// To diff-tree, the second is the first one's parent.
			own = append(own, ref.New+" "+base)
		}
	}
	if w.Committed, err = checked.versions(own); err == nil {
		w.Inherited, err = checked.versions(inherited)
	}
	return err
}

// forkPoint gives the commit of the host's from which a tip has grown. It gives "" for none, and for a merge of several, where the guest would choose.
func (g git) forkPoint(tip, excluded string) (string, error) {
	listing := bounded{most: maxListing}
	if err := g.feed(tip+"\n"+excluded, &listing, "rev-list", "--stdin", "--boundary"); err != nil || listing.text.Len() == 0 {
		return tip, err
	}
	_, boundary, _ := strings.Cut(listing.text.String(), "\n-")
	fork, others, _ := strings.Cut(boundary, "\n")
	if others != "" {
		return "", nil
	}
	return fork, nil
}

// versions lists the files that some commits add or change.
func (g git) versions(commits []string) (list []IndexChange, err error) {
	slices.Sort(commits)
	edits, err := g.edits(slices.Compact(commits))
	for _, edit := range edits {
		if !strings.HasPrefix(edit.now, "000000") {
			list = append(list, IndexChange{Path: text.Raw(edit.Path), To: []string{edit.now + " 0"}})
		}
	}
	return list, err
}

// existing gives those of some objects that the repository has.
func (g git) existing(names []string) ([]string, error) {
	var answers strings.Builder
	err := g.feed(strings.Join(names, "\n")+"\n", &answers, "cat-file", "--batch-check=%(objectname)")
	return slices.DeleteFunc(strings.Split(answers.String(), "\n"), func(line string) bool { return line == "" || strings.Contains(line, " ") }), err
}

// dropBroken keeps one bad ref from costing all the others.
func (w *Work) dropBroken(after git) error {
	var tips []string
	for _, ref := range w.Refs {
		tips = append(tips, ref.New)
	}
	tips, err := after.existing(tips)
	w.Refs = slices.DeleteFunc(w.Refs, func(ref Ref) bool {
		broken := !slices.Contains(tips, ref.New)
		if broken {
			w.Broken = append(w.Broken, ref.Name)
		}
		if broken && (ref.Name == detached || string(ref.Name) == w.After.Branch) {
			err = errors.New("its HEAD leads to no commit")
		}
		return broken
	})
	return err
}

func (w *Work) transfer(after, checked git, revisions, pack string) error {
	const emptyPackHeader = 12
	file, err := os.Create(pack)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := after.feed(revisions, file, "pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"); err != nil {
		return err
	}
	if info, err := file.Stat(); err == nil && info.Size() > int64(emptyPackHeader+w.Repo.HashSize()) {
		w.Pack = filepath.Base(pack)
		if err := errors.Join(file.Sync(), checked.importPack(pack)); err != nil {
			return err
		}
	}
	// An object filed under a false name has arrived under its true one, so this misses it.
	return checked.feed(revisions, nil, "rev-list", "--objects", "--quiet", "--stdin")
}

func (g git) importPack(pack string) error {
	file, err := os.Open(pack)
	if err != nil {
		return err
	}
	defer file.Close()
	return g.stream(file, nil, "index-pack", "--strict", "--stdin")
}

func (r *Ref) describe(g git, excluded string) error {
	if !strings.HasPrefix(string(r.Name), branchPrefix) && r.Name != detached {
		return nil
	}
	if kind, err := g.run("cat-file", "-t", r.New); err != nil || kind != "commit" {
		return errors.Join(err, fmt.Errorf("%s does not name a commit", text.Path(string(r.Name))))
	}
	log := firstLines{most: mostSubjects, longest: 120}
	if err := g.feed(r.New+"\n"+excluded, &log, "rev-list", "--stdin", "--oneline"); err != nil {
		return err
	}
	r.Added, r.Log = log.ended, text.Convert[text.Raw](log.lines)
	if r.Old == "" || r.Name == detached {
		return nil
	}
	dropped, err := g.run("rev-list", "--count", r.Old, "^"+r.New)
	if r.Dropped, _ = strconv.Atoi(dropped); err != nil || r.Dropped == 0 {
		// If the host has pruned the old value, its branch has moved, and will not be moved again.
		return nil //nolint:nilerr // See above.
	}
	base, err := g.ask("merge-base", r.Old, r.New)
	r.Unrelated = base == ""
	return err
}
