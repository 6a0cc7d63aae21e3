package command

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Format is a value of --output.
type Format string

// The formats that every reading command offers.
const (
	Text Format = "text"
	JSON Format = "json"
)

// AddOutputFlag gives a command -o, with text, json and any further formats. It returns where the choice is kept.
func AddOutputFlag(cmd *cobra.Command, further ...Format) *Format {
	flag := &formatFlag{chosen: Text, names: []string{string(Text), string(JSON)}}
	for _, format := range further {
		flag.names = append(flag.names, string(format))
	}
	cmd.Flags().VarP(flag, "output", "o", "output format: "+strings.Join(flag.names, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(flag.names, cobra.ShellCompDirectiveNoFileComp)))
	return &flag.chosen
}

type formatFlag struct {
	chosen Format
	names  []string
}

func (f *formatFlag) String() string { return string(f.chosen) }
func (f *formatFlag) Type() string   { return "format" }

func (f *formatFlag) Set(value string) error {
	if !slices.Contains(f.names, value) {
		return fmt.Errorf("use one of %s", strings.Join(f.names, ", "))
	}
	f.chosen = Format(value)
	return nil
}

// WriteJSON prints a command's result as indented JSON.
func WriteJSON[T any](out io.Writer, result T) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}
