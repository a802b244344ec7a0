package main

import (
	"os"
	"path/filepath"
)

// srt is the program of @anthropic-ai/sandbox-runtime, with its defaults. Both get an empty home folder, and no route out.
func (b *bench) srt() error {
	if os.Getenv(isolatedVariable) == "" {
		return b.again("srt")
	}
	folder, err := b.project("small")
	if err != nil {
		return err
	}
	if err := shell(b.folder, "ip link set lo up; mkdir home; srt --version"); err != nil {
		return err
	}
	alone := func(args ...string) contender {
		return contender{folder: folder, args: append([]string{"env", "-i", "PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(b.folder, "home")}, args...)}
	}
	times, err := race(max(b.rounds/5, 1), true, alone(b.paddock, "run", "--", "true"), alone("srt", "true"))
	if err != nil {
		return err
	}
	b.row("`run -- true`", times[0], "sandbox-runtime", times[1], 0)
	return nil
}
