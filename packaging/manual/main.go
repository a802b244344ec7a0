// Manual writes a manual page for each command into a folder. SOURCE_DATE_EPOCH sets their date.
//
// Cobra's own generator loses the names of the flags' values, and reads the help as Markdown.
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/cli"
)

const topSections = `.SH FILES
.TP
paddock.toml
The project's policy.
.TP
~/.config/paddock/policy.toml, /etc/paddock/policy.toml
Your own policy, and the administrator's ceiling.
.TP
~/.local/state/paddock
Kept changes, records and images. PADDOCK_HOME names another folder.
.SH SEE ALSO
The whole manual starts at share/doc/paddock/README.md, beside the folder of the programs.
`

func main() {
	if log.SetFlags(0); len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	seconds, _ := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64)
	if err := write(os.Args[1], cli.Commands(), time.Unix(cmp.Or(seconds, time.Now().Unix()), 0).UTC()); err != nil {
		log.Fatal(err)
	}
}

func nameOf(command *cobra.Command) string {
	return strings.ReplaceAll(command.CommandPath(), " ", "-")
}

// roff keeps text from being read as a request or an escape.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "\n", "\n\\&").Replace(text)
}

func write(folder string, command *cobra.Command, date time.Time) error {
	page := fmt.Sprintf(".TH %s 1 %s Paddock Paddock\n.nh\n.ad l\n", strings.ToUpper(nameOf(command)), date.Format(time.DateOnly))
	section := func(title, body string) {
		if body != "" {
			page += ".SH " + title + "\n" + body + "\n"
		}
	}
	section("NAME", nameOf(command)+` \- `+roff(command.Short))
	section("SYNOPSIS", roff(synopsis(command)))
	if command.Long != "" {
		section("DESCRIPTION", strings.ReplaceAll(roff(command.Long), "\n\\&\n", "\n.PP\n"))
	}
	var commands []string
	for _, below := range command.Commands() {
		if !below.IsAvailableCommand() {
			continue
		}
		commands = append(commands, ".TP\n.BR "+nameOf(below)+" (1)\n"+roff(below.Short))
		if err := write(folder, below, date); err != nil {
			return err
		}
	}
	section("COMMANDS", strings.Join(commands, "\n"))
	section("OPTIONS", options(command))
	if command.Example != "" {
		section("EXAMPLES", ".nf\n"+roff(command.Example)+"\n.fi")
	}
	if command.HasParent() {
		section("SEE ALSO", ".BR "+nameOf(command.Parent())+" (1)")
	} else {
		page += topSections
	}
	return os.WriteFile(filepath.Join(folder, nameOf(command)+".1"), []byte(page), 0o644)
}

func synopsis(command *cobra.Command) string {
	if command.HasAvailableSubCommands() {
		return command.CommandPath() + " COMMAND"
	}
	return command.UseLine()
}

func options(command *cobra.Command) string {
	var entries []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(flag)
		names := "--" + flag.Name
		if flag.Shorthand != "" {
			names = "-" + flag.Shorthand + ", " + names
		}
		if !strings.Contains(" false 0 0s [] ", " "+flag.DefValue+" ") && flag.DefValue != "" {
			usage += " (default " + flag.DefValue + ")"
		}
		if !flag.Hidden {
			entries = append(entries, fmt.Sprintf(".TP\n\\fB%s\\fR \\fI%s\\fR\n%s", roff(names), roff(value), roff(usage)))
		}
	})
	return strings.Join(entries, "\n")
}
