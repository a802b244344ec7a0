package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"
)

func (b *bench) cluster() error {
	if os.Getenv(isolatedVariable) == "" {
		return b.again("cluster")
	}
	k, err := b.startKube()
	defer k.stop()
	if err != nil {
		return err
	}
	contenders := []contender{k.barePod()}
	for _, template := range []string{"base", "cold"} {
		c := k.replica.contender(template, sandbox.runTrue)
		kill := c.after
		c.after = func() error { return errors.Join(kill(), k.settle()) }
		contenders = append(contenders, c)
	}
	times, err := race(max(b.rounds/20, 1), true, contenders...)
	if err != nil {
		return err
	}
	fmt.Printf("| A warm Pod, and its first command | %s | starting a bare Pod: %s | %.0f times quicker | %s |\n",
		milliseconds(times[1]), milliseconds(times[0]), float64(times[0])/float64(times[1]), b.quicker(times[1], times[0], 10))
	b.row("A new Pod, and its first command", times[2], "starting a bare Pod", times[0], 0)
	if err := k.costs(); err != nil {
		log, _ := k.api.send("GET "+k.logPath, nil)
		return fmt.Errorf("%w\n%s", err, log)
	}
	return nil
}

var podWrites = regexp.MustCompile(`(?m)^apiserver_request_total\{code="2.*resource="pods",.*verb="(?:POST|PATCH|PUT|DELETE)".*\} (\d+)$`)

func (k *kube) writes() (sum float64) {
	metrics, _ := k.api.send("GET /metrics", nil)
	for _, match := range podWrites.FindAllSubmatch(metrics, -1) {
		count, _ := strconv.ParseFloat(string(match[1]), 64)
		sum += count
	}
	return sum
}

// costs measures what grows with the number of sandboxes.
func (k *kube) costs() error {
	// The keeper visits each sandbox twice in that time.
	const count, watched = 50, time.Minute
	busy := func() float64 {
		before := k.replica.metric("process_cpu_seconds_total")
		time.Sleep(watched)
		return (k.replica.metric("process_cpu_seconds_total") - before) / watched.Seconds()
	}
	empty, _, emptyErr := pssBelow(k.up.Process.Pid)
	writes, began, boxes := k.writes(), time.Now(), make(chan sandbox, count)
	if err := together(count, func() error {
		box, err := k.replica.create("cold")
		if boxes <- box; err != nil {
			return err
		}
		return box.runTrue()
	}); err != nil {
		return err
	}
	fmt.Printf("| New Pods that the node starts, for 20 clients | %.1f a second | | | |\n", count/time.Since(began).Seconds())
	time.Sleep(5 * time.Second)
	share := busy()
	full, _, fullErr := pssBelow(k.up.Process.Pid)
	stored, err := k.api.send("GET "+sandboxPods+"?labelSelector=paddock/phase=claimed", nil, "Accept", "application/vnd.kubernetes.protobuf")
	if err := errors.Join(emptyErr, fullErr, err); err != nil {
		return err
	}
	fmt.Printf("| PSS that each of %d idle sandboxes adds to the node | %.0f MB | | | |\n", count, (full-empty)/count)
	fmt.Printf("| The keeper's processor time, with those | %.2f%% of a core | | | |\n", 100*share)
	fmt.Printf("| A sandbox's Pod, as stored | %.1f kB | | | |\n", float64(len(stored))/count/1000)
	if err := errors.Join(together(count, func() error { return (<-boxes).kill() }), k.settle()); err != nil {
		return err
	}
	fmt.Printf("| Writes to a Pod in its life, by anyone | %.1f | | | |\n", (k.writes()-writes)/count)
	return nil
}
