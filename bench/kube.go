package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/tenant"
)

const (
	kubernetesTools = "/var/cache/paddock-test/kubernetes/bin"
	sandboxPods     = "/api/v1/namespaces/paddock-sandboxes/pods"
)

// kubeValues takes the key's hash. Only one of the two templates has a pool.
const kubeValues = `{image: "test/paddock:1", imagePullPolicy: Never, templates: {base: "test/python:1", cold: "test/python:1"}, replicas: {count: 1},
  sandboxes: {requests: {cpu: 1m, memory: 1Mi}, supervisor: {requests: {cpu: 1m, memory: 1Mi}}}, keys: {first: {hash: "%s"}}}`

const kubeVolume = `---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: records}, spec: {capacity: {storage: 20Gi}, accessModes: [ReadWriteMany], hostPath: {path: "%s/records"}}}`

// kube is the tests' cluster of one node, with the chart installed. Its one replica is also the keeper.
type kube struct {
	replica, api *server
	up           *exec.Cmd
	logPath      string
}

// startUntil returns when a program has printed its first line.
func startUntil(command *exec.Cmd) error {
	command.Stderr = os.Stderr
	out, err := command.StdoutPipe()
	if err := errors.Join(err, command.Start()); err != nil {
		return err
	}
	_, err = bufio.NewReader(out).ReadString('\n')
	return err
}

// startKube gives something to stop also after an error.
func (b *bench) startKube() (*kube, error) {
	folder, key, web := filepath.Join(b.folder, "cluster"), tenant.RandomHex(20), &http.Client{Timeout: 5 * time.Minute}
	k := &kube{
		up:      exec.Command("test/testdata/cluster/up", folder, "pause.tar", "paddock.tar", "python.tar"),
		api:     &server{Cmd: exec.Command(kubernetesTools+"/kubectl", "proxy", "--kubeconfig", folder+"/kubeconfig"), url: "http://127.0.0.1:8001", web: web},
		replica: &server{key: key, firstKey: key, web: web, pooled: 2},
	}
	if err := errors.Join(write(folder+"/values", fmt.Sprintf(kubeValues, tenant.Hash(key))), write(folder+"/volume", fmt.Sprintf(kubeVolume, folder)),
		shell(".", fmt.Sprintf(`CGO_ENABLED=0 go build -ldflags=-s -o %[1]s/ ./cmd/paddock ./cmd/paddock-cluster
			test/testdata/cluster/images %[1]s %[1]s; install -d -o 61001 -g 61001 %[1]s/records`, folder))); err != nil {
		return k, err
	}
	if err := startUntil(k.up); err != nil {
		return k, fmt.Errorf("cannot start a cluster, which needs root and what .ci/install-cluster gets: %w", err)
	}
	if err := shell(".", fmt.Sprintf(`export PATH=%s:$PATH HOME=%s KUBECONFIG=%[2]s/kubeconfig; kubectl create -f ~/volume
		helm install -n paddock --create-namespace paddock packaging/helm/paddock -f ~/values; kubectl -n paddock rollout status deployment/paddock --timeout 3m`, kubernetesTools, folder)); err != nil {
		return k, err
	}
	if err := startUntil(k.api.Cmd); err != nil {
		return k, err
	}
	var replicas struct {
		Items []struct {
			Metadata struct{ Name string }
			Status   struct{ PodIP string }
		}
	}
	reply, err := k.api.send("GET /api/v1/namespaces/paddock/pods", nil)
	if err := errors.Join(err, json.Unmarshal(reply, &replicas)); err != nil {
		return k, err
	}
	k.replica.url = "http://" + replicas.Items[0].Status.PodIP + ":3900"
	k.logPath = "/api/v1/namespaces/paddock/pods/" + replicas.Items[0].Metadata.Name + "/log"
	k.replica.awaitPools()
	return k, nil
}

func (k *kube) stop() {
	for _, command := range []*exec.Cmd{k.api.Cmd, k.up} {
		if command.Process != nil {
			_ = command.Process.Signal(syscall.SIGTERM)
			_ = command.Wait()
		}
	}
}

// await asks the API until its answer has some text.
func (k *kube) await(path, text string) error {
	for began := time.Now(); time.Since(began) < 3*time.Minute; time.Sleep(20 * time.Millisecond) {
		if reply, _ := k.api.send("GET "+path, nil); strings.Contains(string(reply), text) {
			return nil
		}
	}
	return fmt.Errorf("%s never had %s", path, text)
}

// settle waits until only the pool is left.
func (k *kube) settle() error {
	k.replica.awaitPools()
	return k.await(sandboxPods+"?labelSelector=paddock/phase!=warm", `"items":[]`)
}

// barePod is the least Pod of the sandboxes' image, until it runs.
func (k *kube) barePod() contender {
	const pods = "/api/v1/namespaces/default/pods"
	const spec = `{"metadata":{"name":"bare"},"spec":{"automountServiceAccountToken":false,"terminationGracePeriodSeconds":1,
		"containers":[{"name":"bare","image":"test/python:1","command":["sleep","1000"]}]}}`
	return contender{
		do: func() error {
			if _, err := k.api.send("POST "+pods, []byte(spec), "Content-Type", "application/json"); err != nil {
				return err
			}
			return k.await(pods+"/bare", `"phase":"Running"`)
		},
		after: func() error {
			_, err := k.api.send("DELETE "+pods+"/bare", nil)
			return errors.Join(err, k.await(pods, `"items":[]`))
		},
	}
}
