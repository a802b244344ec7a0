package limits

import "sync"

// rest lets a watcher sleep while its guest has no process. Only a new command can end that, and a server
// with hundreds of idle sandboxes would otherwise spend a processor on looking at them.
type rest struct {
	mutex sync.Mutex
	// running counts the commands now, and begun all so far.
	running, begun int
	// woken is nil unless the watcher rests.
	woken chan struct{}
}

// Rest says that nothing has run yet, and that it may be long until something does.
func (w *Watcher) Rest() { w.rest.begin(0) }

// CommandBegins must come before a command can run, and CommandEnded after it.
func (w *Watcher) CommandBegins() {
	r := &w.rest
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.running, r.begun = r.running+1, r.begun+1; r.woken != nil {
		close(r.woken)
		r.woken = nil
	}
}

// CommandEnded undoes CommandBegins.
func (w *Watcher) CommandEnded() {
	w.rest.mutex.Lock()
	defer w.rest.mutex.Unlock()
	w.rest.running--
}

// prepare looks whether the guest is empty. If so, the function that it gives starts the rest, after a last check.
func (r *rest) prepare(meter Meter) func() {
	r.mutex.Lock()
	running, begun := r.running, r.begun
	r.mutex.Unlock()
	if counted, ok := meter.(interface{ Empty() bool }); running > 0 || !ok || !counted.Empty() {
		return func() {}
	}
	return func() { r.begin(begun) }
}

// begin does nothing if a further command has begun.
func (r *rest) begin(begun int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.begun == begun && r.woken == nil {
		r.woken = make(chan struct{})
	}
}

// until gives nil unless the watcher rests.
func (r *rest) until() <-chan struct{} {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.woken
}

func (r *rest) hasBegun() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.begun > 0
}
