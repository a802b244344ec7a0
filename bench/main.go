// Bench measures Paddock beside its peers. Each figure is the median of runs that take turns,
// so that whatever else the machine does falls on all alike.
//
//	go run ./bench [PART...]
//
// Without names it runs every part. One that it does not know makes it list them.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// bench is a scratch folder with Paddock's program and state in it.
type bench struct {
	folder, paddock string
	rounds          int
	projects        map[string]string
	missed          bool
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == clientCommand {
		if err := client(os.Args[2], os.Args[3]); err != nil {
			log.Fatal(err)
		}
		return
	}
	b := &bench{projects: map[string]string{}}
	flag.StringVar(&b.paddock, "paddock", "", "the program to measure (default: build ./cmd/paddock)")
	flag.IntVar(&b.rounds, "rounds", 200, "runs of each short command; reviews and builds take a tenth")
	flag.Parse()
	if err := b.run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(names []string) (err error) {
	parts := map[string]func() error{
		"start": b.start, "srt": b.srt, "exec": b.exec, "memory": b.memory, "review": b.review, "build": b.build, "network": b.network,
		"image": b.image, "gvisor": b.gvisor, "microvm": b.microvm, "docker": b.docker, "process": b.process, "wasm": b.wasm,
		"serve": b.serve, "cell": b.cell, "idle": b.idle, "cycles": b.cycles, "console": b.console, "cluster": b.cluster, "scale": b.scale,
	}
	all := strings.Fields("start srt exec memory review build network image gvisor microvm docker process wasm serve cell idle cycles console cluster scale")
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(all, ", "))
		}
	}
	if len(names) == 0 {
		names = all
	}
	if b.folder, err = os.MkdirTemp("/var/tmp", "paddock-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, files.RemoveAll(b.folder)) }()
	if err := os.Setenv("PADDOCK_HOME", filepath.Join(b.folder, "state")); err != nil {
		return err
	}
	if b.paddock == "" {
		b.paddock = filepath.Join(b.folder, "paddock")
		// Copied, as a package manager installs the peers: the linker leaves its output in the page
		// cache in small pieces, which cost each start more faults.
		if err := shell(".", fmt.Sprintf("CGO_ENABLED=0 go build -o %s.new ./cmd/paddock; dd if=%[1]s.new of=%[1]s bs=4M; chmod 755 %[1]s\n"+
			"CGO_ENABLED=0 go build -o %[1]s-companion ./cmd/paddock-companion; CGO_ENABLED=0 go build -o %[1]s-server ./cmd/paddock-server", b.paddock)); err != nil {
			return err
		}
	}
	if os.Getenv(isolatedVariable) == "" {
		fmt.Println("| Measure | Paddock | Beside | Ratio | Target |\n|---|---|---|---|---|")
	}
	for _, name := range names {
		if err := parts[name](); err != nil {
			return err
		}
	}
	if b.missed {
		return errors.New("a target was missed")
	}
	return nil
}

func shell(folder, script string) error {
	command := exec.Command("sh", "-ec", script)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return nil
}

// contender is a command to time. before is a script that is not timed.
type contender struct {
	folder, before string
	args           []string
	// do, if set, takes the place of the command. after is not timed.
	do, after func() error
}

func (c contender) time() (time.Duration, error) {
	do := c.do
	if do == nil {
		command := exec.Command(c.args[0], c.args[1:]...)
		command.Dir, do = c.folder, command.Run
	}
	start := time.Now()
	err := do()
	took := time.Since(start)
	if err == nil && c.after != nil {
		err = c.after()
	}
	return took, err
}

// race runs the contenders in turn, once unmeasured, and gives the median time of each. Unless
// each needs the one before, they are shuffled, so that none always follows the same neighbour.
func race(rounds int, shuffled bool, contenders ...contender) ([]time.Duration, error) {
	times := make([][]time.Duration, len(contenders))
	for round := range rounds + 1 {
		order := rand.Perm(len(contenders))
		if !shuffled {
			slices.Sort(order)
		}
		for _, i := range order {
			c := contenders[i]
			if c.before != "" {
				if err := shell(c.folder, c.before); err != nil {
					return nil, err
				}
			}
			// The kernel takes namespaces apart in the background, which must not fall on the next in line.
			time.Sleep(20 * time.Millisecond)
			took, err := c.time()
			if err != nil {
				return nil, fmt.Errorf("%q in %s: %w", c.args, c.folder, err)
			}
			if round > 0 {
				times[i] = append(times[i], took)
			}
		}
	}
	return medians(times), nil
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func medians(series [][]time.Duration) []time.Duration {
	middles := make([]time.Duration, len(series))
	for i := range series {
		middles[i] = median(series[i])
	}
	return middles
}

// row prints a comparison. A zero target is none.
func (b *bench) row(measure string, ours time.Duration, peer string, theirs time.Duration, target float64) {
	ratio := float64(ours) / float64(theirs)
	fmt.Printf("| %s | %s | %s: %s | %.2f | %s |\n", measure, milliseconds(ours), peer, milliseconds(theirs), ratio, b.judge(ratio, target, ""))
}

// quicker is judge for a ratio that must be large.
func (b *bench) quicker(ours, theirs time.Duration, wanted float64) string {
	if float64(theirs)/float64(ours) < wanted {
		b.missed = true
		return fmt.Sprint(wanted, ", **missed**")
	}
	return fmt.Sprint(wanted)
}

func (b *bench) judge(value, target float64, unit string) string {
	switch {
	case target == 0:
		return ""
	case value > target:
		b.missed = true
		return fmt.Sprintf("%g%s, **missed**", target, unit)
	}
	return fmt.Sprintf("%g%s", target, unit)
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
