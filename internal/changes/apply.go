package changes

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/scan"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Options say what an apply takes.
type Options struct {
	Filter
	Held bool
	// Force takes the sandbox's version of a path that the host changed too. Undo brings the host's back.
	Force bool
	// CommitsOnly writes refs/paddock and nothing else.
	CommitsOnly bool
	// Name is the sandbox's, for refs/paddock.
	Name string
}

// Result is what an apply or an undo did.
type Result struct {
	// Files counts the changes that were carried out.
	Files int
	Plans []commits.Plan
	// Held are the changes that were asked for and held back, and Ignored counts those left.
	Held    []Line
	Ignored int
	// Findings are the scanner's, in what was asked for.
	Findings []scan.Finding
	// Skipped are paths that could not be changed after all, with the reason.
	Skipped []Conflict
}

// Conflict is a path that stands in the way.
type Conflict struct{ Name, Reason string }

// ConflictError says that nothing was changed, because of the host's own edits.
type ConflictError struct{ Conflicts []Conflict }

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%s, first %s; nothing was changed", text.Count(len(e.Conflicts), "conflict"), text.Path(e.Conflicts[0].Name))
}

// ErrNothingToUndo is Undo's answer when nothing was applied.
var ErrNothingToUndo = errors.New("nothing has been applied")

// Apply scans pending changes and brings them to the host: all that the options pick, or none. lock is the
// project's, and must be held.
func (k *Kept) Apply(o Options, lock *os.File) (Result, error) {
	if len(k.Roots) == 0 {
		return Result{}, nil
	}
	k.Scan(o.Filter, ScanTime)
	found := k.Findings(o.Filter)
	t, err := k.begin(journal{Number: len(k.history.Applies) + 1}, lock)
	if err != nil {
		return Result{}, err
	}
	defer t.host.close()
	t.Batch.Time = time.Now()
	if !o.CommitsOnly {
		if err := t.planApply(k.choose(o), o.Force); err != nil {
			return Result{}, err
		}
	}
	plans, heldWork, err := t.planWork(o)
	if err != nil {
		return Result{}, fmt.Errorf("%w; nothing was changed", err)
	}
	result := Result{}
	if len(t.Batch.Steps) > 0 || len(t.Batch.Moves) > 0 || t.Batch.Whole {
		if result, err = t.run(); err != nil {
			return Result{}, err
		}
	}
	result.Plans, result.Held, result.Findings = plans, heldWork, found
	for _, line := range k.Status(Filter{Paths: o.Paths, Exact: o.Exact, Ignored: true}) {
		switch {
		case o.CommitsOnly:
		case line.Ignored && !o.Ignored:
			result.Ignored++
		case line.Held != "" && !o.Held:
			result.Held = append(result.Held, line)
		}
	}
	return result, nil
}

// planWork adds the moves of git's refs and index. It also gives a Line for each that is held.
func (t *transaction) planWork(o Options) (plans []commits.Plan, held []Line, err error) {
	whole := len(o.Paths) == 0 && !o.CommitsOnly
	t.Batch.Whole = whole && len(t.kept.PendingWork()) > 0
	for i, work := range t.kept.PendingWork() {
		// Even under refs/paddock, such commits would be one merge or push away. To take a named path is not to take them.
		if reason, asked := t.kept.barred(i), whole || o.CommitsOnly; reason != "" && (!o.Held || !asked) {
			if t.Batch.Whole = false; asked {
				held = append(held, Line{Change: Change{Held: reason}, Name: "git's commits, branches and index"})
			}
			continue
		}
		isHeld := whole && work.Held != "" && !o.Held
		plan, err := t.git.Plan(work, t.kept.folder, o.Name, whole && !isHeld)
		if err := cmp.Or(err, plan.Locked()); err != nil {
			return nil, nil, err
		}
		if isHeld {
			held = append(held, Line{Change: Change{Held: work.Held}, Name: "git's branches and index"})
		}
		// What is only staged has no ref, so it stays pending until the index can take it.
		if isHeld || plan.Stays != "" && len(work.Unseen) > 0 {
			t.Batch.Whole = false
		}
		if plans = append(plans, plan); !plan.Empty() {
			t.Batch.Moves = append(t.Batch.Moves, plan.Move)
		}
	}
	return plans, held, nil
}

// choose gives the indexes of the changes that the options pick, and of those that they need.
func (k *Kept) choose(o Options) []int {
	pending, parents := k.pending(), k.parents()
	chosen := make([]bool, len(k.Changes))
	for i, c := range k.Changes {
		chosen[i] = pending[i] && !c.implied() && k.picks(o.Filter, c) && (o.Held || k.held(i) == "")
		// A folder that makes way for a file takes its contents with it.
		if parent := parents[i]; parent >= 0 && chosen[parent] && k.Changes[parent].New.Kind != Folder {
			chosen[i] = pending[i]
		}
	}
	childChosen, childStays := make([]bool, len(k.Changes)), make([]bool, len(k.Changes))
	for _, i := range k.history.Discarded {
		if parents[i] >= 0 {
			childStays[parents[i]] = true
		}
	}
	for i, c := range slices.Backward(k.Changes) {
		switch {
		case !pending[i] || !childChosen[i]:
		case c.New.Kind == Folder && c.Old.Kind != Folder:
			chosen[i] = true
		case c.New.Kind == None:
			chosen[i] = chosen[i] || !childStays[i]
		}
		if parent := parents[i]; parent >= 0 {
			childChosen[parent] = childChosen[parent] || chosen[i]
			childStays[parent] = childStays[parent] || pending[i] && !chosen[i]
		}
	}
	var indexes []int
	for i := range chosen {
		if chosen[i] {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// Takes lists what an apply would, which can be more than its paths: a file cannot replace a folder without deleting what is in it.
func (k *Kept) Takes(o Options) []Line {
	chosen := k.choose(o)
	return slices.DeleteFunc(k.Status(Filter{Ignored: true}), func(line Line) bool {
		_, found := slices.BinarySearch(chosen, line.index)
		return !found
	})
}

// Undo takes the last apply back, and makes its changes pending again. It refuses if anything
// that the apply wrote has been edited since.
func (k *Kept) Undo(lock *os.File) (Result, error) {
	number := len(k.history.Applies)
	if number == 0 {
		return Result{}, ErrNothingToUndo
	}
	t, err := k.begin(journal{Number: number, Undo: true}, lock)
	if err != nil {
		return Result{}, err
	}
	defer t.host.close()
	if err := t.planUndo(k.history.Applies[number-1]); err != nil {
		return Result{}, err
	}
	return t.run()
}

// Recover completes or rolls back an apply or undo that was interrupted, and says which.
// It calls lock only if there is one.
func Recover(folder string, lock func() (*os.File, error)) (string, error) {
	var j journal
	if err := files.LoadJSON(journalPath(folder), version, &j); files.Missing(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	k, err := Open(folder)
	if err != nil {
		return "", err
	}
	held, err := lock()
	if err != nil {
		return "", err
	}
	defer held.Close()
	t, err := k.begin(j, held)
	if err != nil {
		return "", err
	}
	defer t.host.close()
	what := "apply"
	if j.Undo {
		what = "undo"
	}
	if j.Phase == staging {
		return "rolled back an interrupted " + what, t.rollBack()
	}
	// Git's part may be done already, and a lock that stops it would also stop taking it back.
	for _, move := range j.Batch.Moves {
		if err := move.Locked(); err != nil && j.Phase == moving {
			return "", unfinished(err)
		}
	}
	result, err := t.commit()
	message := "completed an interrupted " + what
	if skipped := result.Skipped; len(skipped) > 0 {
		message += fmt.Sprintf(", but for %s, first %s: %s; `paddock %s` tries the rest again",
			text.Count(len(skipped), "path"), text.Path(skipped[0].Name), skipped[0].Reason, what)
	}
	return message, err
}

// Interrupted reports whether an apply or undo is unfinished in a sandbox's folder.
func Interrupted(folder string) bool { return files.Exists(journalPath(folder)) }

// HasAny reports whether an apply with these options would take anything.
func (k *Kept) HasAny(o Options) bool {
	return len(o.Paths) == 0 && len(k.PendingWork()) > 0 || !o.CommitsOnly && len(k.choose(o)) > 0
}
