package main

import (
	"fmt"
	"time"
)

// exec gives all that a sandbox adds to an exec, and so bounds what the gate and the record add.
func (b *bench) exec() error {
	const execs, target = 500, 0.5
	folder, err := b.project("small")
	if err != nil {
		return err
	}
	// Each prefix runs a loop and an empty loop, so that its own start can be taken off.
	prefixes := [][]string{nil, {b.paddock, "run", "--allow=mirror.test", "--"}, {b.paddock, "run", "--deny-command=true never", "--"}}
	var contenders []contender
	for _, prefix := range prefixes {
		for _, count := range []int{0, execs} {
			loop := fmt.Sprintf("i=0; while [ $i -lt %d ]; do /bin/true one two; i=$((i + 1)); done", count)
			contenders = append(contenders, contender{folder: folder, args: append(prefix[:len(prefix):len(prefix)], "sh", "-c", loop)})
		}
	}
	times, err := race(max(b.rounds/10, 1), true, contenders...)
	if err != nil {
		return err
	}
	each := func(prefix int) float64 {
		return float64(times[2*prefix+1]-times[2*prefix]) / execs / float64(time.Millisecond)
	}
	for i, measure := range []string{"Added to an exec", "Added to an exec of a program that a rule names"} {
		added := each(i+1) - each(0)
		fmt.Printf("| %s | %.2f ms | host's exec: %.2f ms | | %s |\n", measure, added, each(0), b.judge(added, target, " ms"))
	}
	return nil
}
