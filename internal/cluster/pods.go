package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/paddock-sandbox/paddock/internal/cluster/sidecar"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/state"
)

// What a Pod's labels and annotations say. Pods outlive an upgrade, so the names are a promise.
const (
	prefix     = "paddock/"
	keyLabel   = prefix + "key"
	phaseLabel = prefix + "phase"
	// poolLabel is a digest of all that the Pod was made from, and requestLabel one of the client's Idempotency-Key.
	poolLabel    = prefix + "pool"
	requestLabel = prefix + "request"

	templateNote = prefix + "template"
	limitsNote   = prefix + "limits"
	// deadlineNote is when the keeper looks at a claimed Pod, and reportNote what its supervisor said last.
	deadlineNote = prefix + "deadline"
	reportNote   = prefix + "report"

	starting, warm, claimed = "starting", "warm", "claimed"
)

// sandboxPod is never changed in place.
type sandboxPod struct{ *core.Pod }

func (p sandboxPod) phase() string { return p.Labels[phaseLabel] }
func (p sandboxPod) key() string   { return p.Labels[keyLabel] }

func (p sandboxPod) report() (r sidecar.Report) {
	_ = json.Unmarshal([]byte(p.Annotations[reportNote]), &r)
	return r
}

func (p sandboxPod) hasOwner() bool { return p.Annotations[reportNote] != "" }

// overdue gives how long ago its deadline was. Without one, or before it, that is not positive.
func (p sandboxPod) overdue() time.Duration {
	if deadline, err := time.Parse(time.RFC3339Nano, p.Annotations[deadlineNote]); err == nil {
		return time.Since(deadline)
	}
	return 0
}

func (p sandboxPod) status(container string) (status core.ContainerStatus) {
	all := slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	if i := slices.IndexFunc(all, func(s core.ContainerStatus) bool { return s.Name == container }); i >= 0 {
		status = all[i]
	}
	return status
}

func (p sandboxPod) runs() bool {
	return p.Status.PodIP != "" && p.status(supervisor).State.Running != nil && p.status(workload).State.Running != nil
}

// isSilent reports whether its supervisor will never answer again.
func (p sandboxPod) isSilent() bool {
	// Then its grace is over, and its node has gone without a word.
	isLost := p.DeletionTimestamp != nil && time.Since(p.DeletionTimestamp.Time) > time.Minute
	return isLost || p.status(supervisor).State.Terminated != nil || p.Status.Phase == core.PodFailed || p.Status.Phase == core.PodSucceeded
}

func (p sandboxPod) isOver() bool {
	return p.isSilent() || p.DeletionTimestamp != nil || p.status(workload).State.Terminated != nil
}

// cause gives what Kubernetes knows of its end, if that is more than the supervisor could see.
func (p sandboxPod) cause() state.Cause {
	if end := p.status(workload).State.Terminated; end != nil && end.Reason == "OOMKilled" {
		return "memory"
	}
	return ""
}

// trouble says why it will not start soon, for the operator.
func (p sandboxPod) trouble() string {
	for _, name := range []string{fence, supervisor, workload} {
		switch s := p.status(name).State; {
		case s.Terminated != nil && (s.Terminated.ExitCode != 0 || name != fence):
			return fmt.Sprintf("its container %s has ended: %s", name, strings.TrimSpace(cmp.Or(s.Terminated.Message, s.Terminated.Reason)))
		case s.Waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, s.Waiting.Reason):
			return fmt.Sprintf("its container %s: %s: %s", name, s.Waiting.Reason, s.Waiting.Message)
		}
	}
	if p.isOver() {
		return "it has ended: " + cmp.Or(p.Status.Message, "it was deleted")
	}
	return ""
}

// wait says what a Pod without trouble is waiting for.
func (p sandboxPod) wait() string {
	for _, condition := range p.Status.Conditions {
		if condition.Type == core.PodScheduled && condition.Status == core.ConditionFalse {
			return "no node has room for it"
		}
	}
	return "its node is still starting it, perhaps pulling its image"
}

// pods are the sandboxes' Pods, with a cache that is a little behind.
type pods struct {
	api   podAPI
	cache cache.Indexer
}

func watchPods(ctx context.Context, api podAPI) (*pods, error) {
	// The informer would try for ever, and say nothing to us.
	if _, err := api.List(ctx, meta.ListOptions{Limit: 1}); err != nil {
		return nil, err
	}
	indexers := cache.Indexers{}
	for _, label := range []string{keyLabel, poolLabel} {
		indexers[label] = func(object any) ([]string, error) {
			// A claimed Pod has left its pool.
			if p := (sandboxPod{object.(*core.Pod)}); p.Labels[label] != "" && (label != poolLabel || p.phase() != claimed) {
				return []string{p.Labels[label]}, nil
			}
			return nil, nil
		}
	}
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options meta.ListOptions) (runtime.Object, error) {
			options.LabelSelector = phaseLabel
			return api.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options meta.ListOptions) (watch.Interface, error) {
			options.LabelSelector = phaseLabel
			return api.Watch(ctx, options)
		},
	}, &core.Pod{}, 0, indexers)
	_ = informer.SetTransform(func(object any) (any, error) {
		if pod, ok := object.(*core.Pod); ok {
			pod.Spec, pod.ManagedFields = core.PodSpec{}, nil
		}
		return object, nil
	})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return &pods{api, informer.GetIndexer()}, ctx.Err()
}

func wrap(objects []any) []sandboxPod {
	found := make([]sandboxPod, len(objects))
	for i, object := range objects {
		found[i] = sandboxPod{object.(*core.Pod)}
	}
	return found
}

func (s *pods) all() []sandboxPod { return wrap(s.cache.List()) }

func (s *pods) by(label, value string) []sandboxPod {
	objects, _ := s.cache.ByIndex(label, value)
	return wrap(objects)
}

func (c *Cluster) cached(id string) (sandboxPod, bool) {
	object, found, _ := c.pods.cache.GetByKey(c.Namespace + "/" + id)
	if !found {
		return sandboxPod{}, false
	}
	return sandboxPod{object.(*core.Pod)}, true
}

// fresh asks the API.
func (s *pods) fresh(ctx context.Context, id string) (sandboxPod, error) {
	pod, err := s.api.Get(ctx, id, meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		return sandboxPod{}, fleet.NotFound("sandbox", id)
	}
	return sandboxPod{pod}, err
}

// list asks the API.
func (s *pods) list(ctx context.Context, selector string) (all []sandboxPod, _ error) {
	list, err := s.api.List(ctx, meta.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		all = append(all, sandboxPod{&list.Items[i]})
	}
	return all, nil
}

func (s *pods) create(ctx context.Context, spec *core.Pod) (sandboxPod, error) {
	const tries, pause = 40, 250 * time.Millisecond
	for try := 1; ; try++ {
		pod, err := s.api.Create(ctx, spec, meta.CreateOptions{})
		says := func(words string) bool { return apierrors.IsForbidden(err) && strings.Contains(err.Error(), words) }
		switch {
		case says("exceeded quota"):
			return sandboxPod{}, fleet.Refuse(http.StatusServiceUnavailable, "the cluster has all the sandboxes that its quota allows; try again shortly")
		case try < tries && (apierrors.IsConflict(err) || says("status unknown for quota")):
			// Others are counted against the quota at the same moment, or it is new.
			time.Sleep(pause)
		default:
			return sandboxPod{pod}, err
		}
	}
}

// patch sets labels and annotations, and removes those that are empty. The API applies it only to the Pod as we know it, and else gives a conflict.
func (s *pods) patch(ctx context.Context, p sandboxPod, labels, notes map[string]string) (sandboxPod, error) {
	changes := map[string]any{"resourceVersion": p.ResourceVersion}
	for field, entries := range map[string]map[string]string{"labels": labels, "annotations": notes} {
		values := map[string]*string{}
		for name, value := range entries {
			if values[name] = &value; value == "" {
				values[name] = nil
			}
		}
		changes[field] = values
	}
	data, err := json.Marshal(map[string]any{"metadata": changes})
	if err != nil {
		return p, err
	}
	pod, err := s.api.Patch(ctx, p.Name, types.MergePatchType, data, meta.PatchOptions{})
	return sandboxPod{pod}, err
}

func isLost(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// remove deletes a Pod. One that was not claimed stays if it has changed, since it may be by now.
func (s *pods) remove(ctx context.Context, p sandboxPod) error {
	var options meta.DeleteOptions
	if p.phase() != claimed {
		options.Preconditions = &meta.Preconditions{ResourceVersion: &p.ResourceVersion}
	}
	if p.DeletionTimestamp != nil {
		return nil
	} else if err := s.api.Delete(ctx, p.Name, options); !isLost(err) {
		return err
	}
	return nil
}
