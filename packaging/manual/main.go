// Manual writes a manual page for each command into a folder. SOURCE_DATE_EPOCH sets their date.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/cli"
)

func main() {
	if log.SetFlags(0); len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	root := cli.Commands()
	root.DisableAutoGenTag = true
	root.Long = root.Short + ".\n\nThe whole manual starts at README.md, in share/doc/paddock beside the programs' folder."
	escape(root)
	if err := doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Paddock", Manual: "Paddock"}, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// asText keeps plain help from being read as Markdown.
var asText = strings.NewReplacer("*", `\*`, "<", `\<`, "_", `\_`, "[", `\[`)

func escape(command *cobra.Command) {
	command.Long = asText.Replace(command.Long)
	command.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = asText.Replace(flag.Usage) })
	for _, below := range command.Commands() {
		escape(below)
	}
}
