package serve

import (
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fleet"
)

// creations has a request that is sent again with the same Idempotency-Key get the same sandbox.
type creations struct {
	mutex  sync.Mutex
	recent map[creationKey]func() (string, error)
}

type creationKey struct {
	tenant *fleet.Tenant
	key    string
}

func (cs *creations) once(c call, create func() (*fleet.Box, error)) (*fleet.Box, error) {
	const longestKey, remembered = 256, 2 * time.Minute
	key := creationKey{c.tenant, c.Header.Get("Idempotency-Key")}
	if key.key == "" {
		return create()
	} else if len(key.key) > longestKey {
		return nil, fleet.Invalid("an Idempotency-Key has at most %d bytes", longestKey)
	}
	forget := func() {
		cs.mutex.Lock()
		defer cs.mutex.Unlock()
		delete(cs.recent, key)
	}
	cs.mutex.Lock()
	if cs.recent == nil {
		cs.recent = map[creationKey]func() (string, error){}
	}
	if cs.recent[key] == nil {
		cs.recent[key] = sync.OnceValues(func() (string, error) {
			box, err := create()
			if err != nil {
				forget()
				return "", err
			}
			time.AfterFunc(remembered, forget)
			return box.ID, nil
		})
	}
	created := cs.recent[key]
	cs.mutex.Unlock()
	id, err := created()
	if err != nil {
		return nil, err
	}
	return c.tenant.Box(id)
}
