package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/time/rate"
)

// The limits of all the sandboxes that are nested, at any depth, in one that a person started.
const (
	mostNestedDepth  = 3
	mostNestedAtOnce = 8
	mostNestedInAll  = 1000
	// Past a burst, a nested run waits for its turn.
	mostNestedPerSecond, nestedBurst = 5, 20
)

// family is what a sandbox knows of those nested in it.
type family struct {
	// mutex guards the fields below.
	mutex    sync.Mutex
	children map[*Sandbox]bool
	ended    bool
	// The outermost sandbox counts for all.
	live, total int
	pace        *rate.Limiter
}

func (s *Sandbox) parent() *Sandbox {
	if s.options.nest == nil {
		return nil
	}
	return s.options.nest.parent
}

func (s *Sandbox) outermost() (top *Sandbox, depth int) {
	for top = s; top.parent() != nil; top = top.parent() {
		depth++
	}
	return top, depth
}

func (s *Sandbox) nests() bool { return s.boundary.Traits().Nests && s.options.Bare == nil }

func (s *Sandbox) errCannotNest() error {
	if s.options.Bare != nil {
		return errors.New("a sandbox of `paddock serve` cannot nest others; run the command here")
	}
	return fmt.Errorf("the %s isolation cannot nest sandboxes; run the command here", s.Isolation)
}

// admitNested gives the name of a further nested sandbox, and the function that frees its place.
func (s *Sandbox) admitNested() (name string, leave func(), err error) {
	top, depth := s.outermost()
	f := &top.family
	f.mutex.Lock()
	switch {
	case !s.nests():
		err = s.errCannotNest()
	case depth == mostNestedDepth:
		err = fmt.Errorf("sandboxes nest at most %d deep; run the command here", mostNestedDepth)
	case f.live == mostNestedAtOnce:
		err = fmt.Errorf("at most %d nested sandboxes run at once; wait for one to end", mostNestedAtOnce)
	case f.total == mostNestedInAll:
		err = fmt.Errorf("one sandbox can ask for %d nested ones in all; run several commands in each", mostNestedInAll)
	default:
		f.live, f.total = f.live+1, f.total+1
	}
	if f.pace == nil {
		f.pace = rate.NewLimiter(mostNestedPerSecond, nestedBurst)
	}
	name = fmt.Sprintf("%s.%d", s.ID, f.total)
	f.mutex.Unlock()
	if err != nil {
		return "", nil, err
	}
	_ = f.pace.Wait(context.Background())
	return name, func() {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.live--
	}, nil
}

func (s *Sandbox) adopt(child *Sandbox) {
	s.family.mutex.Lock()
	defer s.family.mutex.Unlock()
	if s.family.children == nil {
		s.family.children = map[*Sandbox]bool{}
	}
	if s.family.children[child] = true; s.family.ended {
		child.endNow()
	}
}

func (s *Sandbox) disown(child *Sandbox) {
	s.family.mutex.Lock()
	defer s.family.mutex.Unlock()
	delete(s.family.children, child)
}

// endNested kills the nested sandboxes, also those that are still being created. Each is then
// closed by its own conversation.
func (s *Sandbox) endNested() {
	s.family.mutex.Lock()
	defer s.family.mutex.Unlock()
	s.family.ended = true
	for child := range s.family.children {
		child.endNow()
	}
}
