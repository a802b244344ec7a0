package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// layouts give the folder of each file of a git project. Start-up
// looks at each folder near the top, so the wide one is the harder case.
var layouts = map[string]struct {
	files  int
	folder func(file int) string
}{
	"small": {1000, func(i int) string { return fmt.Sprint(i / 100) }},
	"deep":  {200_000, func(i int) string { return fmt.Sprintf("%d/%d/%d", i/10_000, i/1000%10, i/100%10) }},
	"huge":  {2_000_000, func(i int) string { return fmt.Sprintf("%d/%d/%d", i/100_000, i/10_000%10, i/100%100) }},
	"wide":  {200_000, func(i int) string { return fmt.Sprint(i / 100) }},
}

func write(path, contents string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(contents), 0o644)
}

// project makes the project of a layout, once.
func (b *bench) project(name string) (string, error) {
	if folder, made := b.projects[name]; made {
		return folder, nil
	}
	folder := filepath.Join(b.folder, name)
	for i := range layouts[name].files {
		// The files of a folder are links to one, which makes them many times quicker to create.
		path := func(file int) string {
			return filepath.Join(folder, layouts[name].folder(file), fmt.Sprint("file", file))
		}
		if os.Link(path(i-i%100), path(i)) == nil {
			continue
		}
		if err := write(path(i), "line\n"); err != nil {
			return "", err
		}
	}
	b.projects[name] = folder
	return folder, shell(folder, `git init -q; git add -A; git -c user.name=bench -c user.email=bench@localhost -c gc.auto=0 commit -qm all
		echo KEY=value > .env; sync -f .`)
}

// The sizes make each build take a few seconds.
const (
	sourceFiles = 60
	cFunctions  = 6
	goFunctions = 30
)

// repeat joins a template that is filled in with each number below n.
func repeat(n int, template string) string {
	var out strings.Builder
	for i := range n {
		out.WriteString(strings.ReplaceAll(template, "#N", fmt.Sprint(i)))
	}
	return out.String()
}

func (b *bench) cProject() (string, error) {
	folder := filepath.Join(b.folder, "c")
	for i := range sourceFiles {
		body := repeat(cFunctions, fmt.Sprintf(
			"int f%d_#N(const char *s) { int n = 0; for (size_t i = 0; i < strlen(s); i++) n = n * #N + s[i]; return printf(\"%%d\", n); }\n", i))
		if err := write(fmt.Sprintf("%s/part%d.c", folder, i), "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"+body); err != nil {
			return "", err
		}
	}
	if err := write(folder+"/main.c", "int main(void) { return 0; }\n"); err != nil {
		return "", err
	}
	return folder, write(folder+"/Makefile", "CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n")
}

func (b *bench) goProject() (string, error) {
	folder := filepath.Join(b.folder, "go")
	for i := range sourceFiles {
		body := repeat(goFunctions, "func F#N(s string) string { return fmt.Sprint(strings.Fields(s), #N, stamp.Value) }\n")
		source := fmt.Sprintf("package part%d\nimport (\"fmt\"; \"strings\"; \"example/stamp\")\n%s", i, body)
		if err := write(fmt.Sprintf("%s/part%d/part.go", folder, i), source); err != nil {
			return "", err
		}
	}
	main := "package main\n" + repeat(sourceFiles, "import \"example/part#N\"\n") + "func main() {\n" + repeat(sourceFiles, "part#N.F0(\"\")\n") + "}\n"
	if err := write(folder+"/main.go", main); err != nil {
		return "", err
	}
	return folder, write(folder+"/go.mod", "module example\n\ngo 1.21\n")
}
