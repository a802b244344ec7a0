package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock-sandbox/paddock/internal/cluster/sidecar"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/isolation/pod"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/secret"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// Config is the file that the chart writes.
type Config struct {
	Version int    `json:"version"`
	Domain  string `json:"domain"`
	// Namespace holds the sandboxes' Pods, and no other release's.
	Namespace string `json:"namespace"`
	// Templates maps names to images.
	Templates map[string]string    `json:"templates"`
	Keys      map[string]KeyConfig `json:"keys"`
	Pods      PodConfig            `json:"pods"`
	// Records is a folder that all replicas share. Secrets has the file seed, and key-NAME for each key without a Hash.
	Records  string `json:"records"`
	Secrets  string `json:"secrets"`
	KeepDays int    `json:"keepDays"`
}

// KeyConfig is a tenant.
type KeyConfig struct {
	Hash      string            `json:"hash"`
	Policy    string            `json:"policy"`
	Files     map[string]string `json:"files"`
	Approves  bool              `json:"approves"`
	Sandboxes int               `json:"sandboxes"`
	Rate      int               `json:"rate"`
	// Templates are those that it may use, if not all. Pool has how many of each wait for it.
	Templates []string       `json:"templates"`
	Pool      map[string]int `json:"pool"`
}

// PodConfig is the operator's part of each sandbox's Pod.
type PodConfig struct {
	// Image is Paddock's own.
	Image             string                      `json:"image"`
	PullPolicy        core.PullPolicy             `json:"pullPolicy"`
	PullSecrets       []core.LocalObjectReference `json:"pullSecrets"`
	RuntimeClassName  string                      `json:"runtimeClassName"`
	PriorityClassName string                      `json:"priorityClassName"`
	NodeSelector      map[string]string           `json:"nodeSelector"`
	Tolerations       []core.Toleration           `json:"tolerations"`
	// Requests are the workload's, whose limits come from the policy.
	Requests   core.ResourceList         `json:"requests"`
	Supervisor core.ResourceRequirements `json:"supervisor"`
}

// ReadConfig refuses a field that it does not know.
func ReadConfig(path string) (c Config, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&c); err == nil && c.Version != 1 {
		err = fmt.Errorf("it has version %d, and this release reads 1", c.Version)
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w; use the chart and the image of one release", path, err)
	}
	templates := map[string]string{}
	for name, image := range c.Templates {
		templates[strings.ToLower(name)] = image
	}
	c.Templates = templates
	return c, nil
}

func (c Config) secret(name string) (string, error) {
	const shortest = 20
	value, err := secret.ReadFile(filepath.Join(c.Secrets, name))
	if err == nil && len(value) < shortest {
		err = fmt.Errorf("it needs %d characters or more", shortest)
	}
	if err != nil {
		return "", fmt.Errorf("the entry %s of the Secret: %w", name, err)
	}
	return value, nil
}

// loadOwners checks every key, so that a mistake stops a rollout and no client.
func (c *Cluster) loadOwners() (err error) {
	for _, name := range slices.Sorted(maps.Keys(c.Keys)) {
		if c.owners[name], err = c.newOwner(name, c.Keys[name]); err != nil {
			return fmt.Errorf("the key %s: %w", name, err)
		}
	}
	return c.readSecrets()
}

// readSecrets leaves out a key whose secret it cannot use.
func (c *Cluster) readSecrets() (problems error) {
	byHash := map[string]*owner{}
	for _, name := range slices.Sorted(maps.Keys(c.owners)) {
		hash := strings.ToLower(c.Keys[name].Hash)
		if hash == "" {
			key, err := c.secret("key-" + name)
			if err != nil {
				problems = errors.Join(problems, err)
				continue
			}
			hash = tenant.Hash(key)
		}
		if other := byHash[hash]; other != nil {
			problems = errors.Join(problems, fmt.Errorf("the keys %s and %s have the same secret", other.key.Name, name))
			continue
		}
		byHash[hash] = c.owners[name]
	}
	c.byHash.Store(&byHash)
	return problems
}

// followSecrets has a leaked key stop working once the kubelet has brought the changed Secret.
func (c *Cluster) followSecrets(ctx context.Context) {
	every(ctx, 5*time.Second, func() {
		if err := c.readSecrets(); err != nil {
			c.log.Warn("a key does not work", "error", err)
		}
	})
}

func (c *Cluster) newOwner(name string, config KeyConfig) (o *owner, err error) {
	if problems := validation.IsDNS1123Label(name); problems != nil {
		return nil, errors.New(problems[0])
	}
	grant := tenant.Grant{Approves: config.Approves, Sandboxes: cmp.Or(config.Sandboxes, 20), Rate: cmp.Or(config.Rate, 200)}
	o = &owner{
		Cluster: c, config: config, key: tenant.Key{Name: name, Grant: grant}, pace: rate.NewLimiter(rate.Limit(grant.Rate), 2*grant.Rate),
		terms: sidecar.Terms{Grant: grant, Policy: config.Policy, Files: config.Files}, env: map[string]string{},
	}
	o.endings.Folder = c.store.endings(name)
	for _, template := range slices.AppendSeq(slices.Clone(config.Templates), maps.Keys(config.Pool)) {
		if _, err := o.resolve(template); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(o.endings.Folder, 0o770); err != nil {
		return nil, fmt.Errorf("cannot write to the records' volume: %w", err)
	}
	return o, o.loadCeiling(c.manager)
}

func (o *owner) loadCeiling(manager *sandbox.Manager) error {
	folder := filepath.Join(manager.Store.Folder, "terms", o.key.Name)
	grant, err := o.terms.Lay(folder)
	if err != nil {
		return err
	}
	p, err := grant.Ceiling(manager, nil)
	if err != nil {
		return err
	}
	lacks := pod.Lacks()
	lacks[policy.KeyIsolation], lacks[policy.KeyImage] = "the chart's sandboxes.runtimeClassName chooses that", "the chart's templates choose that"
	lacks[policy.KeyApprovalCommand] = "a supervisor has no shell; set approval.timeout, and answer in the console or by the API"
	for _, key := range slices.Sorted(maps.Keys(lacks)) {
		if origin, used := p.Uses(key); used {
			return origin.Errorf("%s is not for a cluster: %s", key, lacks[key])
		}
	}
	// The usual ones follow the machine, and this is not where the sandboxes run.
	for name, usual := range map[control.Name]func(){
		control.Memory: func() { p.Limits.Memory = 2 << 30 }, control.CPUs: func() { p.Limits.MilliCPUs = 2000 }, control.Disk: func() { p.Limits.Disk = 10 << 30 },
	} {
		if _, asked := p.Asked(policy.LimitKey(name)); !asked {
			usual()
		}
	}
	for _, s := range p.Network.Secrets {
		if s.Source.Command != "" || s.Source.File != "" && filepath.Dir(s.Source.File) != folder {
			return s.Host.Origin.Errorf("on a cluster a secret comes from a variable, which the chart's envFrom sets, or from one of the key's files")
		}
		o.pass(s.Source.Variable)
	}
	for _, variable := range p.Env {
		if variable.Passed {
			o.pass(variable.Name)
		}
	}
	o.ceiling = p
	o.ceiling.Isolation = policy.Pod
	_, err = secret.Load(p.Network.Secrets, policy.Places{})
	return err
}

func (o *owner) pass(name string) {
	if value, ok := os.LookupEnv(name); ok {
		o.env[name] = value
	}
}
