package test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/web"
)

// nodeAddress is that of the cluster's node, its API and its DNS.
const nodeAddress = "10.96.0.1"

// kube is a lab with a real cluster in it, and the chart installed. Its server is two replicas, which get the requests in turn.
type kube struct {
	*served
	lab      *lab
	folder   string
	replicas *atomic.Pointer[[]string]
}

func newKube(l *lab, values string) *kube {
	k := &kube{lab: l, folder: filepath.Join(l.base, "cluster"), replicas: new(atomic.Pointer[[]string])}
	l.must(cmp.Or(os.MkdirAll(k.folder+"/records", 0o755), os.Chown(k.folder+"/records", 61001, 61001), os.Chmod(l.base, 0o755)))
	l.launch(exec.Command("testdata/cluster/images", k.folder, sharedFolder())).wait().exits(0)
	up := l.launch(exec.Command("testdata/cluster/up", k.folder, "pause.tar", "paddock.tar", "python.tar"))
	l.Cleanup(func() {
		if l.Failed() {
			for _, what := range []string{"get pods -A -o wide", "logs -n paddock -l app.kubernetes.io/name=paddock --tail 25"} {
				l.Log(k.tool("", "kubectl", strings.Fields(what)...).stdout)
			}
		}
		_ = up.Process.Signal(syscall.SIGTERM)
		_ = up.Wait()
	})
	k.served = &served{world: l.world, web: &http.Client{Timeout: patience, Transport: &http.Transport{}}}
	k.patiently(func() bool { return strings.Contains(up.stdout.String(), "ready") || !isAlive(up.Process.Pid) }, "the cluster")
	if !strings.Contains(up.stdout.String(), "ready") {
		up.wait().has("ready")
	}
	socket, err := net.ListenPacket("udp", nodeAddress+":53")
	l.must(err)
	go l.serveDNS(socket)
	k.apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: records},
		spec: {capacity: {storage: 20Gi}, accessModes: [ReadWriteMany], hostPath: {path: ` + k.folder + `/records}}}`).exits(0)
	for _, runtime := range []string{"second", "gvisor"} {
		k.apply(`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: ` + runtime + `}, handler: ` + runtime + `}`).exits(0)
	}
	k.kubectl("create namespace paddock")
	k.kubectl("-n paddock create secret generic tokens --from-literal TOKEN=" + clusterSecret)
	k.install(values)
	k.serveInTurn()
	return k
}

// in gives the cluster for a subtest.
func (k *kube) in(t *testing.T) *kube {
	w, s := *k.world, *k.served
	w.T, s.world = t, &w
	return &kube{&s, k.lab, k.folder, k.replicas}
}

// patiently is eventually for what Kubernetes does.
func (k *kube) patiently(holds func() bool, what string) {
	k.Helper()
	for start := time.Now(); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Since(start) > 2*patience {
			k.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (k *kube) tool(input, program string, args ...string) result {
	k.Helper()
	command := exec.Command(filepath.Join(hostsCache, "kubernetes/bin", program), args...)
	command.Env, command.Stdin = []string{"HOME=" + k.folder, "KUBECONFIG=" + k.folder + "/kubeconfig"}, strings.NewReader(input)
	return k.launch(command).wait()
}

func (k *kube) kubectl(args string) string {
	k.Helper()
	return k.tool("", "kubectl", strings.Fields(args)...).exits(0).output()
}

func (k *kube) apply(object string, flags ...string) result {
	k.Helper()
	return k.tool("---\n"+strings.ReplaceAll(object, "\t", " "), "kubectl", append(flags, "create", "-f", "-")...)
}

// install also upgrades.
func (k *kube) install(values string) {
	k.Helper()
	k.tool(values, "helm", "upgrade", "--install", "-n", "paddock", "paddock", "../packaging/helm/paddock", "-f", "-").exits(0).has("export E2B_API_KEY=")
	k.kubectl("-n paddock rollout status deployment/paddock --timeout 5m")
	k.findReplicas()
}

// pod is the part of one that the tests look at.
type pod struct {
	Metadata struct {
		Name, DeletionTimestamp string
		Labels                  map[string]string
	}
	Status struct {
		PodIP             string
		ContainerStatuses []struct {
			Name, ContainerID string
			Ready             bool
		}
	}
}

func (k *kube) pods(namespace, selector string) []pod {
	k.Helper()
	var list struct{ Items []pod }
	k.must(json.Unmarshal([]byte(k.kubectl("get pods -o json -n "+namespace+" -l "+selector)), &list))
	return list.Items
}

func (k *kube) sandboxPods(selector string) []pod { return k.pods("paddock-sandboxes", selector) }

func (k *kube) findReplicas() (ready []pod) {
	k.Helper()
	k.patiently(func() bool {
		ready = slices.DeleteFunc(k.pods("paddock", "app.kubernetes.io/name=paddock"), func(p pod) bool {
			return p.Metadata.DeletionTimestamp != "" || len(p.Status.ContainerStatuses) == 0 || !p.Status.ContainerStatuses[0].Ready
		})
		return len(ready) == 2
	}, "two replicas")
	k.use(ready...)
	return ready
}

// use has the requests go to some replicas only.
func (k *kube) use(replicas ...pod) {
	var addresses []string
	for _, replica := range replicas {
		addresses = append(addresses, replica.Status.PodIP+":3900")
	}
	k.replicas.Store(&addresses)
}

// serveInTurn is harder on the replicas than a Service, which keeps a connection with one.
func (k *kube) serveInTurn() {
	listener, err := net.Listen("tcp", "127.0.0.1:3900")
	k.must(err)
	var turn atomic.Int64
	go http.Serve(listener, web.Duplex(&httputil.ReverseProxy{FlushInterval: -1, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}, Rewrite: func(r *httputil.ProxyRequest) { //nolint:errcheck // It ends with the process.
		addresses := *k.replicas.Load()
		r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", addresses[turn.Add(1)%int64(len(addresses))], r.In.URL.RawQuery
	}}))
	k.url, k.key = "http://127.0.0.1:3900", k.keyOf("first")
	k.exports = []string{"E2B_DOMAIN=localhost:3900", "E2B_API_URL=" + k.url, "E2B_SANDBOX_URL=" + k.url}
}

func (k *kube) keyOf(name string) string {
	key, err := base64.StdEncoding.DecodeString(k.kubectl("-n paddock get secret paddock -o jsonpath={.data.key-" + name + "}"))
	k.must(err)
	return string(key)
}

// crash ends one of a Pod's containers with SIGKILL.
func (k *kube) crash(p pod, container string) {
	k.Helper()
	for _, status := range p.Status.ContainerStatuses {
		if status.Name == container {
			id := strings.TrimPrefix(status.ContainerID, "containerd://")
			k.sh(`for pid in $(find /sys/fs/cgroup/pids -path '*/paddock-cluster-*/` + id + `/cgroup.procs' -exec cat {} +); do kill -KILL $pid || true; done; test -n "$pid"`)
		}
	}
}

// verified fetches a sandbox's evidence, and has paddock check it.
func (k *kube) verified(s *served, id string) result {
	s.Helper()
	folder := filepath.Join(s.base, "evidence-"+id)
	s.must(os.MkdirAll(folder, 0o755))
	for file, route := range map[string]string{"record.jsonl": "sandboxes/" + id + "/record", "receipt.json": "sandboxes/" + id + "/receipt", "signer.pem": "public-key"} {
		s.must(os.WriteFile(filepath.Join(folder, file), []byte(s.call("GET /paddock/v1/"+route).is(200).body), 0o644))
	}
	return s.paddock("verify", folder, "--key", folder+"/signer.pem")
}
