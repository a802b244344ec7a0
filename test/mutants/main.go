// Mutants shows that the tests can fail. It switches off one control at a time, in a scratch copy,
// and runs the test that must then go red. mutants.toml lists them.
//
//	go run ./test/mutants [-j N] [-v] [NAME...]
//
// Without names it runs every mutant. It needs what the slow tier needs.
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/text"
)

func main() {
	log.SetFlags(0)
	atOnce := flag.Int("j", 2, "how many mutants to try at once")
	verbose := flag.Bool("v", false, "print all that each test said")
	flag.Parse()
	if err := tryAll(flag.Args(), max(*atOnce, 1), *verbose); err != nil {
		log.Fatal(err)
	}
}

func tryAll(names []string, atOnce int, verbose bool) error {
	all, err := readTable()
	if err != nil {
		return err
	}
	chosen, err := all.choose(names)
	if err != nil {
		return err
	}
	source, err := findModule()
	if err != nil {
		return err
	}
	var mutex sync.Mutex
	var notRed []string
	var tries errgroup.Group
	tries.SetLimit(atOnce)
	for _, m := range chosen {
		tries.Go(func() error {
			start := time.Now()
			v := source.try(m)
			mutex.Lock()
			defer mutex.Unlock()
			// With a control off, a test's output can hold what a guest would steer a terminal with.
			fmt.Printf("%-16s %-26s %4.0fs  %s\n", v.outcome, m.Name, time.Since(start).Seconds(), text.Clip(text.Line(v.message), 160))
			if verbose {
				fmt.Println(text.Block(v.output))
			}
			if v.outcome != red {
				notRed = append(notRed, m.Name)
			}
			return nil
		})
	}
	_ = tries.Wait()
	if slices.Sort(notRed); len(notRed) > 0 {
		return fmt.Errorf("%d of %d did not go red: %s", len(notRed), len(chosen), text.Words(notRed))
	}
	fmt.Println(text.Count(len(chosen), "mutant"), "went red")
	return nil
}
