package term_test

import (
	"strings"
	"testing"

	"github.com/belay-sh/belay/internal/cli/term"
)

func TestUsersTextCannotSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	printer := term.New(&out)
	printer.Linef("%-4s|%s|%5.1f", term.Bad.Of("a"), "x\x1b[2J\ny\u202e", 1.25)
	printer.Table([]string{"NAME", "NOTE"}, [][]term.Span{term.Normal.Row("日本語", "a\tb")})
	want := "a   |x\\x1b[2J\\ny\\u202e|  1.2\nNAME    NOTE\n日本語  a\\tb\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
