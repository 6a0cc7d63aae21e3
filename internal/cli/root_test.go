package cli

import (
	"testing"

	"github.com/belay-sh/belay/internal/cli/command"
)

func TestEveryCommandHasItsSectionInTheHelp(t *testing.T) {
	grouped, listed := 0, 0
	for _, cmd := range New(command.NewApp()).Commands() {
		if cmd.GroupID != "" {
			grouped++
		} else if cmd.Name() != "version" {
			t.Errorf("no section lists %s", cmd.Name())
		}
	}
	for _, section := range sections {
		listed += len(section.commands)
	}
	if grouped != listed {
		t.Errorf("the sections list %d commands, of which %d exist", listed, grouped)
	}
}
