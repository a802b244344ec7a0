// History measures how often the scanner would hold the commits of real repositories, each
// taken as the work of one sandbox.
//
//	go run ./bench/history [-commits 500] [-list] REPOSITORY...
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/scan"
	"github.com/paddock-sandbox/paddock/internal/scan/secrets"
)

// verdict is what became of one commit.
type verdict struct{ bot, held, noticed, heldByName bool }

func main() {
	log.SetFlags(0)
	count := flag.Int("commits", 500, "how many of the newest commits to take, merges left out")
	list := flag.Bool("list", false, "print each serious finding on stderr")
	if flag.Parse(); flag.NArg() == 0 || *count < 1 {
		log.Fatal("usage: history [-commits N] [-list] REPOSITORY...")
	}
	rules, err := secrets.Load()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("| Repository | Newest | Held, without bots | Held, all commits | Notices only | Held by name |\n|---|---|---|---|---|---|")
	var all []*verdict
	for _, path := range flag.Args() {
		newest, verdicts, err := measure(scan.New(rules), path, *count, *list)
		if err != nil {
			log.Fatalf("%s: %v", path, err)
		}
		printRow(path, newest, verdicts)
		all = append(all, verdicts...)
	}
	printRow("All", "", all)
}

func git(path string, args ...string) (string, error) {
	command := exec.Command("git", append([]string{"-C", path}, args...)...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	return strings.TrimSpace(string(out)), err
}

func measure(scanner *scan.Scanner, path string, count int, list bool) (newest string, verdicts []*verdict, err error) {
	gitDir, err := git(path, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return "", nil, err
	}
	history, err := git(path, "log", "--no-merges", "--max-count="+strconv.Itoa(count), "--format=%H %an")
	if err != nil {
		return "", nil, err
	}
	var names []string
	byName := map[string]*verdict{}
	for line := range strings.SplitSeq(history, "\n") {
		name, author, _ := strings.Cut(line, " ")
		byName[name] = &verdict{bot: strings.HasSuffix(author, "[bot]")}
		names, verdicts = append(names, name), append(verdicts, byName[name])
	}
	reader := commits.Reader{Project: gitDir, Deadline: time.Now().Add(time.Hour)}
	err = reader.History(gitrepo.Repo{GitDir: gitDir, CommonDir: gitDir}, names, func(content commits.Content) {
		v := byName[content.Commit]
		v.heldByName = v.heldByName || changes.HeldByName(content.Path)
		for _, f := range scanner.File(content.File) {
			if v.held, v.noticed = v.held || f.Serious, true; f.Serious && list {
				log.Printf("%.8s %s: %s", content.Commit, f.Place(), f.Detail)
			}
		}
	})
	return names[0][:8], verdicts, err
}

func printRow(name, newest string, all []*verdict) {
	share := func(among []*verdict, holds func(*verdict) bool) string {
		count := len(slices.DeleteFunc(slices.Clone(among), func(v *verdict) bool { return !holds(v) }))
		return fmt.Sprintf("%d of %d, %.1f%%", count, len(among), 100*float64(count)/float64(max(len(among), 1)))
	}
	held := func(v *verdict) bool { return v.held }
	people := slices.DeleteFunc(slices.Clone(all), func(v *verdict) bool { return v.bot })
	fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", name, newest, share(people, held), share(all, held),
		share(all, func(v *verdict) bool { return v.noticed && !v.held }), share(all, func(v *verdict) bool { return v.heldByName }))
}
