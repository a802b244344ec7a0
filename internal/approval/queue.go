package approval

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

// The limits of a queue.
const (
	// UsualTimeout is for a policy that sets none.
	UsualTimeout = 10 * time.Minute
	MostWaiting  = 32
	// Past a burst of mostAtOnce, requests come no faster than a person could answer them.
	mostAtOnce, mostPerSecond = 120, 1
)

// Asker puts a request before a person, until ctx ends. An empty Choice leaves it waiting for another's answer.
type Asker func(ctx context.Context, r Request) (Answer, error)

// Config is what a queue needs.
type Config struct {
	// ID and Name are the sandbox's.
	ID, Name, Project string
	Policy            policy.Approval
	// Remember stores an Always. Without it that is no choice.
	Remember func(scope string) error
	// Asked and Answered tell of each request. They are called with the queue locked.
	Asked    func(Request)
	Answered func(Request, Answer)
}

// Queue holds one sandbox's requests.
type Queue struct {
	Config

	// mutex guards the fields below.
	mutex    sync.Mutex
	askers   []Asker
	watchers []func(Request)
	waiting  []*entry
	count    int
	pace     *rate.Limiter
	lasting  map[string]Answer
}

type entry struct {
	Request
	settled chan Answer
}

// New makes a queue with nobody to ask.
func New(config Config) *Queue {
	return &Queue{Config: config, pace: rate.NewLimiter(mostPerSecond, mostAtOnce), lasting: map[string]Answer{}}
}

// AskAlso adds a way to reach a person.
func (q *Queue) AskAlso(asker Asker) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.askers = append(q.askers, asker)
}

// Watch has tell called for each request that starts to wait.
func (q *Queue) Watch(tell func(Request)) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.watchers = append(q.watchers, tell)
}

// Known gives the answer that needs no waiting, if there is one: a lasting yes, or the no for want of anybody to ask.
func (q *Queue) Known(verdict policy.Verdict) (Answer, bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return q.known(verdict)
}

func (q *Queue) known(verdict policy.Verdict) (Answer, bool) {
	if answer, ok := q.lasting[verdict.Scope]; ok {
		return answer, true
	}
	if origin, ok := q.Policy.Answered(q.Project, verdict); ok {
		return Answer{Choice: Always, By: origin.String()}, true
	}
	if len(q.askers) == 0 && q.Policy.Timeout == 0 {
		return Answer{Choice: No, Note: "there is nobody to ask"}, true
	}
	return Answer{}, false
}

// Ask waits for the answer to a step. r needs only its Kind and the guest's own text.
func (q *Queue) Ask(ctx context.Context, verdict policy.Verdict, r Request) Answer {
	e, askers, answer := q.add(verdict, r)
	if e == nil {
		return answer
	}
	ctx, cancel := context.WithDeadline(ctx, e.Deadline)
	defer cancel()
	failures := make(chan error, len(askers))
	for _, ask := range askers {
		go func() {
			answer, err := ask(ctx, e.Request)
			if err == nil && answer.Choice != "" {
				err = q.Answer(e.ID, answer)
			}
			if err != nil && ctx.Err() == nil {
				failures <- err
			}
		}()
	}
	for failed, failure := 0, ""; ; {
		select {
		case answer := <-e.settled:
			return answer
		case err := <-failures:
			failure = "; " + err.Error()
			// With a timeout set, somebody is expected at another terminal.
			if failed++; failed == len(askers) && q.Policy.Timeout == 0 {
				q.giveUp(e, "nobody could be asked: "+err.Error())
			}
		case <-ctx.Done():
			if time.Now().Before(e.Deadline) {
				q.giveUp(e, "it ended before an answer came")
			} else {
				q.giveUp(e, fmt.Sprintf("no answer came in %v%s", e.Deadline.Sub(e.Asked), failure))
			}
		}
	}
}

func (q *Queue) add(verdict policy.Verdict, r Request) (*entry, []Asker, Answer) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if answer, ok := q.known(verdict); ok {
		return nil, nil, answer
	}
	if len(q.waiting) >= MostWaiting || !q.pace.Allow() {
		return nil, nil, Answer{Choice: No, Note: "the sandbox is asking for too much at once"}
	}
	q.count++
	r.ID, r.Sandbox, r.Project = fmt.Sprintf("%s-%d", q.ID, q.count), q.Name, q.Project
	r.Rule, r.Reason, r.Scope, r.Choices = verdict.Rule, verdict.Reason, verdict.Scope, []Choice{Once, Sandbox, Always, No}
	if verdict.Fixed || q.Remember == nil {
		r.Choices = []Choice{Once, Sandbox, No}
	}
	r.Asked = time.Now()
	r.Deadline = r.Asked.Add(cmp.Or(q.Policy.Timeout, UsualTimeout))
	e := &entry{r, make(chan Answer, 1)}
	q.waiting = append(q.waiting, e)
	q.Asked(r)
	for _, tell := range q.watchers {
		go tell(r)
	}
	return e, q.askers, Answer{}
}

func (q *Queue) giveUp(e *entry, why string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.settle(Answer{Choice: No, Note: why, Request: e.ID}, func(other *entry) bool { return other == e })
}

// settle needs the mutex. The answer is told of before the step can go on.
func (q *Queue) settle(answer Answer, covers func(*entry) bool) {
	q.waiting = slices.DeleteFunc(q.waiting, func(e *entry) bool {
		if !covers(e) {
			return false
		}
		q.Answered(e.Request, answer)
		e.settled <- answer
		return true
	})
}

// Waiting lists the requests, oldest first.
func (q *Queue) Waiting() []Request {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	requests := make([]Request, len(q.waiting))
	for i, e := range q.waiting {
		requests[i] = e.Request
	}
	return requests
}

// Answer settles a request. A lasting yes also settles the others of its scope, and a no those for the very same step.
// After an error the request still waits.
func (q *Queue) Answer(id string, answer Answer) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	i := slices.IndexFunc(q.waiting, func(e *entry) bool { return e.ID == id })
	if i < 0 && len(q.waiting) > 0 && q.waiting[0].Sandbox == id {
		return fmt.Errorf("%s is a sandbox; name its request, such as %s", id, q.waiting[0].ID)
	} else if i < 0 {
		return fmt.Errorf("no request %.80q waits: it has been answered, or its time is up; `paddock requests` lists those that do", id)
	}
	e := q.waiting[i]
	if err := e.check(answer); err != nil {
		return err
	}
	if answer.Choice == Always {
		if err := q.Remember(e.Scope); err != nil {
			return fmt.Errorf("cannot store the answer: %w", err)
		}
	}
	answer.Request = id
	lasts := answer.Choice == Sandbox || answer.Choice == Always
	if lasts {
		q.lasting[e.Scope] = answer
	}
	q.settle(answer, func(other *entry) bool {
		return other == e || other.Scope == e.Scope && (lasts || answer.Choice == No && other.Subject == e.Subject && slices.Equal(other.Command, e.Command))
	})
	return nil
}
