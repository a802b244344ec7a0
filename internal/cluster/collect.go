package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/cluster/sidecar"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/serve"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/usage"
)

// mostCollecting is how many supervisors a chore asks at once.
const mostCollecting = 32

const followPause = 2 * time.Second

// collect fetches a sandbox's state into its Pod's annotations, and its record into the store. If it has ended, so does the Pod.
// Any replica may do that at any time.
func (c *Cluster) collect(ctx context.Context, p sandboxPod) (fleet.State, error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	var report sidecar.Report
	reply, err := c.send(ctx, p, serve.Message{Method: http.MethodGet, URI: sidecar.ReportRoute})
	if err == nil {
		err = json.Unmarshal(reply.Body, &report)
	}
	if err == nil && report.State.ID != p.Name {
		err = fleet.NotFound("sandbox", p.Name)
	}
	if err != nil {
		return fleet.State{}, err
	}
	s := report.State
	if s.Cause == "" {
		// The note comes before the Pod says that it has an owner. Afterwards its deadline must move even if the volume is down.
		if err = c.store.noteLive(p.key(), s); err == nil || p.hasOwner() {
			err = cmp.Or(c.annotate(ctx, p, report), err, c.fetchRecord(ctx, p))
		}
		return s, err
	}
	if s.Cause == state.Failed {
		s.Cause = cmp.Or(c.causeOfDeath(ctx, p), s.Cause)
	}
	if !c.store.hasEnded(s.ID) {
		if err := cmp.Or(c.store.noteLive(p.key(), s), c.fetchRecord(ctx, p)); err != nil {
			return s, err
		}
		if err := c.adoptReceipt(ctx, p); err != nil {
			return s, err
		}
	}
	if err := c.noteEnded(p.key(), s, s.End); err != nil {
		return s, err
	}
	err = c.pods.remove(ctx, p)
	_, _ = c.send(ctx, p, serve.Message{Method: http.MethodPost, URI: sidecar.CollectedRoute})
	return s, err
}

// causeOfDeath waits for the kubelet, since a supervisor sees only that the workload has gone.
func (c *Cluster) causeOfDeath(ctx context.Context, p sandboxPod) state.Cause {
	for began := time.Now(); p.status(workload).State.Terminated == nil && time.Since(began) < 5*time.Second && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if now, found := c.cached(p.Name); found {
			p = now
		}
	}
	return p.cause()
}

func deadlineOf(s fleet.State) string {
	deadline := s.End
	if s.Paused != nil {
		deadline = s.Expires()
	}
	if deadline.IsZero() {
		return ""
	}
	return deadline.UTC().Format(time.RFC3339Nano)
}

func (c *Cluster) annotate(ctx context.Context, p sandboxPod, report sidecar.Report) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(report); err != nil {
		return err
	}
	for {
		if p.report().Number >= report.Number {
			return nil
		}
		_, err := c.pods.patch(ctx, p, nil, map[string]string{reportNote: encoded.String(), deadlineNote: deadlineOf(report.State)})
		if !isLost(err) {
			return err
		}
		if p, err = c.pods.fresh(ctx, p.Name); err != nil {
			return err
		}
	}
}

// fetch copies a file of the supervisor's from some offset on.
func (c *Cluster) fetch(ctx context.Context, p sandboxPod, name string, from int64, to io.Writer) error {
	// A record's own bounds come to less.
	const largest = 4 << 30
	response, err := c.call(ctx, p, serve.Message{Method: http.MethodGet, URI: sidecar.EvidenceRoute + name}, http.Header{"Range": {fmt.Sprintf("bytes=%d-", from)}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusPartialContent {
		// There is no such file yet, or nothing new.
		to = io.Discard
	}
	_, err = io.Copy(to, io.LimitReader(response.Body, largest-from))
	return err
}

func (c *Cluster) fetchSmall(ctx context.Context, p sandboxPod, name string) ([]byte, error) {
	reply, err := c.send(ctx, p, serve.Message{Method: http.MethodGet, URI: sidecar.EvidenceRoute + name})
	return reply.Body, err
}

func (c *Cluster) fetchRecord(ctx context.Context, p sandboxPod) error {
	if err := c.store.extend(p.Name, func(from int64, to io.Writer) error { return c.fetch(ctx, p, audit.RecordFile, from, to) }); err != nil {
		return err
	}
	history, err := c.fetchSmall(ctx, p, usage.File)
	path := filepath.Join(c.store.evidence(p.Name), usage.File)
	if info, missing := os.Stat(path); err != nil || len(history) == 0 || missing == nil && info.Size() == int64(len(history)) {
		return err
	}
	return files.Replace(path, history, files.Unsynced)
}

// adoptReceipt signs it with the cluster's key, which no Pod has.
func (c *Cluster) adoptReceipt(ctx context.Context, p sandboxPod) error {
	envelope, err := c.fetchSmall(ctx, p, audit.ReceiptFile)
	if err != nil {
		return err
	}
	folder := c.store.evidence(p.Name)
	if err = files.Sync(filepath.Join(folder, audit.RecordFile)); err == nil {
		err = audit.Adopt(folder, envelope, p.Name, c.store.key)
	}
	if errors.As(err, new(*audit.TamperedError)) || errors.Is(err, audit.ErrNotReceipt) {
		// Another try would find the same.
		c.log.Error("a sandbox gets no receipt", "sandbox", p.Name, "error", err)
		return nil
	}
	return err
}

func (c *Cluster) noteEnded(key string, s fleet.State, end time.Time) error {
	endings := fleet.Endings{Folder: c.store.endings(key)}
	if _, err := endings.Load(s.ID); err != nil {
		if err := cmp.Or(os.MkdirAll(endings.Folder, 0o770), endings.Note(s, end)); err != nil {
			return err
		}
	}
	// Of those who do this at once, one succeeds.
	if os.Remove(c.store.live(s.ID)) == nil {
		c.log.Info("sandbox ended", "key", key, "sandbox", s.ID, "cause", s.Cause)
		if tell := c.onEnd.Load(); tell != nil {
			(*tell)(key, string(s.Cause))
		}
	}
	return nil
}

// followTouched keeps the records of the sandboxes in use a few seconds behind at most.
func (c *Cluster) followTouched(ctx context.Context) {
	every(ctx, followPause, func() {
		var all errgroup.Group
		all.SetLimit(mostCollecting)
		for id := range c.touched.Range {
			c.touched.Delete(id)
			if p, found := c.cached(id.(string)); found && !p.isOver() {
				all.Go(func() error {
					_, err := c.collect(ctx, p)
					return err
				})
			}
		}
		// The keeper tries again, and tells of what keeps failing.
		_ = all.Wait()
	})
}

func every(ctx context.Context, pause time.Duration, work func()) {
	for work(); ; work() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
