package commits

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Plan is what bringing in one Work does.
type Plan struct {
	Move
	Outcomes []Outcome
	// Stays says why HEAD and the index do not follow the guest's, if they were to.
	Stays string
}

// Outcome says where a Ref went.
type Outcome struct {
	Ref Ref
	// Kept is the ref under refs/paddock.
	Kept string
	// Moved means that the host's own branch, or HEAD, has the commits too.
	Moved bool
	// CheckedOut means that the guest ended on this ref.
	CheckedOut bool
}

type planner struct {
	*hostRepo
	Work
	plan  Plan
	inUse map[string]bool
}

// Plan imports the work's objects from packFolder, and decides what else changes. It always
// writes refs/paddock/NAME. If branches is set, it also moves each branch, and the checkout,
// that the host has left as it was. Until the Move is done, nothing leads to the new objects.
func (h Host) Plan(w Work, packFolder, name string, branches bool) (Plan, error) {
	repo, err := h.open(w.Repo)
	if err != nil {
		return Plan{}, err
	}
	defer repo.close()
	p := planner{hostRepo: repo, Work: w, plan: Plan{Move: Move{Repo: w.Repo}}}
	if w.Pack != "" {
		err = repo.importPack(filepath.Join(packFolder, w.Pack))
	}
	if err == nil {
		p.inUse, err = repo.branchesInUse()
	}
	if err == nil && branches {
		p.plan.Stays, err = p.whyCheckoutStays()
	}
	if err != nil {
		return Plan{}, err
	}
	checkout := branches && p.plan.Stays == ""
	if checkout {
		p.plan.From, p.plan.To, p.plan.Index = w.Before, w.After, w.Index
	}
	if w.Before == w.After && len(w.Index) == 0 || w.After.Commit != w.Before.Commit && p.contains(p.head.Commit, w.After.Commit) {
		// There is nothing to follow, or the user has merged it already.
		p.plan.Stays = ""
	}
	for _, r := range w.Refs {
		own := string(r.Name)
		outcome := Outcome{Ref: r, Kept: p.keep(name, r), CheckedOut: own == w.After.Branch || own == detached}
		switch {
		case own == detached:
			outcome.Moved = checkout || p.contains(p.head.Commit, r.New)
		case branches && p.untouched(r) && (!p.inUse[own] || checkout && own == p.head.Branch):
			p.write(own, r.New)
			outcome.Moved = true
		default:
			outcome.Moved = r.Added > 0 && p.contains(p.values[own], r.New)
		}
		p.plan.Outcomes = append(p.plan.Outcomes, outcome)
	}
	return p.plan, nil
}

// whyCheckoutStays gives "" if HEAD, its branch and the index can move. They do so together or not at all.
func (p *planner) whyCheckoutStays() (string, error) {
	branch := p.After.Branch
	i := slices.IndexFunc(p.Refs, func(r Ref) bool { return string(r.Name) == branch })
	switch hosts := gitrepo.Unfinished(p.gitDir); {
	case hosts != "":
		return "you are in the middle of " + hosts, nil
	case p.Unfinished != "":
		return "the sandbox ended in the middle of " + p.Unfinished, nil
	case p.head != p.Before:
		return "you have committed or switched meanwhile", nil
	case branch == "" || p.After == p.Before:
	case i >= 0 && p.Refs[i].Unrelated:
		return "the sandbox's history has nothing in common with yours", nil
	case !strings.HasPrefix(branch, branchPrefix), branch != p.head.Branch && p.inUse[branch],
		i >= 0 && !p.untouched(p.Refs[i]), i < 0 && p.values[branch] != p.After.Commit:
		return "the sandbox's branch is in use or has changed here", nil
	}
	index, err := p.index()
	if err == nil && index.digest() != p.IndexDigest {
		return "you have staged something meanwhile", nil
	}
	return "", err
}

func (p *planner) untouched(r Ref) bool {
	branch := string(r.Name)
	return strings.HasPrefix(branch, branchPrefix) && p.values[branch] == r.Old && !r.Unrelated && !p.clashes(branch)
}

// clashes reports whether a ref cannot be made because "a" and "a/b" cannot both exist.
func (p *planner) clashes(name string) bool {
	for other := range p.values {
		if strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			return true
		}
	}
	return false
}

func (p *planner) write(name, value string) {
	if p.values[name] != value {
		p.plan.Refs = append(p.plan.Refs, RefMove{text.Raw(name), p.values[name], value})
		p.values[name] = value
	}
}

// keep writes a ref under refs/paddock, and gives its name. A sandbox's name may have been used
// before, and what was kept under it then must stay within reach.
func (p *planner) keep(sandbox string, r Ref) string {
	aside := func(value string) string { return keptPrefix + sandbox + "." + value[:12] + "/" + r.Short() }
	name := keptPrefix + sandbox + "/" + r.Short()
	switch earlier := p.values[name]; {
	case p.clashes(name), slices.ContainsFunc(p.plan.Outcomes, func(o Outcome) bool { return o.Kept == name }):
		name = aside(r.New)
	case earlier != "" && !p.contains(r.New, earlier):
		p.write(aside(earlier), earlier)
	}
	p.write(name, r.New)
	return name
}
