package cluster

import (
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"strconv"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/cluster/sidecar"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/enclosed"
	"github.com/paddock-sandbox/paddock/internal/isolation/pod"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// The containers of a Pod.
const fence, workload, supervisor = "fence", "workload", "supervisor"

// The subcommands of paddock-cluster that two of them run.
const (
	FenceCommand      = fence
	SupervisorCommand = "supervise"
)

// grace is how many seconds a deleted Pod has to hand its record over, even if the keeper changes meanwhile.
const grace = 60

// shape is all that a Pod is made from.
type shape struct {
	owner    *owner
	template string
	limits   policy.Limits
}

// digest tells pools apart. It is keyed, since secrets go into it.
func (s shape) digest() string {
	o := s.owner
	data, _ := json.Marshal([]any{o.key.Name, o.terms, o.env, s.template, o.Templates[s.template], s.limits, o.Pods, o.Domain})
	return o.token("pool", tenant.Hash(string(data)))[:32]
}

func confined(user int64, capabilities ...core.Capability) *core.SecurityContext {
	return &core.SecurityContext{
		RunAsUser: &user, RunAsGroup: &user, RunAsNonRoot: new(user != 0), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &core.Capabilities{Drop: []core.Capability{"ALL"}, Add: capabilities},
	}
}

func (s shape) newPod(id, phase string) *core.Pod {
	config := s.owner.Pods
	limits, _ := json.Marshal(s.limits)
	shared := core.VolumeMount{Name: "shared", MountPath: pod.Shared}
	own := func(name, subcommand string, security *core.SecurityContext) core.Container {
		return core.Container{
			Name: name, Image: config.Image, ImagePullPolicy: config.PullPolicy, Args: []string{subcommand}, SecurityContext: security,
			Resources: config.Supervisor, VolumeMounts: []core.VolumeMount{shared}, TerminationMessagePolicy: core.TerminationMessageFallbackToLogsOnError,
		}
	}
	// An ordinary container, and none of Kubernetes' sidecars: those are restarted, and get their SIGTERM only after the workload has ended.
	watcher := own(supervisor, SupervisorCommand, confined(sidecar.User))
	watcher.VolumeMounts = append(watcher.VolumeMounts, core.VolumeMount{Name: "state", MountPath: "/state"})
	watcher.Ports = []core.ContainerPort{{ContainerPort: sidecar.Port}}
	watcher.Env = []core.EnvVar{
		{Name: "HOME", Value: "/state"}, {Name: sidecar.IDVariable, Value: id},
		{Name: sidecar.OwnKeyVariable, Value: hex.EncodeToString(s.owner.supervisorKey(id).Seed())},
		{Name: sidecar.KeyVariable, Value: hex.EncodeToString(s.owner.identity.Public().(ed25519.PublicKey))},
	}
	work, volumes := s.workload()
	spec := core.PodSpec{
		InitContainers: []core.Container{own(fence, FenceCommand, confined(0, "NET_ADMIN"))}, Containers: []core.Container{work, watcher},
		Volumes: append(volumes, emptyVolume("shared", 0), emptyVolume("state", 0)), Hostname: isolation.Hostname,
		RestartPolicy: core.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(grace)), AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		SecurityContext: &core.PodSecurityContext{
			SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
			// The first process answers DNS, without a capability.
			Sysctls: []core.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}},
		},
		// Or else an allowed github.com would first be the Service github in the namespace com.
		DNSConfig:        &core.PodDNSConfig{Options: []core.PodDNSConfigOption{{Name: "ndots", Value: new("1")}}},
		ImagePullSecrets: config.PullSecrets, NodeSelector: config.NodeSelector, Tolerations: config.Tolerations, PriorityClassName: config.PriorityClassName,
	}
	if config.RuntimeClassName != "" {
		spec.RuntimeClassName = &config.RuntimeClassName
	}
	return &core.Pod{Spec: spec, ObjectMeta: meta.ObjectMeta{
		Name: id, Labels: map[string]string{keyLabel: s.owner.key.Name, phaseLabel: phase, poolLabel: s.digest()},
		Annotations: map[string]string{templateNote: s.template, limitsNote: string(limits), "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
	}}
}

func emptyVolume(name string, size int64) core.Volume {
	folder := &core.EmptyDirVolumeSource{}
	if size != 0 {
		folder.SizeLimit = resource.NewQuantity(size, resource.BinarySI)
	}
	return core.Volume{Name: name, VolumeSource: core.VolumeSource{EmptyDir: folder}}
}

func (s shape) workload() (c core.Container, volumes []core.Volume) {
	// A user of its own, since the kernel counts processes, watches and pipes by user over the whole node.
	const firstUser, users = 1 << 20, 1 << 30
	c = core.Container{
		Name: workload, Image: s.owner.Templates[s.template], ImagePullPolicy: s.owner.Pods.PullPolicy, Command: []string{pod.Program, pod.InitArgument},
		WorkingDir: "/", SecurityContext: confined(firstUser + rand.Int64N(users)), Resources: s.resources(),
		VolumeMounts: []core.VolumeMount{{Name: "shared", MountPath: isolation.OwnFolder, ReadOnly: true}},
	}
	for _, path := range pod.Given() {
		c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{Name: "shared", SubPath: pod.SourceOf(path), MountPath: path, ReadOnly: true})
	}
	for i, path := range pod.Writable() {
		// The supervisor ends it at the limit. Eviction is for one that gets past that.
		volumes = append(volumes, emptyVolume("own"+strconv.Itoa(i), 2*s.limits.Disk))
		c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{Name: volumes[i].Name, MountPath: path})
	}
	return c, volumes
}

func (s shape) resources() core.ResourceRequirements {
	r := core.ResourceRequirements{Limits: core.ResourceList{}, Requests: core.ResourceList{}}
	if limits := enclosed.WithOwnShare(s.limits); limits.Memory != 0 {
		r.Limits[core.ResourceMemory] = *resource.NewQuantity(limits.Memory, resource.BinarySI)
	}
	if s.limits.MilliCPUs != 0 {
		r.Limits[core.ResourceCPU] = *resource.NewMilliQuantity(s.limits.MilliCPUs, resource.DecimalSI)
	}
	for name, wanted := range s.owner.Pods.Requests {
		if limit, isLimited := r.Limits[name]; isLimited && limit.Cmp(wanted) < 0 {
			wanted = limit
		}
		r.Requests[name] = wanted
	}
	return r
}
