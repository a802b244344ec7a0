package main

import (
	"fmt"
	"path/filepath"
	"strings"
)

// scale measures at ten times the usual amounts. Each row's peer is the usual amount.
func (b *bench) scale() error {
	for _, part := range []func() error{b.manyRules, b.manyEvents, b.manySandboxes, b.manyFiles} {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// tenfold races each command in two settings, which give it as a contender.
func (b *bench) tenfold(usual, large string, commands [][2]string, in func(isLarge bool, command string) contender) error {
	for _, command := range commands {
		times, err := race(max(b.rounds/10, 1), true, in(false, command[1]), in(true, command[1]))
		if err != nil {
			return err
		}
		b.row(command[0]+", "+large, times[1], usual, times[0], 0)
	}
	return nil
}

func (b *bench) args(words string) []string {
	return append([]string{b.paddock}, strings.Fields(words)...)
}

func (b *bench) manyRules() error {
	folder, err := b.project("small")
	if err != nil {
		return err
	}
	policies := map[bool]string{}
	for isLarge, count := range map[bool]int{false: 50, true: 500} {
		policies[isLarge] = filepath.Join(b.folder, fmt.Sprint("rules", count))
		source := "commands.deny = [" + repeat(count, `"tool#N push", `) + "]\nnetwork.allow = [" + repeat(count, `"host#N.test", `) + "]\n" +
			repeat(count, "[[network.rule]]\nhost = 'host#N.test'\npath = '/admin/**'\naction = 'deny'\n")
		if err := write(policies[isLarge], source); err != nil {
			return err
		}
	}
	return b.tenfold("150", "1,500 rules", [][2]string{{"`run -- true`", "true"}}, func(isLarge bool, command string) contender {
		return contender{folder: folder, args: b.args("run --policy " + policies[isLarge] + " -- " + command)}
	})
}

func (b *bench) manyEvents() error {
	folder, err := b.project("small")
	if err != nil {
		return err
	}
	names := map[bool]string{false: "execs5000", true: "execs50000"}
	for _, name := range names {
		if err := shell(folder, fmt.Sprintf("%s run --name %s -- sh -c 'seq %s | xargs -P 2 -n 1 true'", b.paddock, name, strings.TrimPrefix(name, "execs"))); err != nil {
			return err
		}
	}
	return b.tenfold("5,000", "50,000 execs", [][2]string{{"`log`", "log"}, {"`verify`", "verify"}}, func(isLarge bool, command string) contender {
		return contender{folder: folder, args: b.args(command + " " + names[isLarge])}
	})
}

func (b *bench) manySandboxes() error {
	folder, err := b.project("small")
	if err != nil {
		return err
	}
	states := map[bool]string{}
	for isLarge, count := range map[bool]int{false: 100, true: 1000} {
		states[isLarge] = fmt.Sprint("PADDOCK_HOME=", b.folder, "/stored", count)
		if err := shell(folder, fmt.Sprintf("for i in $(seq %d); do %s %s run -- touch new; done", count, states[isLarge], b.paddock)); err != nil {
			return err
		}
	}
	commands := [][2]string{{"`ls`", "ls"}, {"`diff --name-status`", "diff --name-status"}, {"`run -- true`", "run -- true"}}
	return b.tenfold("100", "1,000 stored sandboxes", commands, func(isLarge bool, command string) contender {
		return contender{folder: folder, args: append([]string{"env", states[isLarge]}, b.args(command)...)}
	})
}

func (b *bench) manyFiles() (err error) {
	folders := map[bool]string{}
	for isLarge, layout := range map[bool]string{false: "deep", true: "huge"} {
		if folders[isLarge], err = b.project(layout); err != nil {
			return err
		}
	}
	commands := [][2]string{{"`run -- true`", "true"}, {"run and keep one change", "touch new"}}
	return b.tenfold("200,000", "2,000,000 files", commands, func(isLarge bool, command string) contender {
		return contender{folder: folders[isLarge], args: b.args("run -- " + command)}
	})
}
