package main

import "fmt"

// image races starts from images, of one layer and of twenty, against one from the host's system.
func (b *bench) image() error {
	folder, err := b.project("small")
	if err != nil {
		return err
	}
	// The host's own true, with its libraries, so that both load the same.
	err = shell(b.folder, fmt.Sprintf(`mkdir -p system/bin system/etc system/root context; cp -L /bin/true system/bin; cp /etc/passwd /etc/group system/etc; touch system/root/.profile
		ldd /bin/true | grep -o '/[^ ]*' | xargs -I{} cp -L --parents {} system; %s image import system flat
		echo FROM flat > context/Dockerfile; for i in $(seq 19); do echo "COPY Dockerfile /etc/layer$i" >> context/Dockerfile; done
		%[1]s image build --tag layered context`, b.paddock))
	if err != nil {
		return err
	}
	run := func(flags ...string) contender {
		return contender{folder: folder, args: append(append([]string{b.paddock, "run"}, flags...), "--", "true")}
	}
	times, err := race(b.rounds, true, run(), run("--image", "flat"), run("--image", "layered"), run("--image", "flat", "--root"), run("--root"))
	if err != nil {
		return err
	}
	const peer = "the host's system"
	b.row("From an image", times[1], peer, times[0], 1.2)
	b.row("From an image of 20 layers", times[2], peer, times[0], 1.2)
	b.row("From an image, with `--root`", times[3], peer, times[0], 0)
	b.row("`--root` without an image", times[4], peer, times[0], 0)
	return nil
}
