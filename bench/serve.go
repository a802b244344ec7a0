package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// What .ci/install-images and .ci/install-clients make.
const (
	debianSystem   = "/var/cache/paddock-test/images/debian.tar"
	kernelPackages = "/var/cache/paddock-test/clients/kernel"
)

// serve times a client's wait for a sandbox and its first command, which is `true` in a login shell, as the SDKs send it.
func (b *bench) serve() error {
	folder, stopDocker, err := b.startDocker("")
	if err != nil {
		return err
	}
	defer stopDocker()
	if err := shell(folder, "docker import "+debianSystem+" debian; "+b.paddock+" image import "+debianSystem+" debian"); err != nil {
		return err
	}
	warm, err := b.startServer("--pool=2", "--warm=host", "--warm=debian")
	if err != nil {
		return err
	}
	defer warm.stop()
	cold, err := warm.withKey("--host", "--image=debian")
	if err != nil {
		return err
	}
	times, err := race(max(b.rounds/4, 1), true,
		contender{folder: folder, args: strings.Fields("docker run --rm debian true")},
		contender{folder: folder, args: strings.Fields("docker run --rm --network=none debian true")},
		warm.contender("host", sandbox.runTrue), warm.contender("debian", sandbox.runTrue),
		cold.contender("host", sandbox.runTrue), cold.contender("debian", sandbox.runTrue))
	if err != nil {
		return err
	}
	for i, measure := range []string{"From a pool", "From a pool, in an image", "From cold", "From cold, in an image"} {
		ours := times[2+i]
		verdict := b.quicker(ours, times[0], []float64{40, 15}[i/2])
		fmt.Printf("| %s | %s | `docker run`: %s; with no network: %s | %.0f and %.0f times quicker | %s |\n",
			measure, milliseconds(ours), milliseconds(times[0]), milliseconds(times[1]), float64(times[0])/float64(ours), float64(times[1])/float64(ours), verdict)
	}
	return nil
}

func (b *bench) cell() error {
	const template = "code-interpreter-v1"
	s, err := b.startServer("--pool=1", "--warm="+template, "--read="+kernelPackages, "--env=PYTHONPATH="+kernelPackages, "--env=PATH=/usr/bin:/bin")
	if err != nil {
		return err
	}
	defer s.stop()
	times, err := race(max(b.rounds/10, 1), false, s.contender(template, sandbox.runCell))
	if err == nil {
		fmt.Printf("| A sandbox from a pool, and its first Python cell | %s | | | %s |\n", milliseconds(times[0]), b.judge(times[0].Seconds()*1000, 50, " ms"))
	}
	return err
}

// idle counts the server's own memory too.
func (b *bench) idle() error {
	const count, watched = 500, 10 * time.Second
	s, err := b.startServer("--pool=0")
	if err != nil {
		return err
	}
	defer s.stop()
	if err := together(count, func() error {
		box, err := s.create("host")
		if err != nil {
			return err
		}
		return box.runTrue()
	}); err != nil {
		return err
	}
	time.Sleep(time.Second)
	before := s.metric("process_cpu_seconds_total")
	time.Sleep(watched)
	busy := (s.metric("process_cpu_seconds_total") - before) / watched.Seconds()
	megabytes, processes, err := pssBelow(s.Process.Pid)
	if alive := s.metric(`paddock_sandboxes{key="first",state="running"}`); err != nil || alive != count {
		return errors.Join(err, fmt.Errorf("%g of %d sandboxes run", alive, count))
	}
	fmt.Printf("| PSS of each of %d idle sandboxes | %.1f MB | in all, %d processes and %.1f%% of a core | | %s |\n", count, megabytes/count, processes, 100*busy, b.judge(megabytes/count, 5, " MB"))
	return nil
}

// together has 20 clients do something so many times in all.
func together(times int, do func() error) error {
	const clients = 20
	var all sync.WaitGroup
	var begun atomic.Int64
	failures := make([]error, clients)
	for i := range clients {
		all.Go(func() {
			for failures[i] == nil && begun.Add(1) <= int64(times) {
				failures[i] = do()
			}
		})
	}
	all.Wait()
	return errors.Join(failures...)
}

// cycles compares the server at rest after the first thousand with itself after five thousand more.
func (b *bench) cycles() error {
	const warmUp, count = 1000, 5000
	s, err := b.startServer()
	if err != nil {
		return err
	}
	defer s.stop()
	var held [2]map[string]float64
	var took time.Duration
	for i, times := range []int{warmUp, count} {
		began := time.Now()
		if err := together(times, func() error {
			box, err := s.create("base")
			if err != nil {
				return err
			}
			return errors.Join(box.runTrue(), box.kill())
		}); err != nil {
			return err
		}
		took = time.Since(began)
		if held[i], err = s.holdings(); err != nil {
			return err
		}
	}
	fmt.Printf("| %d times create, run and kill, by 20 clients | no failure; %.0f a second | | | |\n", count, count/took.Seconds())
	for _, what := range []string{"MB of PSS", "goroutines", "descriptors", "mounts", "cgroups"} {
		// Go's heap comes to rest at no exact size.
		most := map[bool]float64{true: 1.1, false: 1}[strings.Contains(what, "PSS")]
		fmt.Printf("| The server's %s after them | %.0f | before: %.0f | %.2f | %s |\n", what, held[1][what], held[0][what], held[1][what]/max(held[0][what], 1), b.judge(held[1][what]/max(held[0][what], 1), most, ""))
	}
	return nil
}

func (s *server) holdings() (map[string]float64, error) {
	s.web.CloseIdleConnections()
	s.awaitPools()
	time.Sleep(3 * time.Second)
	own := fmt.Sprint("/proc/", s.Process.Pid)
	mounts, err := os.ReadFile(own + "/mountinfo")
	descriptors, _ := filepath.Glob(own + "/fd/*")
	megabytes, _, pssErr := pssBelow(s.Process.Pid)
	cgroups := 0
	_ = filepath.WalkDir("/sys/fs/cgroup", func(_ string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), "paddock-") {
			cgroups++
		}
		return nil
	})
	return map[string]float64{
		"MB of PSS": megabytes, "goroutines": s.metric("go_goroutines"), "descriptors": float64(len(descriptors)),
		"mounts": float64(strings.Count(string(mounts), "\n")), "cgroups": float64(cgroups),
	}, errors.Join(err, pssErr)
}
