package console

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func (l *local) review(box Sandbox, verb string, chosen choice) (did outcome, err error) {
	record, err := l.find(box.ID)
	if err != nil || record.Project == sandbox.NoProject {
		return did, fleet.NotFound("changes of the sandbox", box.ID)
	}
	kept, err := l.manager.Changes(record)
	if err != nil {
		return did, refused(err)
	} else if kept.Revision() != chosen.Revision {
		return did, fleet.Refuse(http.StatusConflict, "nothing was done, since the changes were applied, undone or discarded elsewhere; look again")
	}
	var result changes.Result
	switch verb {
	case "discard":
		did.Done, err = "Discarded the changes.", l.manager.Discard(record)
	case "undo":
		result, err = l.manager.Undo(record)
		did.Done = "Took the last apply back."
	case "apply":
		var options changes.Options
		if options, did.Unconfirmed, err = plan(kept, chosen); err != nil || did.Unconfirmed != nil {
			return did, err
		}
		result, err = l.manager.Apply(record, options)
		if did.Done = "Applied " + text.Count(result.Files, "file") + "."; result.Files == 0 && len(result.Plans) > 0 {
			did.Done = "Applied the changes in git."
		}
	default:
		return did, fleet.NotFound("action", verb)
	}
	if conflict := new(changes.ConflictError); errors.As(err, &conflict) {
		did = outcome{}
		for _, c := range conflict.Conflicts {
			did.Conflicts = append(did.Conflicts, File{Path: text.Raw(c.Name), Remark: c.Reason})
		}
		return did, nil
	}
	did.Remarks = remarksOn(record, result, !chosen.All)
	return did, refused(err)
}

// plan also gives the files that such an apply would take without the person's yes.
func plan(kept *changes.Kept, chosen choice) (o changes.Options, unconfirmed []File, _ error) {
	if o = (changes.Options{Held: chosen.Held, Force: chosen.Force}); chosen.All == (len(chosen.Paths) > 0) {
		return o, nil, fleet.Invalid("choose all, or some paths")
	} else if chosen.All {
		return o, nil, nil
	}
	o.Filter, o.Held = exactly(kept, chosen.Paths...), true
	// Those that git ignores have not been scanned yet.
	kept.Scan(o.Filter, changes.ScanTime)
	taken, confirmed := kept.Takes(o), exactly(kept, chosen.Confirmed...)
	if len(taken) == 0 {
		return o, nil, fleet.Invalid("none of those files is pending")
	}
	for _, line := range taken {
		_, isChosen := slices.BinarySearch(o.Paths, kept.HostPath(line.Change))
		if _, hasYes := slices.BinarySearch(confirmed.Paths, kept.HostPath(line.Change)); !isChosen || line.Held != "" && !hasYes {
			unconfirmed = append(unconfirmed, File{Path: text.Raw(line.Name), Letter: string(line.Letter), Held: line.Held})
		}
	}
	o.Held = len(chosen.Confirmed) > 0
	return o, unconfirmed, nil
}

func remarksOn(record state.Record, result changes.Result, withFindings bool) (remarks []string) {
	for _, skipped := range result.Skipped {
		remarks = append(remarks, "Could not change "+text.Path(skipped.Name)+": "+skipped.Reason+".")
	}
	for _, plan := range result.Plans {
		where := changes.InRepository(record.Project, plan.Repo.WorkTree)
		for _, o := range plan.Outcomes {
			if what := changes.DescribeRef(o.Ref) + where; o.Moved {
				remarks = append(remarks, "Brought in: "+what+".")
			} else {
				remarks = append(remarks, "Kept as "+strings.TrimPrefix(o.Kept, "refs/")+": "+what+".")
			}
		}
		if plan.Stays != "" {
			remarks = append(remarks, "Your branch stays as it is"+where+", because "+plan.Stays+".")
		}
	}
	for _, line := range result.Held {
		remarks = append(remarks, "Held "+text.Path(line.Name)+": "+line.Held+".")
	}
	for _, finding := range result.Findings {
		// The serious ones have had their yes.
		if withFindings && !finding.Serious {
			remarks = append(remarks, strings.TrimPrefix(finding.Place()+": ", ": ")+finding.Detail+".")
		}
	}
	return remarks
}
