package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/doctor"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newDoctor() *cobra.Command {
	var asJSON, profile bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Try each control and each isolation on this machine, and print the fix for what is lacking",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			program, err := os.Executable()
			if err != nil {
				return err
			}
			if profile {
				_, err := fmt.Print(container.AppArmorProfile(program))
				return err
			}
			s, err := invoke()
			if err != nil {
				return err
			}
			failed := false
			err = doctor.Examine(s.Host, program, func(finding doctor.Finding) {
				failed = failed || !finding.OK
				printFinding(finding, asJSON)
			})
			if err == nil && failed {
				return exitStatus(statusFailed)
			}
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	command.Flags().BoolVar(&profile, "apparmor-profile", false, "print the AppArmor profile that Ubuntu 24.04 and later need")
	return command
}

func printFinding(finding doctor.Finding, asJSON bool) {
	if asJSON {
		_ = writeJSON(os.Stdout, finding)
		return
	}
	mark, detail := "ok", finding.Detail
	if !finding.OK {
		mark = "FAIL"
	}
	if finding.Works != nil && !*finding.Works {
		mark = "no"
	}
	if finding.Fix != "" {
		detail += "\n" + finding.Fix
	}
	fmt.Printf("%-4s  %-10s  %-9s  %s\n", mark, finding.Control, cmp.Or(finding.Isolation, string(finding.Grade)), strings.ReplaceAll(text.Block(detail), "\n", "\n      "))
}

func newProbe() *cobra.Command {
	return &cobra.Command{
		Use:    doctor.ProbeCommand,
		Hidden: true,
		Args:   cobra.MinimumNArgs(1),
		RunE:   func(_ *cobra.Command, args []string) error { return doctor.Probe(args[0], args[1:]) },
	}
}
